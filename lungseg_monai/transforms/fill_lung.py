"""Made-up consolidation, which teaches the lungs network that dense lung is still lung."""

from collections.abc import Mapping

import torch
from monai.transforms import RandomizableTransform
from torch.nn import functional as F


class RandFillLungBatchd(RandomizableTransform):
    """Brightens random patches of the lungs in ``image``, up to soft tissue. ``label`` holds the lungs."""

    def __call__(self, data: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = data["image"]
        count = len(image)

        def field(cells: int) -> torch.Tensor:
            coarse = image.new_tensor(self.R.randn(count, 1, cells, cells))
            return F.interpolate(coarse, size=image.shape[2:], mode="bilinear")

        # The mask is widened so that no dark rim is left to give the lung's edge away.
        lungs = F.max_pool2d(data["label"].sum(dim=1, keepdim=True), 3, stride=1, padding=1)
        chosen = image.new_tensor(self.R.rand(count, 1, 1, 1) < self.prob)
        patches = torch.sigmoid(5 * (field(7) + 0.35 * field(28) - 0.4)) * lungs * chosen
        density = image.new_tensor(self.R.triangular(0.5, 0.85, 0.87, (count, 1, 1, 1))) + 0.025 * field(70)
        return {**data, "image": torch.lerp(image, torch.maximum(image, density), patches)}
