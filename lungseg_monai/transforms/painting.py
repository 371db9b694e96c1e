"""What the transforms that paint disease share. They work on one slice or volume at a time, in Hounsfield units."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from lungseg_monai.core.scan import LUNG_WINDOW
from lungseg_monai.transforms.batch import RandBatchd, noise

_LINEAR = {2: "bilinear", 3: "trilinear"}


def resized(values: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    return F.interpolate(values[None, None], size=tuple(shape), mode=_LINEAR[values.ndim])[0, 0]


def neighbours(values: torch.Tensor, axis: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Each voxel's two neighbours along an axis. At the ends, a voxel is its own neighbour."""
    length = values.shape[axis]
    padded = torch.cat([values.narrow(axis, 0, 1), values, values.narrow(axis, length - 1, 1)], axis)
    return padded.narrow(axis, 0, length), padded.narrow(axis, 2, length)


def blurred(values: torch.Tensor, weight: float = 0.25, axes: Sequence[int] | None = None) -> torch.Tensor:
    """Each neighbour gets ``weight``, along each axis in turn. A negative weight sharpens."""
    for axis in range(values.ndim) if axes is None else axes:
        values = torch.lerp(values, torch.add(*neighbours(values, axis)).mul_(0.5), 2 * weight)
    return values


def widened(values: torch.Tensor, voxels: int) -> torch.Tensor:
    for axis in [*range(values.ndim)] * voxels:
        values = torch.maximum(values, torch.maximum(*neighbours(values, axis)))
    return values


def spread(values: torch.Tensor, voxels: int) -> torch.Tensor:
    """A wide blur, of about that standard deviation."""
    pool = F.avg_pool3d if values.ndim == 3 else F.avg_pool2d
    padded = F.pad(values, (voxels, voxels) * values.ndim)
    smooth = resized(blurred(pool(padded[None], voxels, ceil_mode=True)[0]), padded.shape)
    return smooth[(slice(voxels, -voxels),) * values.ndim]


def ramp(like: torch.Tensor, direction: Sequence[float] | np.ndarray) -> torch.Tensor:
    """Each voxel's position along a direction, in voxels."""
    steps = [torch.arange(size, device=like.device) * float(at) for size, at in zip(like.shape, direction, strict=True)]
    return sum(step.reshape(-1, *[1] * (like.ndim - 1 - axis)) for axis, step in enumerate(steps))  # type: ignore


def highest(potential: torch.Tensor, inside: torch.Tensor, share: float) -> torch.Tensor:
    """``potential`` less the level that ``share`` of the voxels of a soft mask exceed."""
    values = potential.flatten()[::7].masked_fill(inside.flatten()[::7] <= 0.5, torch.nan)
    return potential - values.nanquantile(1 - share).fmin(potential.max())


def grain(random: np.random.RandomState, like: torch.Tensor, cell: float = 1) -> torch.Tensor:
    """Noise with a standard deviation of about 1 that changes over ``cell`` voxels."""
    if cell <= 1:
        return noise(random, like.shape, like.device)
    coarse = noise(random, [int(size / cell) + 2 for size in like.shape], like.device)
    return resized(coarse, like.shape) * 1.22**like.ndim


def canvas(mask: torch.Tensor, margin: int) -> tuple[slice, ...] | None:
    """The box around a soft mask, or None if it holds too little to paint. It waits for a GPU only once."""
    inside, axes = mask > 0.5, range(mask.ndim)
    counts = (
        torch.cat([inside.sum([other for other in axes if other != axis]) for axis in axes]).cpu().split(mask.shape)
    )
    if counts[0].sum() < 50:
        return None
    return tuple(slice(max(int(at[0]) - margin, 0), int(at[-1]) + 1 + margin) for at in map(torch.nonzero, counts))


def fill_air(
    hu: torch.Tensor, lung: torch.Tensor, share: torch.Tensor, level: torch.Tensor | float, rim: float
) -> torch.Tensor:
    """Replaces ``share`` of the air in a lung with matter of ``level`` HU, so that its vessels stay where they are.

    Voxels just outside the lung's mask hold some air too. They are raised towards ``rim`` HU, or a dark line would be
    left to give the lung's edge away.
    """
    near = widened((lung > 0.4).to(hu.dtype), 2)
    target = rim + (level - rim) * (1.6 * lung).clamp(max=1)
    return hu + share * near * (target - hu).clamp(min=0)


class RandPaintBatchd(RandBatchd):
    """Changes each sample of a batch with the chance ``prob``. The input is left alone.

    Args:
        keys: the image, whose first channel is CT in the lung window, and its soft label.
    """

    def __init__(self, keys: Sequence[str] = ("image", "label"), prob: float = 0.5) -> None:
        super().__init__(keys, prob)

    @abstractmethod
    def paint(self, hu: torch.Tensor, label: torch.Tensor) -> None:
        """Changes one sample in place. ``hu`` has no channel axis; it is upright, so its rows run to the back."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        chosen = np.flatnonzero(self.R.rand(len(data[self.keys[0]])) < self.prob)
        if not chosen.size:
            return dict(data)
        image, label = (data[key].clone() for key in self.keys)
        low, high = LUNG_WINDOW
        for sample in chosen:
            hu = image[sample, 0] * (high - low) + low
            in_view = hu > low + 100
            self.paint(hu, label[sample])
            image[sample, 0] = torch.where(in_view, ((hu - low) / (high - low)).clamp(0, 1), image[sample, 0])
        return {**data, **dict(zip(self.keys, (image, label), strict=True))}
