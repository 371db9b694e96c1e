"""How far one patient's result moves with the reconstruction.

    python benchmarks/reconstructions.py ../shared/data/dicom/covid [BUNDLE]

The other reconstructions are simulated from one thin axial series, since the public data has no whole second series.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.read import read_scan


def thickened(scan: Scan, axis: int, millimetres: float) -> Scan:
    """The scan with runs of voxels along an upright axis averaged into one."""
    run = round(millimetres / scan.grid.widths(axis)[0])
    planes = np.moveaxis(scan.hu, axis, 0)
    means = [
        planes[start : start + run].mean(axis=0).astype(np.int16) for start in range(0, len(planes) - run + 1, run)
    ]
    hu, affine = np.stack(means, axis=axis), scan.grid.upright_affine.copy()
    affine[:3, axis] *= run
    return replace(scan, hu=hu, grid=Grid(shape=hu.shape, affine=affine))


def reconstructions(scan: Scan) -> Iterator[tuple[str, Scan]]:
    def soft(plane: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(plane, 1.0, output=np.float32)

    random = np.random.default_rng(0)
    yield "as scanned", scan
    sharp = [
        (2.5 * plane - 1.5 * soft(plane) + random.normal(0, 40, plane.shape)).astype(np.int16) for plane in scan.hu
    ]
    yield "thin, sharp and noisy", replace(scan, hu=np.stack(sharp).clip(-1024))
    thick = thickened(scan, 0, 5)
    yield "5 mm and soft", replace(thick, hu=np.stack([soft(plane).astype(np.int16) for plane in thick.hu]))
    yield "coronal, 3 mm", thickened(scan, 1, 3)


def measure(scan: Scan, bundle: str = "infection") -> dict[str, tuple[float, float]]:
    """The lungs' millilitres and the percent infected, by reconstruction."""
    segmenter, figures = Segmenter(bundle), {}
    for name, version in reconstructions(scan):
        result = segmenter(version)
        lungs, infection = (version.grid.slice_ml(mask).sum() for mask in (result.lungs, result.infection))
        figures[name] = lungs, 100 * infection / lungs
    return figures


if __name__ == "__main__":
    for name, (lungs, percent) in measure(read_scan(sys.argv[1]), *sys.argv[2:]).items():
        print(f"{name:<24}{lungs:7.0f} ml{percent:7.2f}% infected")
