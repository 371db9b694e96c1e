"""Res2Net (Gao 2019) as an encoder."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F


class Res2Block(nn.Module):
    """A bottleneck whose middle is a ladder of 3x3 convolutions, each fed one slice of channels and the rung before."""

    def __init__(self, in_channels: int, planes: int, stride: int, base_width: int, scale: int) -> None:
        super().__init__()
        self.width, self.stride, out_channels = planes * base_width // 64, stride, 4 * planes
        self.conv1 = nn.Conv2d(in_channels, self.width * scale, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(self.width * scale)
        self.convs = nn.ModuleList(
            nn.Conv2d(self.width, self.width, 3, stride, 1, bias=False) for _ in range(scale - 1)
        )
        self.bns = nn.ModuleList(nn.BatchNorm2d(self.width) for _ in range(scale - 1))
        self.conv3 = nn.Conv2d(self.width * scale, out_channels, 1, bias=False)
        self.bn3 = nn.BatchNorm2d(out_channels)
        self.opens_stage = stride > 1 or in_channels != out_channels
        self.downsample = nn.Sequential()
        if self.opens_stage:
            self.downsample.extend(
                [nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels)]
            )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = F.relu(self.bn1(self.conv1(x))).split(self.width, dim=1)
        rungs: list[torch.Tensor] = []
        for at, (conv, norm) in enumerate(zip(self.convs, self.bns)):  # noqa: B905 (TorchScript's zip has no strict)
            rungs.append(F.relu(norm(conv(parts[at] if self.opens_stage or at == 0 else parts[at] + rungs[-1]))))
        rungs.append(F.avg_pool2d(parts[-1], 3, self.stride, 1) if self.opens_stage else parts[-1])
        return F.relu(self.bn3(self.conv3(torch.cat(rungs, dim=1))) + self.downsample(x))


class Res2NetEncoder(nn.Module):
    """By default Res2Net-50, 26w x 4s. It has ``ResNetEncoder``'s parts, and its weights have timm's names.

    Each stage has four times its width in channels.
    """

    def __init__(
        self,
        in_channels: int = 1,
        widths: Sequence[int] = (64, 128, 256, 512),
        blocks: Sequence[int] = (3, 4, 6, 3),
        base_width: int = 26,
        scale: int = 4,
    ) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, widths[0], 7, stride=2, padding=3, bias=False)
        self.bn1, self.maxpool = nn.BatchNorm2d(widths[0]), nn.MaxPool2d(3, stride=2, padding=1)
        inputs = [widths[0], *(4 * width for width in widths[:-1])]
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(
                Res2Block(channels, width, stride, base_width, scale),
                *(Res2Block(4 * width, width, 1, base_width, scale) for _ in range(count - 1)),
            )
            for channels, width, count, stride in zip(inputs, widths, blocks, (1, 2, 2, 2), strict=True)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """The last stage's features."""
        return self.layer4(self.layer3(self.layer2(self.layer1(self.maxpool(F.relu(self.bn1(self.conv1(x))))))))
