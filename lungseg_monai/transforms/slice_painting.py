"""Made-up findings in slices, which teach a lungs network that dense lung is lung, and that not all air is."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional as F

from lungseg_monai.transforms.batch import Batch, RandBatchd, beside

_TISSUE = 0.7
_AIR = 0.17
_LEAST_DEPTH = 9  # pixels of the coarse map that must all be tissue: the chest wall is thinner


class _RandPaintSlicesd(RandBatchd):
    """``keys`` are the image, whose channels are all CT, and its label, whose channels add up to the lungs."""

    def __init__(self, prob: float = 1.0, keys: Sequence[str] = ("image", "label")) -> None:
        super().__init__(keys, prob)

    def paint(self, image: torch.Tensor, lungs: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> Batch:
        image, label = (data[key] for key in self.key_iterator(data))
        return {**data, self.keys[0]: self.paint(image, label.sum(dim=1, keepdim=True))}


class RandFillLungBatchd(_RandPaintSlicesd):
    """Brightens random patches of the lungs, up to soft tissue."""

    def paint(self, image: torch.Tensor, lungs: torch.Tensor) -> torch.Tensor:
        count = len(image)

        def field(cells: int) -> torch.Tensor:
            coarse = beside(image, self.R.randn(count, 1, cells, cells))
            return F.interpolate(coarse, size=image.shape[2:], mode="bilinear")

        # The mask is widened so that no dark rim is left to give the lung's edge away.
        lungs = F.max_pool2d(lungs, 3, stride=1, padding=1)
        chosen = beside(image, self.R.rand(count, 1, 1, 1) < self.prob)
        patches = torch.sigmoid(5 * (field(7) + 0.35 * field(28) - 0.4)) * lungs * chosen
        density = beside(image, self.R.triangular(0.5, 0.85, 0.87, (count, 1, 1, 1))) + 0.025 * field(70)
        return torch.lerp(image, torch.maximum(image, density), patches)


class RandGasBatchd(_RandPaintSlicesd):
    """Blows featureless pockets of air into the body, deep in solid tissue."""

    def paint(self, image: torch.Tensor, lungs: torch.Tensor) -> torch.Tensor:
        count, size = len(image), image.shape[2:]
        solid = F.avg_pool2d(image * (1 - lungs), 2) > _TISSUE
        deep = F.avg_pool2d(solid.float(), _LEAST_DEPTH, stride=1, padding=_LEAST_DEPTH // 2) ** 6
        cells = self.R.randint(5, 14)
        field = F.interpolate(beside(image, self.R.randn(count, 1, cells, cells)), size=size, mode="bicubic")
        pockets = torch.sigmoid(25 * (field.clamp(max=1.5) * F.interpolate(deep, size=size, mode="bilinear") - 0.75))
        chosen = beside(image, self.R.rand(count, 1, 1, 1) < self.prob)
        return torch.lerp(image, torch.full_like(image, _AIR), pockets * chosen)
