"""Nonlinear remapping of the windowed HU by a cubic Bézier curve (Models Genesis, Zhou et al. 2019)."""

from collections.abc import Sequence

import numpy as np
import torch

from lungseg_monai.transforms.enhancement import RandEnhancement, RandEnhancementd

FIXED_CONTROLS = ((0.45, 0.0), (0.35, 1.0))
"""DBF-Net's remap at inference. In the lung window it doubles the contrast between aerated lung and ground-glass."""


def bezier_table(controls: Sequence[Sequence[float]] | np.ndarray, *, falling: bool = False) -> torch.Tensor:
    """
    The curve from (0, 0) to (1, 1) at 256 even steps. It never falls if its two (x, y) control points lie in the unit
    square; ``falling`` turns it upside down.
    """
    t = np.linspace(0, 1, 1024)[:, None]
    first, second = np.asarray(controls)
    x, y = (3 * (1 - t) ** 2 * t * first + 3 * (1 - t) * t**2 * second + t**3).T
    table = np.interp(np.linspace(0, 1, 256), x, y)
    return torch.tensor(1 - table if falling else table, dtype=torch.float32)


def look_up(values: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Interpolate in a table that spans 0..1; values beyond are clipped. TorchScript and ONNX can export this."""
    position = values.float().clamp(0.0, 1.0).flatten() * (table.shape[0] - 1)
    index = position.long().clamp(0, table.shape[0] - 2)
    slopes = table[1:] - table[:-1]
    mapped = table.index_select(0, index) + slopes.index_select(0, index) * (position - index)
    return mapped.reshape(values.shape).to(values.dtype)


class RandRemap(RandEnhancement):
    """
    Pass the values through a random monotonic curve.

    Args:
        value_range: the window that the curve spans, such as ``(-1250, 250)`` for HU. Values beyond it are clipped.
        falling_prob: how often the curve falls, turning black to white.
    """

    def __init__(self, prob: float = 0.1, value_range: Sequence[float] = (0.0, 1.0), falling_prob: float = 0.0) -> None:
        super().__init__(prob)
        self.low, self.high = value_range
        if self.low >= self.high:
            raise ValueError(f"value_range must rise, got {value_range}.")
        self.falling_prob = falling_prob

    def draw(self, shape: Sequence[int]) -> None:
        self.table = bezier_table(self.R.rand(2, 2), falling=self.R.rand() < self.falling_prob)

    def apply(self, img: torch.Tensor) -> torch.Tensor:
        width = self.high - self.low
        return look_up((img - self.low) / width, self.table.to(img.device)) * width + self.low


class RandRemapd(RandEnhancementd):
    """Dictionary version of :class:`RandRemap`."""

    array_transform = RandRemap
