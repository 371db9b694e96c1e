"""Random geometry for a whole batch, in one resampling on the batch's device."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from lungseg_monai.transforms.batch import Batch, RandBatchd, beside


class RandWarpBatchd(RandBatchd):
    """Mirrors, turns, zooms and bends each sample of a batch, the same way in every key, and cuts a patch.

    Each is float (batch, channels, rows, columns), or volumes with the slices before the rows.
    What lies outside the source becomes zero.

    Args:
        patch: the output's size.
        degrees: the largest turn in the axial plane. A volume is also tilted, by up to half as much.
        zoom: the least and greatest magnification. The two axes differ by up to ``stretch`` more.
        shift: how far the patch may leave the source, as a share of the source's size.
        bend: the standard deviation of a smooth displacement, in pixels.
        mirror: the chance of a left-right flip.
        mirror_swaps: a flip also swaps the label's first two channels, as it must for right and left lung.
        keys: the image, and then its labels, which a batch may lack.
    """

    def __init__(
        self,
        patch: Sequence[int],
        degrees: float = 20,
        zoom: Sequence[float] = (0.8, 1.3),
        stretch: float = 0.12,
        shift: float = 0.06,
        bend: float = 3,
        mirror: float = 0.5,
        mirror_swaps: bool = False,
        keys: Sequence[str] = ("image", "label"),
    ) -> None:
        super().__init__(keys, allow_missing_keys=True)
        self.patch, self.degrees, self.zoom, self.stretch = tuple(patch), degrees, zoom, stretch
        self.shift, self.bend, self.mirror, self.mirror_swaps = shift, bend, mirror, mirror_swaps

    def _draw(self, count: int, source: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Affines and coarse displacements in grid_sample's units, and which samples are mirrored.

        ``source`` is the size as grid_sample orders it, from the columns to the slices.
        """
        dims = len(source)
        angles = self.R.uniform(-self.degrees, self.degrees, (count, 2 * dims - 3)) * [1, 0.5, 0.5][: 2 * dims - 3]
        turn = Rotation.from_euler("zyx"[: 2 * dims - 3], angles, degrees=True).as_matrix()[:, :dims, :dims]
        log_zoom = self.R.uniform(np.log(self.zoom[0]), np.log(self.zoom[1]), (count, 1))
        log_zoom = log_zoom + self.R.uniform(-1, 1, (count, dims)) * self.stretch
        extent = np.array(self.patch[::-1]) / np.exp(log_zoom)
        centre = self.R.uniform(-1, 1, (count, dims)) * ((1 - extent / source).clip(0) + 2 * self.shift)
        mirrored = self.R.rand(count) < self.mirror
        extent[mirrored, 0] *= -1
        affine = np.concatenate([turn * extent[:, None] / source[:, None], centre[..., None]], axis=2)
        return (
            affine,
            self.R.randn(count, dims, *[5] * dims) * (2 * self.bend / source.reshape(-1, *[1] * dims)),
            mirrored,
        )

    def __call__(self, data: Mapping[Hashable, Any]) -> Batch:
        batch = dict(data)
        image = batch[self.keys[0]]
        affine, coarse, mirrored = self._draw(len(image), np.array(image.shape[:1:-1]))
        grid = F.affine_grid(beside(image, affine), [len(image), 1, *self.patch], align_corners=False)
        smoothly = "bicubic" if len(self.patch) == 2 else "trilinear"
        grid += F.interpolate(beside(image, coarse), size=self.patch, mode=smoothly).movedim(1, -1)
        for key in self.key_iterator(data):
            batch[key] = F.grid_sample(batch[key], grid, align_corners=False)
            if self.mirror_swaps and key != self.keys[0]:
                lungs = batch[key][:, :2]
                lungs.copy_(lungs.lerp(lungs.flip(1), beside(lungs, mirrored).view(-1, *[1] * (lungs.ndim - 1))))
        return batch
