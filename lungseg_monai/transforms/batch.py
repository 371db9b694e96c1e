"""The base of the random transforms of a batch, and two that only move its samples' parts about."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, RandomizableTransform

Batch = dict[Hashable, Any]


def beside(like: torch.Tensor, values: np.ndarray) -> torch.Tensor:
    """``values`` with the type and device of ``like``. Unlike ``new_tensor``, it does not wait for a GPU's queue."""
    return torch.as_tensor(values, dtype=like.dtype).to(like.device, non_blocking=True)


def noise(random: np.random.RandomState, shape: Sequence[int], device: torch.device) -> torch.Tensor:
    """Standard normal noise that depends on ``random`` alone, and is made on the device."""
    return torch.randn(*shape, generator=torch.Generator(device).manual_seed(int(random.randint(2**31))), device=device)


class RandBatchd(RandomizableTransform, MapTransform):
    """Takes float tensors of (batch, channels, *space), and draws for each sample. Its input is left alone."""

    def __init__(self, keys: KeysCollection, prob: float = 1.0, allow_missing_keys: bool = False) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)


class RandCutMixBatchd(RandBatchd):
    """CutMix (Yun 2019): pastes one box of another sample into every key. MONAI's blends the box and the labels."""

    def __init__(
        self, prob: float = 1.0, keys: KeysCollection = ("image", "label"), allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)

    def __call__(self, data: Mapping[Hashable, Any]) -> Batch:
        mixed = {key: data[key].clone() for key in self.key_iterator(data)}
        count, _, *size = data[self.keys[0]].shape
        for target in np.flatnonzero(self.R.rand(count) < self.prob):
            source = self.R.randint(count)
            sides = (self.R.uniform(0.35, 0.75, len(size)) * size).astype(int)
            corner = [self.R.randint(room + 1) for room in size - sides]
            box = (slice(None), *map(slice, corner, corner + sides, strict=False))
            for key, values in mixed.items():
                values[target][box] = data[key][source][box]
        return {**data, **mixed}


class RandOnChannelsd(RandBatchd):
    """Applies a batch transform that keeps the size, and has the same ``keys``, to some of their channels.

    Args:
        start: the first of those channels.
        stop: the one after the last.
    """

    def __init__(
        self, transform: RandomizableTransform, start: int, stop: int | None = None, keys: KeysCollection = "image"
    ) -> None:
        super().__init__(keys)
        self.transform, self.channels = transform, slice(start, stop)

    def set_random_state(self, seed: int | None = None, state: Any = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> Batch:
        whole = {key: data[key].clone() for key in self.key_iterator(data)}
        changed = self.transform({key: values[:, self.channels] for key, values in whole.items()})
        for key, values in whole.items():
            values[:, self.channels] = changed[key]
        return {**data, **whole}
