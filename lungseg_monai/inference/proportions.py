"""Refuses a scan whose spacing gives its lungs a shape that no lungs have.

Sizes are standard deviations of the lungs' voxels, in mm. In 403 adults, the height was 33 to 72, and the breadth,
which is the width or 1.6 times the depth if that is more, 58 to 100. The height was 0.46 to 0.96 of the breadth.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.sighting import MAIN, Sighting

_LENGTHS = (4.8, 4.3, 3.6)  # the lungs' height, depth and width in standard deviations


@dataclass(frozen=True)
class _Limits:
    flattest: float
    tallest: float
    broadest: float
    highest: float = 88
    narrowest: float = 14


_ANY = _Limits(flattest=0.35, tallest=1.3, broadest=120)
_ONE_MM = _Limits(flattest=0.47, tallest=1.25, broadest=101)
_ONE_MM_512 = _Limits(flattest=0.55, tallest=1.0, broadest=90)


def _limits(grid: Grid) -> _Limits:
    """Programs write 1 mm when they have lost the spacing. True resampling to 1 mm seldom gives a scanner's matrix."""
    if not np.allclose(np.linalg.norm(grid.affine[:3, :3], axis=0), 1, rtol=0, atol=1e-6):
        return _ANY
    return _ONE_MM_512 if grid.upright_shape[1:] == (512, 512) else _ONE_MM


def check_proportions(scan: Scan, seen: Sighting) -> None:
    """``scan`` is upright, and ``seen`` is of it. Lungs that are cut off can be too large, but not too flat."""
    if not (scan.grid.measured and seen.sees_lungs) or len(scan.hu) < 4:
        return
    steps = np.array([scan.grid.widths(axis).mean() for axis in range(3)])
    limits = _limits(scan.grid)
    if scan.kind == "dicom" and limits is _ANY:  # A scanner's own spacing is surer than our measure of the lungs.
        return
    layers = seen.profile(0)
    has_gas = ndimage.label(layers > 0.1 * layers.max())[1] > 1  # What lies apart from the lungs is in the bowel.
    spreads = seen.spread(0, MAIN if has_gas else 0), seen.spread(1), seen.spread(2)
    height, depth, width = sizes = steps * [deviation for _, deviation in spreads]
    breadth = max(width, 1.6 * depth)
    too_large = height > limits.highest or breadth > limits.broadest
    misshapen = not limits.flattest < height / breadth < limits.tallest or breadth < limits.narrowest
    if too_large or (misshapen and seen.is_whole(0, len(scan.hu))):
        high, deep, wide = (sizes * _LENGTHS / 10).round()
        raise InputError(
            f"{scan.name}: its header's spacing of {' x '.join(f'{step:.3g}' for step in steps[::-1])} mm cannot be "
            f"right, as it makes the lungs about {wide:g} cm wide, {deep:g} cm deep and {high:g} cm high; "
            "export it again with the original scan's spacing."
        )
