"""Made-up ground-glass and consolidation, which teach a network that dense lung is still lung."""

from collections.abc import Sequence

import numpy as np
import torch

from lungseg_monai.transforms.painting import (
    RandPaintBatchd,
    blurred,
    canvas,
    fill_air,
    grain,
    highest,
    ramp,
    spread,
)

PATTERNS = {"lobe": 0.27, "whole": 0.2, "gravity": 0.2, "patches": 0.15, "rind": 0.08, "mass": 0.1}
"""Where an opacity lies, and how often."""
_REAL_SHARE = 0.18  # of the opacities, which follow the lung's own densities instead
_DENSEST_LESION = -450  # HU. Vessels count as no denser, or they would outweigh ground-glass


def draw_extent(random: np.random.RandomState, lobes: torch.Tensor, pattern: str, mm: float) -> torch.Tensor:
    """A soft mask of where one lung is ill, which may reach past the lung.

    Args:
        lobes: a soft mask for each of the lung's lobes, or one for all, which a plane then cuts as a fissure does.
        mm: the size of a voxel.
    """
    lung = lobes.sum(0)
    if pattern == "whole":
        return torch.ones_like(lung)
    if pattern == "lobe" and len(lobes) > 1:
        parts = torch.stack([spread(lobe, 2) * 0.02 + lobe for lobe in lobes])
        return parts[random.randint(len(lobes))] / parts.sum(0).clamp(min=1e-6)
    share, edge_mm = random.uniform(0.1, 0.75), random.choice([1.0, 3.0, 10.0])
    if pattern == "lobe":
        normal = (random.choice([-1, 1]) * np.array([0.7, -0.7, 0]) + random.normal(0, 0.45, 3))[-lung.ndim :]
        height = ramp(lung, mm * normal / np.linalg.norm(normal)) + 7 * grain(random, lung, 70 / mm)
        edge_mm = 0.3 * mm
    elif pattern == "gravity":
        down = (np.array([-0.25, 1, 0]) + random.normal(0, 0.2, 3))[-lung.ndim :]
        height = ramp(lung, mm * down) + random.uniform(3, 20) * grain(random, lung, 30 / mm)
    elif pattern == "patches":
        height = 15 * grain(random, lung, random.uniform(20, 60) / mm)
    elif pattern == "rind":
        height = -80 * spread(lung, max(round(14 / mm), 2)) + 12 * grain(random, lung, 45 / mm)
    else:
        inside = (lung > 0.5).nonzero()
        centre, axes = inside[random.randint(len(inside))].tolist(), np.eye(lung.ndim)
        squares = sum(((ramp(lung, axis) - at) * mm) ** 2 for axis, at in zip(axes, centre, strict=True))
        height = 5 * grain(random, lung, 20 / mm) - torch.as_tensor(squares).sqrt()
        share, edge_mm = random.uniform(0.01, 0.2), 0.3 * mm
    height = height + random.uniform(0, edge_mm) * grain(random, lung, 8 / mm)
    return torch.sigmoid(highest(height, lung, share) / edge_mm)


def real_extent(random: np.random.RandomState, hu: torch.Tensor, lung: torch.Tensor) -> torch.Tensor:
    """A soft mask of a lung's densest part, so that painting makes its real lesions worse in their own texture."""
    deep = blurred(lung).pow(4)
    level = blurred(blurred(hu.clamp(max=_DENSEST_LESION) * deep)) / blurred(blurred(deep)).clamp(min=1e-4)
    return torch.sigmoid(highest(level, lung, random.uniform(0.1, 0.5)) / random.uniform(8, 40))


