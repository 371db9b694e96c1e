"""The decoder block of FSS-2019-nCov."""

import torch
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn import functional as F

from lungseg_monai.networks.blocks.cbr import CBR


class DecoderBlock(nn.Module):
    """A 3x3 deconvolution, upsampling to the size of ``skip``, and a 1x1, which sees the skip if it has channels."""

    def __init__(self, in_channels: int, out_channels: int, skip_channels: int = 0) -> None:
        super().__init__()
        self.deconv = Convolution(
            2, in_channels, out_channels, act="relu", norm="batch", bias=False, is_transposed=True
        )
        self.mix = CBR(out_channels + skip_channels, out_channels, 1)
        self.joins = skip_channels > 0

    def forward(self, x: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        x = F.interpolate(self.deconv(x), size=skip.shape[2:], mode="bilinear")
        return self.mix(torch.cat([x, skip], dim=1) if self.joins else x)
