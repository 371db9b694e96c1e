"""Smoothed dilated convolution (Wang and Ji 2018)."""

import torch
from torch import nn
from torch.nn import functional as F


class SSConv(nn.Module):
    """A dilated 3x3 convolution, after one (2r-1)² kernel that all channels share and that starts as the identity.

    The shared kernel fills the gaps between the dilated taps. ``smooth=False`` leaves a plain atrous convolution.
    """

    def __init__(self, in_channels: int, out_channels: int, dilation: int, smooth: bool = True) -> None:
        super().__init__()
        self.in_channels, self.reach = in_channels, dilation - 1
        identity = F.pad(torch.ones(1, 1, 1, 1), [self.reach] * 4)
        self.kernel = nn.Parameter(identity) if smooth and dilation > 1 else None
        self.conv = nn.Conv2d(in_channels, out_channels, 3, padding=dilation, dilation=dilation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.kernel is not None:
            x = F.conv2d(x, self.kernel.repeat(self.in_channels, 1, 1, 1), padding=self.reach, groups=self.in_channels)
        return self.conv(x)
