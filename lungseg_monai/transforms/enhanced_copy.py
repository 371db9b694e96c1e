"""The input of DBF-Net's second branch in training."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform, Randomizable, Transform
from monai.utils import convert_to_tensor

from lungseg_monai.transforms.enhancement import RandEnhancement
from lungseg_monai.transforms.in_painting import RandInPainting
from lungseg_monai.transforms.local_shuffle import RandLocalShuffle
from lungseg_monai.transforms.out_painting import RandOutPainting
from lungseg_monai.transforms.remap import FIXED_CONTROLS, RandRemap, bezier_table, look_up


class AddEnhancedCopy(Randomizable, Transform):
    """
    Append an enhanced copy to each sample of a batch in 0..1: (B, C, H, W) becomes a plain (B, 2C, H, W) tensor. Call
    it after all other augmentation. The label belongs to the original.

    Args:
        fixed_prob: how often the copy is the fixed remap, which is all that the network sees at inference.
        enhancements: otherwise one of these is chosen, and always applied. By default, the paper's four.
    """

    def __init__(self, fixed_prob: float = 0.5, enhancements: Sequence[RandEnhancement] | None = None) -> None:
        self.fixed_prob = fixed_prob
        self.enhancements = enhancements or [RandRemap(), RandLocalShuffle(), RandInPainting(), RandOutPainting()]
        self.table = bezier_table(FIXED_CONTROLS)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        super().set_random_state(seed, state)
        for enhancement in self.enhancements:
            enhancement.set_random_state(state=self.R)
        return self

    def __call__(self, batch: torch.Tensor) -> torch.Tensor:
        batch = convert_to_tensor(batch, track_meta=False)
        return torch.cat([batch, torch.stack([self._copy(sample) for sample in batch])], dim=1)

    def _copy(self, sample: torch.Tensor) -> torch.Tensor:
        if self.R.rand() < self.fixed_prob:
            return look_up(sample, self.table.to(sample.device))
        enhancement = self.enhancements[self.R.randint(len(self.enhancements))]
        enhancement.draw(sample.shape[1:])
        return enhancement.apply(sample)


class AddEnhancedCopyd(Randomizable, MapTransform):
    """Applies :class:`AddEnhancedCopy`, which takes the further keyword arguments, to each key of a batch."""

    def __init__(self, keys: KeysCollection = "image", allow_missing_keys: bool = False, **kwargs: Any) -> None:
        MapTransform.__init__(self, keys, allow_missing_keys)
        self.transform = AddEnhancedCopy(**kwargs)

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}
