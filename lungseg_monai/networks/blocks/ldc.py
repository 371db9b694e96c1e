"""DBF-Net's lightweight double convolution."""

import torch
from torch import nn

from lungseg_monai.networks.blocks.cbr import CBR


class PooledDoubleConv(nn.Sequential):
    """Two CBR3 and a max-pool: a U-Net's way down, and LDC's f2. The second convolution does the widening."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(CBR(in_channels, in_channels), CBR(in_channels, out_channels), nn.MaxPool2d(2))


class ParallelConv(nn.Module):
    """LDC's f1: CBR3 + CBR1."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.wide = CBR(channels, channels, 3)
        self.point = CBR(channels, channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.wide(x) + self.point(x)


class LDC(nn.Module):
    """Halves the resolution. With y = f2(f1(x)), the output is 2y + f1'(y)."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.before = ParallelConv(in_channels)
        self.down = PooledDoubleConv(in_channels, out_channels)
        self.after = ParallelConv(out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.down(self.before(x))
        return torch.add(self.after(y), y, alpha=2)
