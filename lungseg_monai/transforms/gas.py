"""Made-up bowel gas, which teaches the lungs network that not all air in the body is lung."""

from collections.abc import Mapping

import torch
from monai.transforms import RandomizableTransform
from torch.nn import functional as F

_TISSUE = 0.7
_AIR = 0.17
_LEAST_DEPTH = 9  # pixels of the coarse map that must all be tissue: the chest wall is thinner


class RandGasBatchd(RandomizableTransform):
    """Blows featureless pockets of air into ``image``, deep in solid tissue. ``label`` holds the lungs."""

    def __call__(self, data: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = data["image"]
        count, size = len(image), image.shape[2:]
        solid = F.avg_pool2d(image * (1 - data["label"].sum(dim=1, keepdim=True)), 2) > _TISSUE
        deep = F.avg_pool2d(solid.float(), _LEAST_DEPTH, stride=1, padding=_LEAST_DEPTH // 2) ** 6
        cells = self.R.randint(5, 14)
        field = F.interpolate(image.new_tensor(self.R.randn(count, 1, cells, cells)), size=size, mode="bicubic")
        pockets = torch.sigmoid(25 * (field.clamp(max=1.5) * F.interpolate(deep, size=size, mode="bilinear") - 0.75))
        chosen = image.new_tensor(self.R.rand(count, 1, 1, 1) < self.prob)
        return {**data, "image": torch.lerp(image, torch.full_like(image, _AIR), pockets * chosen)}
