"""The loss of the `lungs` and `infection` bundles."""

import torch
from monai.losses import DiceLoss
from torch import nn


class ForegroundLoss(nn.Module):
    """Cross-entropy, plus Dice of the foreground as a whole, plus ``class_weight`` times the Dice of its classes.

    Takes logits and target probabilities, both (batch, classes, rows, columns).
    """

    def __init__(self, class_weight: float = 0.5) -> None:
        super().__init__()
        self.class_weight = class_weight
        self.dice = DiceLoss(batch=True, soft_label=True, smooth_nr=50, smooth_dr=50)

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        log_probabilities = logits.log_softmax(dim=1)
        probabilities = log_probabilities.exp()
        entropy = -(target * log_probabilities).sum(dim=1).mean()
        whole = self.dice(1 - probabilities[:, :1], 1 - target[:, :1])
        return entropy + whole + self.class_weight * self.dice(probabilities[:, 1:], target[:, 1:])
