"""A 2D U-Net on the first stages of a ResNet: the network of the `lungs` and `infection` bundles."""

from collections.abc import Sequence

import torch
from monai.networks.nets import ResNet
from torch import nn
from torch.nn import functional as F


class ResNetEncoder(nn.Module):
    """MONAI's basic-block ResNet, cut after ``len(blocks)`` stages. Its weights have the names that timm gives them."""

    def __init__(self, in_channels: int, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        if min(widths) < 8:  # on AVX2, torch 2.13 corrupts memory in the gradient of so narrow a strided 1x1 layer
            raise ValueError(f"Every width must be at least 8, not {list(widths)}.")
        unused = [1] * (4 - len(blocks))
        resnet = ResNet(
            "basic",
            [*blocks, *unused],
            [*widths, *unused],
            spatial_dims=2,
            n_input_channels=in_channels,
            conv1_t_stride=2,
            feed_forward=False,
            bias_downsample=False,
        )
        self.conv1, self.bn1, self.maxpool = resnet.conv1, resnet.bn1, resnet.maxpool
        self.layer1, self.layer2, self.layer3 = resnet.layer1, resnet.layer2, resnet.layer3
        self.layer4 = None if unused else resnet.layer4

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        """Features at 1/2, 1/4, 1/8, 1/16 and, with four stages, 1/32 of the input's size."""
        features = [F.relu(self.bn1(self.conv1((x - 0.5) * 4)), inplace=True)]
        features.append(self.layer1(self.maxpool(features[-1])))
        features.append(self.layer2(features[-1]))
        features.append(self.layer3(features[-1]))
        if self.layer4 is not None:
            features.append(self.layer4(features[-1]))
        return features


class UpBlock(nn.Module):
    """Adds a skip to the upsampled features. Projecting both first costs a third of what concatenating would."""

    def __init__(self, in_channels: int, skip_channels: int, out_channels: int) -> None:
        super().__init__()
        self.below = nn.Conv2d(in_channels, out_channels, 1, bias=False)
        self.skip = nn.Conv2d(skip_channels, out_channels, 1, bias=False)
        self.mix = nn.Sequential(
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
        )

    def forward(self, x: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        return self.mix(self.skip(skip) + F.interpolate(self.below(x), size=skip.shape[2:], mode="bilinear"))


class ResNetUNet(nn.Module):
    """
    Args:
        widths: the channels of three or four ResNet stages.
        blocks: the residual blocks in each stage.
        decoder: the channels of each decoder block, coarsest first; one for each stage.
        dropout: the share of the deepest channels that is dropped in training.
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 3,
        widths: Sequence[int] = (64, 128, 256),
        blocks: Sequence[int] = (2, 2, 2),
        decoder: Sequence[int] = (96, 48, 24),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.encoder = ResNetEncoder(in_channels, widths, blocks)
        self.dropout = nn.Dropout2d(dropout)
        skips = [widths[0], *widths[:-1]][::-1]
        self.decoder = nn.ModuleList(map(UpBlock, [widths[-1], *decoder], skips, decoder, strict=False))
        self.head = nn.Conv2d(decoder[-1], out_channels, 1)

    def trunk(self, image: torch.Tensor) -> torch.Tensor:
        """The logits at half the size. This is the part that can run in int8."""
        features = self.encoder(image)
        x = self.dropout(features.pop())
        for block in self.decoder:
            x = block(x, features.pop())
        return self.head(x)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return F.interpolate(self.trunk(image), size=image.shape[2:], mode="bilinear")
