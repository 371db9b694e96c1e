"""Random views and poses of upright chests, from which the `pose` bundle learns which way is up."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from monai.transforms import MapTransform, RandomizableTransform
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from lungseg_monai.core.poses import POSES, UPRIGHT, between
from lungseg_monai.transforms.painting import RandPaintBatchd, grain, ramp

Batch = Mapping[str, torch.Tensor]


def posed(values: torch.Tensor, pose: str, start: str = UPRIGHT) -> torch.Tensor:
    """A tensor with its last three axes turned from ``start`` to another pose."""
    axes, signs = between(pose, start).T
    return values.movedim((axes - 3).tolist(), [-3, -2, -1]).flip((np.flatnonzero(signs < 0) - 3).tolist())


class RandViewBatchd(RandomizableTransform, MapTransform):
    """Stretches a random box of each ``image`` and ``label`` to a cube: the whole body, a part, or a longer scan.

    Args:
        size: the cube's side in voxels.
        degrees: the standard deviation of the body's roll. It is also tilted, by half as much.
    """

    def __init__(self, size: int, degrees: float = 10, keys: Sequence[str] = ("image", "label")) -> None:
        RandomizableTransform.__init__(self)
        MapTransform.__init__(self, keys)
        self.names = [str(key) for key in self.keys]
        self.size, self.degrees = size, degrees

    def _draw(self) -> np.ndarray:
        """An affine in grid_sample's units, which run from the columns to the slices."""
        half, centre = self.R.uniform(0.85, 1.15, 3), self.R.normal(0, 0.05, 3)
        if self.R.rand() < 0.35:  # a field of view that is hardly larger than the lungs
            half[:2] = self.R.uniform(0.55, 0.9, 2)
        if self.R.rand() < 0.07:  # one side
            half[0] = self.R.uniform(0.35, 0.6)
            centre[0] = self.R.choice([-1, 1]) * (0.9 - half[0])
        if self.R.rand() < 0.45:
            half[2] = self.R.uniform(0.12, 0.9) if self.R.rand() < 0.75 else self.R.uniform(1.2, 2.4)
            centre[2] = self.R.uniform(-0.85, 0.85) * (1 - half[2])
        angles = self.R.normal(0, self.degrees, 3).clip(-30, 30) * [1, 0.4, 0.5]
        return np.column_stack([Rotation.from_euler("zyx", angles, degrees=True).as_matrix() * half, centre])

    def __call__(self, data: Batch) -> dict[str, torch.Tensor]:
        image = data[self.names[0]]
        affines = image.new_tensor(np.stack([self._draw() for _ in image]))
        grid = F.affine_grid(affines, [len(image), 1, *[self.size] * 3], align_corners=False)
        views = {key: F.grid_sample(data[key], grid, padding_mode="border", align_corners=False) for key in self.names}
        return {**data, **views}


class RandTableBatchd(RandPaintBatchd):
    """Lays a table against any side of the body, so that the real one does not say where the back is."""

    def paint(self, hu: torch.Tensor, label: torch.Tensor) -> None:
        angle = self.R.choice(4, p=[0.2, 0.15, 0.5, 0.15]) * np.pi / 2
        plane, down = hu[0], np.array([np.cos(angle), np.sin(angle)])
        middle = (len(plane) - 1) / 2
        depth, across = (ramp(plane, way) - middle * way.sum() for way in (down, down[::-1]))
        distance = depth + self.R.uniform(0, 0.012) * across**2 - middle * self.R.uniform(0.7, 1)
        table = -1000 + self.R.uniform(200, 1200) * torch.exp(-((distance / self.R.uniform(0.5, 1.5)) ** 2))
        hu.copy_(torch.where(label.sum(0) > 0.05, hu, torch.maximum(hu, table)))


class RandPoseBatchd(RandomizableTransform, MapTransform):
    """Puts upright cubes in random poses. The label becomes a ``PoseNet``'s: the lungs, with the pose as their class.

    Args:
        slices: how many single slices of each cube to add, each drawn out into a cube as a picture is.
        decoys: the share of those that are replaced by a pattern or a negative, which has no lungs.
    """

    def __init__(self, slices: int = 1, decoys: float = 0.12, keys: Sequence[str] = ("image", "label")) -> None:
        RandomizableTransform.__init__(self)
        MapTransform.__init__(self, keys)
        self.image_key, self.label_key = map(str, self.keys)
        self.slices, self.decoys = slices, decoys

    def _slice(self, cube: torch.Tensor) -> torch.Tensor:
        """``cube`` has two channels: the image and the lungs."""
        axis = self.R.choice([1, 2, 3], p=[0.6, 0.2, 0.2])
        areas = (cube[1].movedim(axis - 1, 0).sum((1, 2)).sqrt() + 0.3).double().cpu().numpy()
        plane = cube.narrow(axis, self.R.choice(len(areas), p=areas / areas.sum()), 1).clone()
        if self.R.rand() < self.decoys:
            plane[0], plane[1] = self._pattern(plane[0]) if self.R.rand() < 0.75 else 1 - plane[0], 0
        else:  # pictures' windows differ a little
            plane[0] = (plane[0] * self.R.uniform(0.9, 1.1) + self.R.normal(0, 0.03)).clamp(0, 1)
        return plane.expand_as(cube)

    def _pattern(self, like: torch.Tensor) -> torch.Tensor:
        field = grain(self.R, like, self.R.uniform(2, 20)) + self.R.rand() ** 2 * grain(self.R, like, 2)
        shapes = torch.sigmoid((field + self.R.normal(0, 0.5)) * self.R.uniform(0.5, 2.5) ** 2)
        return self.R.uniform(0, 0.3) + self.R.uniform(0.5, 0.7) * shapes

    def __call__(self, data: Batch) -> dict[str, torch.Tensor]:
        whole = torch.cat([data[self.image_key], data[self.label_key].sum(1, keepdim=True).clamp(max=1)], dim=1)
        cubes = [*whole, *(self._slice(cube) for cube in whole for _ in range(self.slices))]
        poses = self.R.randint(len(POSES), size=len(cubes))
        image, lungs = torch.stack([posed(cube, POSES[at]) for cube, at in zip(cubes, poses, strict=True)]).split(1, 1)
        classes = F.one_hot(torch.as_tensor(poses, device=image.device).long(), len(POSES) + 2)  # a soft label's
        return {**data, self.image_key: image, self.label_key: F.avg_pool3d(lungs, 4) * classes[..., None, None, None]}
