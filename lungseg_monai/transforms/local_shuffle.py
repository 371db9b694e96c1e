"""Shuffling of the pixels inside small windows (Models Genesis, Zhou et al. 2019)."""

from collections.abc import Sequence

import numpy as np
import torch

from lungseg_monai.transforms.enhancement import RandEnhancement, RandEnhancementd, check_range

_PERMUTATIONS = 64  # windows draw from this many, as one each would cost more than all the rest


class RandLocalShuffle(RandEnhancement):
    """
    Lay a grid of small windows on the image, at a random size and offset, and permute the pixels inside some of them.
    Texture is lost and shapes are kept.

    Args:
        window: the least and the greatest side of a window, in pixels.
        coverage: the share of the windows that is shuffled.
    """

    def __init__(self, prob: float = 0.1, window: Sequence[int] = (2, 6), coverage: float = 0.5) -> None:
        super().__init__(prob)
        check_range("window", window, 1, np.inf)
        if not 0 <= coverage <= 1:
            raise ValueError(f"coverage must be between 0 and 1, got {coverage}.")
        self.window = window
        self.coverage = coverage

    def draw(self, shape: Sequence[int]) -> None:
        size = np.minimum(self.R.randint(self.window[0], self.window[1] + 1, len(shape)), shape)
        offset = self.R.randint(np.mod(shape, size) + 1)
        grid = [np.arange(start, n - side + 1, side) for start, n, side in zip(offset, shape, size, strict=True)]
        corners = np.ravel_multi_index(np.ix_(*grid), shape).ravel()
        corners = corners[self.R.rand(len(corners)) < self.coverage, None]
        inside = np.ravel_multi_index(np.ix_(*map(np.arange, size)), shape).ravel()
        permutations = inside[self.R.rand(_PERMUTATIONS, len(inside)).argsort()]
        self.targets = torch.from_numpy(corners + inside).ravel()
        self.sources = torch.from_numpy(
            corners + permutations[self.R.randint(_PERMUTATIONS, size=len(corners))]
        ).ravel()

    def apply(self, img: torch.Tensor) -> torch.Tensor:
        flat = img.flatten(1)
        moved = flat.gather(1, self.sources.to(img.device).expand(len(img), -1))
        return flat.scatter(1, self.targets.to(img.device).expand(len(img), -1), moved).reshape(img.shape)


class RandLocalShuffled(RandEnhancementd):
    """Dictionary version of :class:`RandLocalShuffle`."""

    array_transform = RandLocalShuffle
