"""A first look at a scan, by the `pose` bundle: how the body lies, and roughly where its lungs are."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from torch.nn import functional as F

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.core.grid import Grid
from lungseg_monai.core.scan import Scan

_ENOUGH = (80, 120, 120)  # voxels along each axis; the network sees fewer
_FAINT = 0.15  # a share of lung that is only noise
_AERATED = 0.65  # -275 HU, in the lung window
_TAPERED = 0.45  # the most that a scan's end holds of whole lungs, as a share of their widest layer
MAIN = 0.25  # a layer with less of the widest layer's lung may hold only gas in the bowel
_FILLS = 0.15  # the lungs' standard deviation along an axis that they fill, as a share of its length


@dataclass(frozen=True, kw_only=True, eq=False)
class Sighting:
    """
    Args:
        poses: the chance of each pose of the array.
        lungs: their share of each of a few coarse cells.
        air: the share of each cell that is aerated lung.
        edges: for each axis, where the cells begin and end, in voxels from the array's first face.
    """

    poses: dict[str, float]
    lungs: np.ndarray
    air: np.ndarray
    edges: list[np.ndarray]

    @property
    def sees_lungs(self) -> bool:
        return self.lungs.max() > 0.5

    def chance(self, holds: Callable[[str], bool]) -> float:
        return sum(chance for pose, chance in self.poses.items() if holds(pose))

    def profile(self, axis: int) -> np.ndarray:
        """The share of the lungs in each layer of cells."""
        return np.moveaxis(self.lungs, axis, 0).sum(axis=(1, 2)) / self.lungs.sum()

    def is_whole(self, axis: int, size: int) -> bool:
        """Whether the lungs taper off before both ends of an axis of that size."""
        shares, edges = self.profile(axis), self.edges[axis]
        ends = [share for share, is_end in ((shares[0], edges[0] < 1), (shares[-1], edges[-1] > size - 1)) if is_end]
        return max(ends, default=0) < _TAPERED * shares.max()

    def spread(self, axis: int, least: float = 0) -> tuple[float, float]:
        """The lungs' centre and standard deviation in voxels, over the layers with ``least`` of the widest's lung."""
        edges, shares = self.edges[axis], self.profile(axis)
        shares = shares * (shares >= least * shares.max())
        shares /= shares.sum()
        middles, cell = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
        centre = shares @ middles
        return centre, np.sqrt(max(shares @ (middles - centre) ** 2 - cell**2 / 12, cell**2 / 12))


@cache
def _bundle() -> Bundle:
    """On the CPU and in float32, so that every machine and route decides alike."""
    return Bundle(find_bundle("pose"), "cpu")


def _look_into(hu: np.ndarray, box: list[slice]) -> Sighting:
    steps = [max((part.stop - part.start) // enough, 1) for part, enough in zip(box, _ENOUGH, strict=True)]
    few = hu[tuple(slice(part.start, part.stop, step) for part, step in zip(box, steps, strict=True))]
    grid = Grid(shape=few.shape[::-1], affine=np.diag([-1.0, -1, 1, 1]), measured=False)
    case = _bundle().run({"image": Scan(name="", kind="volume", hu=few, grid=grid)})
    lungs = case["lung_share"]
    edges = [
        part.start + step * np.linspace(seen.start, seen.stop, cells + 1)
        for part, step, seen, cells in zip(box, steps, case["frame"].box, lungs.shape, strict=True)
    ]
    lungs = lungs * (lungs > _FAINT)
    dark = F.adaptive_avg_pool3d((case["image"] < _AERATED).float(), lungs.shape)[0].numpy()
    return Sighting(poses=case["poses"], lungs=lungs, air=np.minimum(lungs, dark), edges=edges)


def look_at(hu: np.ndarray) -> Sighting:
    """It depends on no spacing. Where the lungs are a small part of a long scan, it looks again, more closely."""
    box = [slice(0, size) for size in hu.shape]
    first = _look_into(hu, box)
    if not first.sees_lungs or min(hu.shape) == 1:
        return first
    axis = min(range(3), key=lambda axis: first.spread(axis, MAIN)[1] / np.ptp(first.edges[axis]))
    (centre, deviation), size = first.spread(axis, MAIN), hu.shape[axis]
    if deviation > _FILLS * np.ptp(first.edges[axis]) or size < 20 or not first.is_whole(axis, size):
        return first
    reach = 2.5 * deviation + np.diff(first.edges[axis])[0]
    box[axis] = slice(max(int(centre - reach), 0), min(int(centre + reach) + 1, size))
    return _look_into(hu, box)
