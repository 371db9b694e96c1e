"""What a mask's file calls its labels."""

import json
import re
from contextlib import suppress
from pathlib import Path

import nibabel
from PIL import Image

from lungseg_monai.scans.files import File, reading, snap_table
from lungseg_monai.scans.masks import read_segment_names
from lungseg_monai.scans.nifti import header_of
from lungseg_monai.scans.nrrd import read_nrrd_names

_SNAP_LINE = re.compile(r'^\s*(\d+)\s[-\d.\s]*"(.*)"\s*$', re.MULTILINE)


def read_label_names(path: str | Path) -> dict[int, str]:
    """Names by value: a DICOM SEG's, a 3D Slicer segmentation's, or those in a mask that ``write_mask`` wrote.

    ITK-SNAP keeps names apart from the mask, so its label descriptions are read from :func:`snap_table`, and go first.
    """
    file = header_of(File(Path(path)))
    names = read_nrrd_names(file) if file.format == "nrrd" else read_segment_names(path) or _written_names(file)
    if (table := snap_table(Path(path))).is_file():
        with reading(table, "ITK-SNAP's label descriptions"):
            names |= {int(value): name for value, name in _SNAP_LINE.findall(table.read_text("utf-8", "replace"))}
    return {value: tidy for value, name in names.items() if value and (tidy := " ".join(name.split()))}


def _written_names(file: File) -> dict[int, str]:
    """Other programs keep other things in the same places, and the voxels have a reader of their own."""
    with suppress(Exception):
        if file.format == "picture":
            with Image.open(file.path) as picture:
                text = picture.info["Description"]
        else:
            extensions = nibabel.load(file.path).header.extensions  # type: ignore[attr-defined]
            text = next(at.content for at in extensions if at.content.startswith(b'{"labels"'))
        return {int(value): str(name) for value, name in json.loads(text)["labels"].items()}
    return {}
