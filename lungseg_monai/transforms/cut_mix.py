"""CutMix (Yun 2019) for segmentation."""

from collections.abc import Mapping

import numpy as np
import torch
from monai.transforms import RandomizableTransform


class RandCutMixBatchd(RandomizableTransform):
    """Pastes a box of another sample into ``image`` and ``label``. MONAI's CutMix blends the box and the labels."""

    def __call__(self, data: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        mixed = {key: data[key].clone() for key in ("image", "label")}
        count, _, *size = data["image"].shape
        for target in np.flatnonzero(self.R.rand(count) < self.prob):
            source = self.R.randint(count)
            height, width = (self.R.uniform(0.35, 0.75, 2) * size).astype(int)
            top, left = self.R.randint(size[0] - height + 1), self.R.randint(size[1] - width + 1)
            box = (slice(None), slice(top, top + height), slice(left, left + width))
            for key, values in mixed.items():
                values[target][box] = data[key][source][box]
        return {**data, **mixed}
