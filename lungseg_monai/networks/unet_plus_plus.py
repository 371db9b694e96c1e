"""The U-Net++ baseline."""

import torch
from monai.networks.nets import BasicUNetPlusPlus


class UNetPlusPlus(BasicUNetPlusPlus):
    """MONAI's, but it returns its logits as a tensor, not in a list."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return super().forward(x)[-1]
