"""Out-painting: an irregular rim of the image loses its content (Models Genesis, Zhou et al. 2019)."""

from collections.abc import Sequence

import numpy as np
import torch

from lungseg_monai.transforms.enhancement import (
    RandEnhancement,
    RandEnhancementd,
    box_at,
    check_range,
    draw_noise,
    draw_size,
)


class RandOutPainting(RandEnhancement):
    """
    Keep a union of boxes that stay off the image's edge, and fill the rest with uniform noise.

    Args:
        count: the number of boxes.
        size: the least and the greatest side of a box, as fractions of the image's.
        value_range: of the noise.
    """

    def __init__(
        self,
        prob: float = 0.1,
        count: int = 5,
        size: Sequence[float] = (0.5, 0.8),
        value_range: Sequence[float] = (0.0, 1.0),
    ) -> None:
        super().__init__(prob)
        check_range("size", size, 0, 1)
        self.count = count
        self.size = size
        self.value_range = value_range

    def draw(self, shape: Sequence[int]) -> None:
        self.noise = draw_noise(self.R, shape, self.value_range)
        self.boxes = []
        for _ in range(self.count):
            size = draw_size(self.R, shape, self.size)
            room = np.subtract(shape, size)
            margin = np.minimum(room // 2, 1)
            self.boxes.append(box_at(self.R.randint(margin, room - margin + 1), size))

    def apply(self, img: torch.Tensor) -> torch.Tensor:
        result = torch.empty_like(img).copy_(self.noise)
        for box in self.boxes:
            result[box] = img[box]
        return result


class RandOutPaintingd(RandEnhancementd):
    """Dictionary version of :class:`RandOutPainting`."""

    array_transform = RandOutPainting
