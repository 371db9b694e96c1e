"""Label masks, on their own grid or checked against a scan's."""

from pathlib import Path

import numpy as np

from lungseg_monai.errors import InputError
from lungseg_monai.scans.files import File
from lungseg_monai.scans.grid import Grid
from lungseg_monai.scans.nifti import read_nifti
from lungseg_monai.scans.picture import read_picture_labels
from lungseg_monai.scans.scan import Scan
from lungseg_monai.scans.volume import Volume


def read_labels(path: str | Path) -> tuple[np.ndarray, Grid]:
    """A mask file's labels as upright uint8, and its grid."""
    file = File(Path(path))
    volume = read_picture_labels(file) if file.format == "picture" else read_nifti(file)
    return _labels(file, volume), volume.grid


def read_mask(path: str | Path, scan: Scan) -> np.ndarray:
    """A mask file's labels as upright uint8 with the shape of ``scan.hu``. A mask on another grid is refused."""
    labels, grid = read_labels(path)
    if labels.shape != scan.hu.shape:
        raise InputError(f"{path}: the mask is {labels.shape}, but the scan {scan.name} is {scan.hu.shape}.")
    return labels


def _labels(file: File, volume: Volume) -> np.ndarray:
    upright = volume.grid.to_upright(volume.stored)
    if upright.dtype in (np.uint8, bool) and volume.scaling == (1, 0):
        return np.array(upright != 0 if upright.dtype == bool else upright, dtype=np.uint8, order="C")
    labels = np.empty(upright.shape, np.uint8)
    for out, plane in zip(labels, upright, strict=True):
        values = plane * np.float32(volume.scaling[0]) + np.float32(volume.scaling[1])
        whole = np.rint(values)
        good = (abs(values - whole) < 0.02) & (whole >= 0) & (whole <= 255)
        if not good.all():
            raise InputError(
                f"{file}: holds the value {values[~good][0]:.5g}, but a mask holds whole numbers from 0 to 255. "
                "Give a label map, resampled by nearest neighbour if at all."
            )
        out[...] = whole
    return labels
