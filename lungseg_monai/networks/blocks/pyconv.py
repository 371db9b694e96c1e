"""Pyramidal convolution (Duta et al. 2020)."""

import math
from collections.abc import Sequence

import torch
from torch import nn

LEVELS = ((3, 1), (5, 4), (7, 8), (9, 16))
"""Each level's kernel size and groups."""


class Pyramid(nn.Module):
    """
    Convolutions side by side, each giving an equal share of the output's channels. A level that is too narrow for its
    groups has as many as divide its channels.
    """

    def __init__(self, in_channels: int, out_channels: int, levels: Sequence[Sequence[int]] = LEVELS) -> None:
        super().__init__()
        share, rest = divmod(out_channels, len(levels))
        if rest:
            raise ValueError(f"out_channels must be a multiple of {len(levels)}, got {out_channels}.")
        self.levels = nn.ModuleList(
            nn.Conv2d(in_channels, share, k, padding=k // 2, groups=math.gcd(groups, in_channels, share), bias=False)
            for k, groups in levels
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([level(x) for level in self.levels], dim=1)


class PyConv(nn.Sequential):
    """One pyramid, then batch norm and ReLU."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(Pyramid(in_channels, out_channels), nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))
