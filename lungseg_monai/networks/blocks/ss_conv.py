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
        self.narrows = in_channels >= 4 * out_channels
        identity = F.pad(torch.ones(1, 1, 1, 1), [self.reach] * 4)
        self.kernel = nn.Parameter(identity) if smooth and dilation > 1 else None
        self.conv = nn.Conv2d(in_channels, out_channels, 3, padding=dilation, dilation=dilation)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training and self.narrows:
            return self._narrow_first(x)
        return self.conv(self._smooth(x, self.in_channels))

    def _smooth(self, x: torch.Tensor, channels: int) -> torch.Tensor:
        if self.kernel is None:
            return x
        return F.conv2d(x, self.kernel.repeat(channels, 1, 1, 1), padding=self.reach, groups=channels)

    def _narrow_first(self, x: torch.Tensor) -> torch.Tensor:
        """The same sums in another order: a 1x1 for each of the nine taps, whose maps are then shifted and added.

        On a CPU, the gradient of a wide dilated convolution would take a quarter of FSS-2019-nCov's training time.
        """
        weight, bias, dilation = self.conv.weight, self.conv.bias, self.reach + 1
        assert bias is not None
        each_tap = weight.flip(2, 3).permute(0, 2, 3, 1).reshape(-1, self.in_channels, 1, 1)
        taps = self._smooth(F.conv2d(x, each_tap), each_tap.shape[0])
        summed = F.fold(taps.flatten(2), x.shape[2:], 3, dilation=dilation, padding=dilation)
        return (summed + bias[:, None, None]).contiguous(memory_format=torch.channels_last)
