"""How large an input may be. Each limit is checked from headers, before memory is taken."""

import math
from collections.abc import Sequence

from lungseg_monai.core.errors import InputError

MAX_VOXELS = 1024 * 1024 * 2048
MAX_SLICE_PIXELS = 8192 * 8192
MAX_FILE_BYTES = 8 * MAX_VOXELS + 2**26
"""For an entry of a zip: the largest scan as float64, and its header."""


def check_size(name: object, shape: Sequence[int]) -> None:
    """Refuse a stored shape, in-plane axes first, that is empty or past the limit."""
    sizes = [int(size) for size in shape]
    text = " x ".join(map(str, sizes))
    if min(sizes, default=0) < 1:
        raise InputError(f"{name}: its header gives a size of {text or 0}, so it holds no image. Export it again.")
    if math.prod(sizes) > MAX_VOXELS or math.prod(sizes[:2]) > MAX_SLICE_PIXELS:
        raise InputError(
            f"{name}: {text} is past the limit of 1024 x 1024 x 2048 voxels in all and 8192 x 8192 in a slice. "
            "Crop it to the chest, or use thicker slices."
        )
