"""A mask as the temporary file that MONAI Label sends or stores, and then deletes."""

import tempfile
from pathlib import Path

import nrrd
import numpy as np

from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.volume import LPS_TO_RAS
from lungseg_monai.scans.write import write_mask


def temporary_mask(mask: np.ndarray, grid: Grid, labels: dict[int, str], extension: str | None = None) -> str:
    """The file that the command line would write or, as 3D Slicer asks for ``.nrrd``, the same voxels in that."""
    with tempfile.TemporaryDirectory() as folder:
        stem = Path(folder) / Path(folder).name
        path = _write_nrrd(mask, grid, stem) if extension == ".nrrd" else write_mask(mask, grid, stem, labels)
        return str(path.rename(Path(folder).with_name(path.name)))


def _write_nrrd(mask: np.ndarray, grid: Grid, stem: Path) -> Path:
    path, affine = stem.with_suffix(".nrrd"), LPS_TO_RAS @ grid.affine  # That matrix is its own inverse.
    header = {
        "space": "left-posterior-superior",
        "space directions": affine[:3, :3].T,
        "space origin": affine[:3, 3],
        "kinds": ["domain"] * 3,
    }
    nrrd.write(str(path), grid.to_stored(mask), header, compression_level=1)
    return path
