"""DICOM folders among the studies. Models read them as they are, and a viewer gets each as one file."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import nibabel as nib

from lungseg_monai.core.files import replacing
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.dicom.header import identify
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.source import digest
from lungseg_monai.scans.walk import RESULT_MARKER, walk_folder


def holds_dicom(folder: Path) -> bool:
    """Reads no further than the first DICOM file. One of our results is no scan."""
    if not folder.is_dir() or (folder / RESULT_MARKER).exists():
        return False
    return any(identify(file) is not None for file in walk_folder(folder) if file.path.is_file())


def as_one_file(folder: Path, read: Callable[[str], Scan]) -> Path:
    """The scan as temporary NIfTI, kept until another is asked for. Slicer caches downloads by their names alone."""
    state = digest(str(folder), [source.fingerprint() for source in find_cases([folder])])
    path = Path(tempfile.gettempdir(), "for-viewer", f"{folder.name}-{state[:12]}.nii.gz")
    if not path.exists():
        scan = read(str(folder))
        image = nib.Nifti1Image(scan.grid.to_stored(scan.hu), scan.grid.affine)
        image.header.set_xyzt_units("mm")
        shutil.rmtree(path.parent, ignore_errors=True)
        with replacing(path) as partial:
            nib.save(image, partial)
    return path
