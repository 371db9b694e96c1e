"""A 2D U-Net on the first three stages of ConvNeXt (Liu 2022). It is too slow to ship, and teaches those that are."""

from collections.abc import Sequence

import torch
from monai.networks.layers import DropPath
from torch import nn
from torch.nn import functional as F

from lungseg_monai.networks.resnet_unet import UpBlock


class _ChannelNorm(nn.LayerNorm):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.movedim(1, -1)).movedim(-1, 1)


class _Block(nn.Module):
    def __init__(self, width: int, skip_rate: float) -> None:
        super().__init__()
        self.conv_dw = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.gamma = nn.Parameter(torch.full([width], 1e-6))
        self.drop = DropPath(skip_rate)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        wide = F.gelu(self.mlp["fc1"](self.norm(self.conv_dw(x).movedim(1, -1))))
        return x + self.drop(self.mlp["fc2"](wide) * self.gamma).movedim(-1, 1)


class ConvNeXtEncoder(nn.Module):
    """Its weights have the names that timm gives them."""

    def __init__(self, in_channels: int, widths: Sequence[int], blocks: Sequence[int], skip_rate: float) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(in_channels, widths[0], 4, stride=4), _ChannelNorm(widths[0], eps=1e-6))
        rates = iter(torch.linspace(0, skip_rate, sum(blocks)).tolist())
        self.stages = nn.ModuleList()
        for finer, width, count in zip([0, *widths], widths, blocks, strict=False):
            stage = nn.Sequential()
            if finer:
                stage.downsample = nn.Sequential(_ChannelNorm(finer, eps=1e-6), nn.Conv2d(finer, width, 2, stride=2))
            stage.blocks = nn.Sequential(*(_Block(width, next(rates)) for _ in range(count)))
            self.stages.append(stage)

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Features at 1/4, 1/8 and 1/16 of the input's size."""
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class ConvNeXtUNet(nn.Module):
    """The defaults fit ``timm/convnext_tiny.fb_in22k``. All but ``encoder`` is in ``decoder``, which learns faster.

    Args:
        decoder: the channels of each decoder block, coarsest first. The last works at half the input's size.
        magnify: the encoder sees the input this much larger, since its first layer takes 4 × 4 pixels as one.
        skip_rate: the chance that training skips the last block of the encoder. It is less for earlier ones.
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 3,
        widths: Sequence[int] = (96, 192, 384),
        blocks: Sequence[int] = (3, 3, 9),
        decoder: Sequence[int] = (128, 64, 32),
        magnify: float = 1.0,
        skip_rate: float = 0.1,
    ) -> None:
        super().__init__()
        self.magnify = magnify
        self.encoder = ConvNeXtEncoder(in_channels, widths, blocks, skip_rate)
        skips = [*widths[-2::-1], decoder[-1]]
        self.norms = nn.ModuleList(nn.BatchNorm2d(width, affine=False) for width in widths)
        self.decoder = nn.ModuleDict(
            {
                "detail": nn.Sequential(nn.Conv2d(in_channels, skips[-1], 5, stride=2, padding=2), nn.ReLU(True)),
                "ups": nn.ModuleList(map(UpBlock, [widths[-1], *decoder], skips, decoder, strict=False)),
                "head": nn.Conv2d(decoder[-1], out_channels, 1),
            }
        )

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        centred = (image - 0.5) * 4
        size = [round(side * self.magnify / 16) * 16 for side in image.shape[2:]]
        found = self.encoder(F.interpolate(centred, size=size, mode="bilinear"))
        features = [self.decoder["detail"](centred), *(norm(at) for norm, at in zip(self.norms, found, strict=True))]
        x = features.pop()
        for block in self.decoder["ups"].children():
            x = block(x, features.pop())
        return F.interpolate(self.decoder["head"](x), size=image.shape[2:], mode="bilinear")
