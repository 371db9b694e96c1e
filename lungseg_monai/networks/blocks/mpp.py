"""The multi-scale pyramid pooling block of FSS-2019-nCov."""

import torch
from torch import nn
from torch.nn import functional as F


class MPP(nn.Module):
    """Pools by 2, 4, 6, 8 and globally, convolves and upsamples each, and mixes them with the input by a 1x1.

    A window that overhangs the map pools what it covers, so maps of any size work.
    """

    def __init__(self, in_channels: int, out_channels: int, path_channels: int) -> None:
        super().__init__()
        self.paths = nn.ModuleList(
            nn.Sequential(nn.MaxPool2d(step, ceil_mode=True), nn.Conv2d(in_channels, path_channels, 3, padding=1))
            for step in (2, 4, 6, 8)
        )
        self.paths.append(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(in_channels, path_channels, 1)))
        self.mix = nn.Conv2d(in_channels + len(self.paths) * path_channels, out_channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        pooled = [F.interpolate(path(x), size=x.shape[2:], mode="bilinear") for path in self.paths]
        return self.mix(torch.cat([x] + pooled, dim=1))
