"""DBF-Net's fusiform equilibrium fusion pyramid."""

import torch
from torch import nn

from lungseg_monai.networks.blocks.pyconv import LEVELS, Pyramid


class FEFP(nn.Module):
    """
    Each half of the channels gets a pyramid, and the second is upside down, so that their sum pairs the kernels
    3+9, 5+7, 7+5 and 9+3. Batch norm and ReLU follow.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.split = in_channels // 2
        self.rising = Pyramid(self.split, out_channels)
        self.falling = Pyramid(in_channels - self.split, out_channels, LEVELS[::-1])
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.norm(self.rising(x[:, : self.split]) + self.falling(x[:, self.split :])))
