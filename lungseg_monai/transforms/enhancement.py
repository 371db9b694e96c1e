"""What the four enhancements share: the call, the dictionary wrapper and the drawing of boxes."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import get_track_meta
from monai.transforms import MapTransform, RandomizableTransform
from monai.utils import TransformBackends, convert_to_dst_type, convert_to_tensor

Box = tuple[slice, ...]


class RandEnhancement(RandomizableTransform):
    """
    A random change to a channel-first 2D or 3D image on any device, the same in every channel. The input is left
    alone, and integers come out as float32.
    """

    backend = [TransformBackends.TORCH]

    @abstractmethod
    def draw(self, shape: Sequence[int]) -> None:
        """Draw the parameters for an image of this spatial shape from ``self.R``."""

    @abstractmethod
    def apply(self, img: torch.Tensor) -> torch.Tensor:
        """A changed copy of a plain float tensor, by the parameters last drawn."""

    def randomize(self, data: NdarrayOrTensor) -> None:
        super().randomize(None)
        if self._do_transform:
            self.draw(data.shape[1:])

    def __call__(self, img: NdarrayOrTensor, randomize: bool = True) -> NdarrayOrTensor:
        img = convert_to_tensor(img, track_meta=get_track_meta())
        if randomize:
            self.randomize(img)
        if not self._do_transform:
            return img
        plain = convert_to_tensor(img, track_meta=False)
        changed = self.apply(plain if plain.is_floating_point() else plain.float())
        return convert_to_dst_type(changed, img, dtype=changed.dtype)[0]


class RandEnhancementd(RandomizableTransform, MapTransform):
    """Applies one draw of the array transform to every key. Further keyword arguments go to that transform."""

    backend = RandEnhancement.backend
    array_transform: type[RandEnhancement]

    def __init__(
        self, keys: KeysCollection, prob: float = 0.1, allow_missing_keys: bool = False, **kwargs: Any
    ) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        RandomizableTransform.__init__(self, prob)
        self.transform = self.array_transform(prob=1.0, **kwargs)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        super().set_random_state(seed, state)
        self.transform.set_random_state(state=self.R)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        self.randomize(None)
        for number, key in enumerate(self.key_iterator(result)):
            if self._do_transform:
                result[key] = self.transform(result[key], randomize=number == 0)
            else:
                result[key] = convert_to_tensor(result[key], track_meta=get_track_meta())
        return result


def check_range(name: str, pair: Sequence[float], lowest: float, highest: float) -> None:
    if len(pair) != 2 or not lowest <= pair[0] <= pair[1] <= highest:
        raise ValueError(f"{name} must be a rising pair between {lowest} and {highest}, got {pair}.")


def draw_size(state: np.random.RandomState, shape: Sequence[int], fractions: Sequence[float]) -> np.ndarray:
    """A box's length along each axis: a fraction of the image's, and at least one."""
    return np.maximum(state.uniform(fractions[0], fractions[1], len(shape)) * shape, 1).astype(int)


def draw_noise(state: np.random.RandomState, shape: Sequence[int], value_range: Sequence[float]) -> torch.Tensor:
    return torch.from_numpy(state.uniform(value_range[0], value_range[1], tuple(shape)))


def box_at(corner: np.ndarray, size: np.ndarray) -> Box:
    """An index that takes every channel of a box."""
    return (slice(None), *(slice(int(start), int(stop)) for start, stop in zip(corner, corner + size, strict=True)))
