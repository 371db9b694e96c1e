"""Made-up pleural effusion and pneumothorax, neither of which is lung."""

from collections.abc import Sequence

import numpy as np
import torch

from lungseg_monai.transforms.opacity import opacify
from lungseg_monai.transforms.painting import RandPaintBatchd, blurred, canvas, fill_air, grain, highest, ramp, spread

_EFFUSION = 2  # the label's channel after those of the two lungs


class RandPleuraBatchd(RandPaintBatchd):
    """Gives part of one pleural cavity, or of both, to fluid that sinks or to air that rises.

    Either forms a crescent, as the lung keeps its rounded shape. The lung beside a large effusion collapses. The
    label's channels are the right lung, the left lung and effusion, and it changes with the image.

    Args:
        air: the share of the painted samples that get air and not fluid.
        mm: the size of a voxel.
    """

    def __init__(
        self, keys: Sequence[str] = ("image", "label"), prob: float = 0.4, air: float = 0.15, mm: float = 3.0
    ) -> None:
        super().__init__(keys, prob)
        self.air, self.mm = air, mm

    def paint(self, hu: torch.Tensor, label: torch.Tensor) -> None:
        air = self.R.rand() < self.air
        turn = self.R.uniform(-np.pi, np.pi) if self.R.rand() < 0.08 else self.R.normal(0, 0.1)  # prone, or on a side
        down = np.array([self.R.normal(-0.05, 0.1), np.cos(turn), np.sin(turn)])[-hu.ndim :]
        fluid = self.R.uniform(-5, 24)
        for side in self.R.permutation(2)[: 2 if not air and self.R.rand() < 0.45 else 1]:
            if (box := canvas(label[side], 3)) is None or (label[_EFFUSION] * blurred(label[side])).sum() > 20:
                continue  # out of view, or it has a real effusion
            cavity, part = label[side][box], hu[box]
            share = float(np.exp(self.R.uniform(np.log(0.02), np.log(0.7))))
            depth = self._depth(cavity, -down if air else down, share)
            taken = blurred((depth > 0).to(hu.dtype), 0.17)
            if air:
                part = opacify(self.R, part, cavity, 1 - taken, share * self.R.uniform(0, 1.2), self.mm)
                empty = self.R.uniform(-1010, -975) + self.R.uniform(3, 15) * grain(self.R, part)
                part = torch.lerp(part, torch.minimum(part, empty), taken * cavity**3)
            else:
                if share > 0.6 and self.R.rand() < 0.5:  # no lung is left, as after a pneumonectomy
                    taken = torch.ones_like(taken)
                part = self._collapse(part, cavity, depth, share)
                level = fluid + self.R.uniform(2, 14) * grain(self.R, part)
                part = fill_air(part, cavity, taken, level, rim=self.R.uniform(-90, fluid))
                part = torch.lerp(part, level, taken * cavity**2)
                label[_EFFUSION][box] += taken * cavity
            hu[box], label[side][box] = part, cavity * (1 - taken)

    def _depth(self, cavity: torch.Tensor, down: np.ndarray, share: float) -> torch.Tensor:
        """About how many millimetres each voxel lies under the surface."""
        rounded = spread(cavity, max(round(self.R.uniform(12, 30) / self.mm), 2))
        loculated = self.R.choice([1.5, 4, 14], p=[0.55, 0.3, 0.15]) * grain(self.R, cavity, 60 / self.mm)
        return highest(ramp(cavity, self.mm * down) - self.R.uniform(40, 170) * rounded + loculated, cavity, share)

    def _collapse(self, hu: torch.Tensor, cavity: torch.Tensor, depth: torch.Tensor, share: float) -> torch.Tensor:
        if self.R.rand() > 0.2 + 3 * share:
            return hu
        thickness = self.R.uniform(0, 10 + 90 * share) * (grain(self.R, hu, 70 / self.mm) + 0.5).clamp(0, 1.5)
        extent = torch.sigmoid((depth + thickness) / self.R.uniform(1, 6))
        return opacify(self.R, hu, cavity, extent, min(self.R.uniform(0.4, 2), 1), self.mm)
