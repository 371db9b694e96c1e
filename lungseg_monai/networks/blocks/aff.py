"""Attentional feature fusion (Dai et al. 2021)."""

from collections.abc import Callable
from functools import partial

import torch
from torch import nn


def _bottleneck(channels: int, hidden: int, norm: Callable[[int], nn.Module]) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels, hidden, 1), norm(hidden), nn.ReLU(), nn.Conv2d(hidden, channels, 1), norm(channels)
    )


class AFF(nn.Module):
    """
    M·x + (1 − M)·y, where M = sigmoid(local(x + y) + global(x + y)). The global path normalises over its channels,
    because batch norm has nothing to work on in one pooled sample.
    """

    def __init__(self, channels: int, reduction: int = 4) -> None:
        super().__init__()
        hidden = max(channels // reduction, 2)
        self.local = _bottleneck(channels, hidden, nn.BatchNorm2d)
        self.pooled = _bottleneck(channels, hidden, partial(nn.GroupNorm, 1))

    def forward(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        both = x + y
        weight = torch.sigmoid(self.local(both) + self.pooled(both.mean(dim=(2, 3), keepdim=True)))
        return weight * x + (1 - weight) * y
