"""Label masks, on their own grid or checked against a scan's."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import SAME_VOXEL, Grid
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.dicom.seg import read_seg, segment_names
from lungseg_monai.scans.files import File
from lungseg_monai.scans.nifti import header_of
from lungseg_monai.scans.picture import read_picture_labels
from lungseg_monai.scans.volume import Volume
from lungseg_monai.scans.volume_files import VOLUME_FORMATS, read_volume

IGNORED = 254
"""In a label: a voxel that nobody has labelled. It is neither scored nor learnt from."""

_NEARLY_WHOLE = 0.1  # labels that were stored scaled are off by a few hundredths; interpolated ones by up to a half


def read_labels(path: str | Path) -> tuple[np.ndarray, Grid]:
    """A mask file's labels as upright uint8, and its grid."""
    file = File(Path(path))
    volume = _read_volume(file)
    return read_seg(file, None) if volume is None else (_labels(file, volume), volume.grid)


def read_mask(path: str | Path, scan: Scan, *, segments: Collection[int] | None = None) -> np.ndarray:
    """A mask file's labels as upright uint8 with the shape of ``scan.hu``. A mask on another grid is refused.

    Args:
        segments: read only these labels. Of a DICOM SEG, this also gives what other segments overlap.
    """
    grid = scan.grid.as_read()  # A mask has its scan's header, be that right or wrong.
    as_read = replace(scan, grid=grid, hu=np.broadcast_to(np.int16(0), grid.upright_shape))
    return scan.grid.take(_read_on(File(Path(path)), as_read, segments), grid)


def _read_on(file: File, scan: Scan, segments: Collection[int] | None) -> np.ndarray:
    volume = _read_volume(file)
    if volume is None:
        return read_seg(file, scan, segments)[0]
    if volume.format == "PNG" and volume.grid.shape == scan.grid.shape:
        volume = replace(volume, grid=scan.grid)  # It was drawn on the one slice as that is stored.
    labels = _labels(file, volume)
    if segments is not None:
        labels *= np.isin(labels, list(segments))
    return _on_grid(file, labels, volume, scan)


def read_segment_names(path: str | Path) -> dict[int, str]:
    """The names of a DICOM SEG's segments, by number. Empty for a mask of another format."""
    file = header_of(File(Path(path)))
    return segment_names(file) if file.format in ("dicom", None) else {}


def remap(labels: np.ndarray, label_map: Mapping[str, int]) -> np.ndarray:
    """A uint8 mask with the values replaced that a map such as ``{"1": 255}`` names."""
    table = np.arange(256, dtype=np.uint8)
    table[[int(value) for value in label_map]] = list(label_map.values())
    return table[labels]


def tells_classes_apart(values: Collection[int], classes: Collection[int]) -> bool:
    """Whether a set of masks with these values has classes. If none but 1 occurs, the masks are taken for binary."""
    return any(value != 1 and value in classes for value in values)


def _read_volume(file: File) -> Volume | None:
    """None for what can only be DICOM."""
    if file.path.is_dir() or file.format == "zip":
        raise InputError(f"{file}: a mask is one file. Give NIfTI, NRRD, MetaImage, PNG or a DICOM Segmentation.")
    if file.format == "picture":
        return read_picture_labels(file)
    file = header_of(file)
    return read_volume(file, labels=True) if file.format in VOLUME_FORMATS else None


def _on_grid(file: File, labels: np.ndarray, volume: Volume, scan: Scan) -> np.ndarray:
    cure = "Save the mask with the scan as its reference, or resample it to the scan."
    if labels.shape != scan.hu.shape and not volume.cropped:
        sizes = [" x ".join(map(str, array.shape[::-1])) for array in (labels, scan.hu)]
        raise InputError(
            f"{file}: is on another grid than the scan {scan.name}: {sizes[0]} voxels against {sizes[1]}. {cure}"
        )
    if labels.shape == scan.hu.shape and not (volume.grid.measured and scan.grid.measured):
        return labels

    corners = np.array([[*corner, 1] for corner in product(*((0, size - 1) for size in labels.shape))]).T
    shifts = (np.linalg.solve(scan.grid.upright_affine, volume.grid.upright_affine) @ corners - corners)[:3]
    start = shifts[:, 0].round().astype(int) * volume.cropped
    end = start + labels.shape
    if abs(shifts - start[:, None]).max() > SAME_VOXEL or start.min() < 0 or (end > scan.hu.shape).any():
        raise InputError(
            f"{file}: is on another grid than the scan {scan.name}: its origin, spacing or direction puts it up to "
            f"{abs(shifts).max():.3g} voxels away. {cure}"
        )
    return np.pad(labels, list(zip(start, scan.hu.shape - end, strict=True))) if volume.cropped else labels


def _labels(file: File, volume: Volume) -> np.ndarray:
    upright = volume.grid.to_upright(volume.stored)
    if upright.dtype in (np.uint8, bool) and volume.scaling == (1, 0):
        return np.array(upright != 0 if upright.dtype == bool else upright, dtype=np.uint8, order="C")
    labels = np.empty(upright.shape, np.uint8)
    for out, plane in zip(labels, upright, strict=True):
        values = plane * np.float32(volume.scaling[0]) + np.float32(volume.scaling[1])
        whole = np.rint(values)
        good = (abs(values - whole) < _NEARLY_WHOLE) & (whole >= 0) & (whole <= 255)
        if not good.all():
            raise InputError(
                f"{file}: holds the value {values[~good][0]:.5g}, but a mask holds whole numbers from 0 to 255. "
                "Give a label map, resampled by nearest neighbour if at all."
            )
        out[...] = whole
    return labels
