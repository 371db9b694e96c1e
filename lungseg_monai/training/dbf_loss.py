"""DBF-Net's loss."""

import torch
from monai.losses import FocalLoss, TverskyLoss
from torch import nn


class TverskyFocalLoss(nn.Module):
    """
    ``tversky_weight`` × Tversky + the rest × focal, both on the softmax and averaged over the classes, background
    included. (MONAI's ``DiceFocalLoss`` keeps its focal term on a sigmoid.) Tversky is pooled over the batch, so a
    patch that lacks a class does not count as a total miss.

    Args:
        alpha: the weight of false positives.
        beta: the weight of false negatives.
        gamma: the focal exponent.
    """

    def __init__(self, tversky_weight: float = 0.3, alpha: float = 0.5, beta: float = 0.5, gamma: float = 2.0) -> None:
        super().__init__()
        self.tversky_weight = tversky_weight
        self.tversky = TverskyLoss(softmax=True, alpha=alpha, beta=beta, batch=True, soft_label=True)
        self.focal = FocalLoss(use_softmax=True, gamma=gamma)

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        """Both are (batch, classes, H, W); the target is one-hot or holds probabilities."""
        if logits.shape[1] < 2:
            raise ValueError("A softmax needs a background channel: give a binary network two output channels.")
        logits, target = logits.float(), target.float()
        weight = self.tversky_weight
        return weight * self.tversky(logits, target) + (1 - weight) * self.focal(logits, target)