def draw_bronchi(random: np.random.RandomState, vessels: torch.Tensor, mm: float) -> torch.Tensor:
    """The share of each voxel that stays air: branches beside the vessels, or winding tubes and bubbles, or none."""
    kind = random.choice(["beside", "winding", "none"], p=[0.4, 0.3, 0.3])
    if kind == "beside":
        shifts = (random.choice([-1, 1], vessels.ndim) * max(round(3 / mm), 1)).tolist()
        branches = (vessels.roll(shifts, tuple(range(vessels.ndim))) - 0.2).clamp(min=0) * random.uniform(0.4, 1.6)
    elif kind == "winding":
        first, second = (grain(random, vessels, random.uniform(9, 25) / mm) for _ in range(2))
        branches = torch.exp(-(first**2 + second**2) / random.uniform(0.01, 0.08)) * random.uniform(0.3, 0.9)
    else:
        return torch.zeros_like(vessels)
    return (branches * (grain(random, vessels, 40 / mm) + random.uniform(0, 1.5)).clamp(0, 1)).clamp(max=0.9)


def opacify(
    random: np.random.RandomState, hu: torch.Tensor, lung: torch.Tensor, extent: torch.Tensor, depth: float, mm: float
) -> torch.Tensor:
    """One lung with an opacity over ``extent``, in which ``depth`` of the air is gone: 1 is solid, 0.4 ground-glass."""
    deep = blurred(lung).pow(4)
    vessels = ((hu - hu.masked_fill(lung <= 0.5, torch.nan).nanmedian()) / 850).clamp(0, 1) * deep
    share = torch.full_like(hu, depth)
    if random.rand() < (0.35 if depth >= 1 else 0.7):
        mottle = grain(random, hu, random.uniform(4, 9) / mm) + grain(random, hu, random.uniform(12, 30) / mm)
        share = (share + random.uniform(0, 0.16) * mottle).clamp(0, 1)
    share = share * extent * (1 - draw_bronchi(random, vessels, mm) * deep)
    solid = random.uniform(20, 55) + (random.rand() < 0.3) * (random.uniform(0, 50) + random.uniform(0, 150) * vessels)
    level = solid + random.uniform(0, 10) * grain(random, hu, 12 / mm)
    filled = fill_air(hu, lung, share, level, rim=random.uniform(-110, 45))
    return filled + random.uniform(0, 16) * share * lung * grain(random, hu)


class RandOpacityBatchd(RandPaintBatchd):
    """Paints opacities along lobes and gravity, from ground-glass to solid, with and without air bronchograms.

    Args:
        lungs: for each lung, the channels of the label that make it up.
        mm: the size of a voxel.
    """

    def __init__(
        self,
        keys: Sequence[str] = ("image", "label"),
        prob: float = 0.6,
        lungs: Sequence[Sequence[int]] = ((0,), (1,)),
        mm: float = 3.0,
    ) -> None:
        super().__init__(keys, prob)
        self.lungs, self.mm = [list(channels) for channels in lungs], mm

    def paint(self, hu: torch.Tensor, label: torch.Tensor) -> None:
        both, pattern, depth = self.R.rand() < 0.6, *self._draw_kind()
        for side in self.R.permutation(len(self.lungs))[: None if both else 1]:
            lobes = torch.stack([label[channel] for channel in self.lungs[side]])
            lung = lobes.sum(0)
            if (box := canvas(lung, 3)) is None:
                continue
            lobes = lobes[(slice(None), *box)]
            real = self.R.rand() < _REAL_SHARE
            extent = real_extent(self.R, hu[box], lung[box]) if real else draw_extent(self.R, lobes, pattern, self.mm)
            if depth >= 1 and self.R.rand() < 0.3:  # the rest of a lung with consolidation is seldom clear
                around = draw_extent(self.R, lobes, self.R.choice(["whole", "patches"]), self.mm)
                hu[box] = opacify(self.R, hu[box], lung[box], around, self.R.uniform(0.1, 0.6), self.mm)
            hu[box] = opacify(self.R, hu[box], lung[box], extent, depth, self.mm)
            if self.R.rand() < 0.5:
                pattern, depth = self._draw_kind()

    def _draw_kind(self) -> tuple[str, float]:
        return self.R.choice(list(PATTERNS), p=list(PATTERNS.values())), min(self.R.uniform(0.25, 2.2), 1)
