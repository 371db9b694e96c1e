"""A random transform for a part of a packed episode."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from monai.transforms import RandomizableTransform


class RandOnChannelsd(RandomizableTransform):
    """Applies a batch transform that keeps the size to the channels of ``image`` from ``start`` up to ``stop``."""

    def __init__(self, transform: RandomizableTransform, start: int, stop: int | None = None) -> None:
        super().__init__()
        self.transform, self.channels = transform, slice(start, stop)

    def set_random_state(self, seed: int | None = None, state: Any = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = data["image"].clone()
        image[:, self.channels] = self.transform({"image": image[:, self.channels]})["image"]
        return {**data, "image": image}
