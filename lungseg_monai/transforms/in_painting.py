"""In-painting: boxes inside the image lose their content."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch

from lungseg_monai.transforms.enhancement import (
    Box,
    RandEnhancement,
    RandEnhancementd,
    box_at,
    check_range,
    draw_noise,
    draw_size,
)


class RandInPainting(RandEnhancement):
    """
    Args:
        mode: ``swap`` exchanges two disjoint boxes, as DBF-Net does; ``noise`` fills a box with uniform noise, as
            Models Genesis does.
        count: how many times.
        size: the least and the greatest side of a box, as fractions of the image's, up to a half.
        value_range: of the noise.
    """

    def __init__(
        self,
        prob: float = 0.1,
        mode: Literal["swap", "noise"] = "swap",
        count: int = 5,
        size: Sequence[float] = (0.05, 0.15),
        value_range: Sequence[float] = (0.0, 1.0),
    ) -> None:
        super().__init__(prob)
        if mode not in ("swap", "noise"):
            raise ValueError(f"mode must be 'swap' or 'noise', got {mode!r}.")
        check_range("size", size, 0, 0.5)
        self.mode = mode
        self.count = count
        self.size = size
        self.value_range = value_range

    def draw(self, shape: Sequence[int]) -> None:
        self.swaps: list[tuple[Box, Box]] = []
        self.fills: list[tuple[Box, torch.Tensor]] = []
        for _ in range(self.count):
            size = draw_size(self.R, shape, self.size)
            room = np.subtract(shape, size)
            first, second = self.R.randint(room + 1, size=(2, len(shape)))
            if self.mode == "noise":
                self.fills.append((box_at(first, size), draw_noise(self.R, size.tolist(), self.value_range)))
            elif (room >= size).any():
                axis = self.R.choice(np.flatnonzero(room >= size))  # apart along one axis is disjoint
                first[axis], second[axis] = np.sort(self.R.randint(room[axis] - size[axis] + 1, size=2))
                second[axis] += size[axis]
                self.swaps.append((box_at(first, size), box_at(second, size)))

    def apply(self, img: torch.Tensor) -> torch.Tensor:
        result = img.clone()
        for first, second in self.swaps:
            result[first], result[second] = result[second].clone(), result[first].clone()
        for box, noise in self.fills:
            result[box] = noise.to(img)
        return result


class RandInPaintingd(RandEnhancementd):
    """Dictionary version of :class:`RandInPainting`."""

    array_transform = RandInPainting
