"""The loss of the `chest` bundle."""

import torch
from torch import nn


class VolumeLoss(nn.Module):
    """Cross-entropy plus the mean Dice loss of the foreground's classes, for logits and target probabilities.

    Args:
        smooth: voxels that are added to both sides of each Dice. With few, a class that most volumes lack, such as
            effusion, is punished so hard for every trace that the network never learns it.
    """

    def __init__(self, smooth: float = 4000, entropy_weight: float = 3.0) -> None:
        super().__init__()
        self.smooth, self.entropy_weight = smooth, entropy_weight

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        log_probabilities, target = logits.log_softmax(dim=1).flatten(2), target.flatten(2)
        probabilities = log_probabilities.exp()
        entropy = -(target * log_probabilities).sum() / target[:, 0].numel()
        both, found, true = ((probabilities * target).sum((0, 2)), probabilities.sum((0, 2)), target.sum((0, 2)))
        return self.entropy_weight * entropy + 1 - ((2 * both + self.smooth) / (found + true + self.smooth))[1:].mean()
