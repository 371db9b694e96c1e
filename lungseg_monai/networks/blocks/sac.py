"""The smoothed atrous convolution block of FSS-2019-nCov."""

import torch
from torch import nn

from lungseg_monai.networks.blocks.ss_conv import SSConv

_TRACKS = ((1,), (3,), (1, 3), (1, 3, 5))


class SAC(nn.Module):
    """Four tracks of dilated convolutions that see 3, 7, 9 and 19 pixels, concatenated with the input.

    Args:
        track_channels: each track's width. The output has ``channels + 4 * track_channels``.
        smooth: False gives plain atrous convolutions.
    """

    def __init__(self, channels: int, track_channels: int, smooth: bool = True) -> None:
        super().__init__()
        self.out_channels = channels + len(_TRACKS) * track_channels
        self.tracks = nn.ModuleList(
            nn.Sequential(
                *(SSConv(track_channels if at else channels, track_channels, r, smooth) for at, r in enumerate(rates)),
                nn.Conv2d(track_channels, track_channels, 1),
                nn.ReLU(inplace=True),
            )
            for rates in _TRACKS
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([x] + [track(x) for track in self.tracks], dim=1)
