"""DBF-Net (Lu, Xu and Yuan, Evolving Systems, doi 10.1007/s12530-022-09466-w)."""

from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Literal

import torch
from monai.networks.blocks import SimpleASPP
from torch import nn
from torch.nn import functional as F

from lungseg_monai.networks.blocks.aff import AFF
from lungseg_monai.networks.blocks.cbr import CBR
from lungseg_monai.networks.blocks.fefp import FEFP
from lungseg_monai.networks.blocks.ldc import LDC, PooledDoubleConv
from lungseg_monai.networks.blocks.pyconv import PyConv
from lungseg_monai.transforms.remap import FIXED_CONTROLS, bezier_table, look_up

_PYRAMIDS = {"fefp": FEFP, "pyconv": PyConv, "none": nn.Identity}


class DBFNet(nn.Module):
    """
    Takes (batch, in_channels, H, W) in 0..1, and returns logits of the same size. The second branch gets a fixed remap
    of the input. Given twice ``in_channels``, it gets the second half instead: see ``AddEnhancedCopy``.

    Args:
        out_channels: the number of classes, background included.
        channels: the width of the first convolution, then of each stage, in multiples of 4. A stage halves the size.
        dropout: the share of channels dropped before each decoder block.
        stem_stride: 1 in the paper. With 2, the first convolution takes each 2×2 block of pixels as one, and the rest
            of the network does a quarter of the work.
        branches: 2, or 1 for a single encoder, with no copy and no AFF.
        enhance: if False, the second branch gets the original too.
        ldc: if False, each stage goes down as a U-Net does.
        pyramid: what follows in each stage.
        aspp: whether ASPP comes between encoder and decoder.
    """

    table: torch.Tensor

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 3,
        channels: Sequence[int] = (32, 64, 128, 256, 512),
        dropout: float = 0.0,
        *,
        stem_stride: int = 1,
        branches: Literal[1, 2] = 2,
        enhance: bool = True,
        ldc: bool = True,
        pyramid: Literal["fefp", "pyconv", "none"] = "fefp",
        aspp: bool = True,
    ) -> None:
        super().__init__()
        if len(channels) < 2 or any(width % 4 for width in channels):
            raise ValueError(f"channels must be two or more multiples of 4, got {channels}.")
        if branches not in (1, 2):
            raise ValueError(f"branches must be 1 or 2, got {branches}.")
        if pyramid not in _PYRAMIDS:
            raise ValueError(f"pyramid must be one of {', '.join(_PYRAMIDS)}, got {pyramid!r}.")
        self.in_channels = in_channels
        self.enhance = enhance and branches == 2
        self.register_buffer("table", bezier_table(FIXED_CONTROLS), persistent=False)

        def stage(narrow: int, wide: int) -> nn.Module:
            return nn.Sequential((LDC if ldc else PooledDoubleConv)(narrow, wide), _PYRAMIDS[pyramid](wide, wide))

        def branch() -> nn.ModuleList:
            return nn.ModuleList([_Stem(in_channels, channels[0], stem_stride), *starmap(stage, pairwise(channels))])

        bottom = channels[-1]
        self.encoder = _TwoBranches(branch(), branch(), bottom) if branches == 2 else _OneBranch(branch())
        self.aspp = SimpleASPP(2, bottom, bottom // 4, acti_type="relu") if aspp else nn.Identity()
        self.decoder = nn.ModuleList(_Up(wide, narrow, dropout) for wide, narrow in pairwise(channels[::-1]))
        self.head = nn.Conv2d(channels[0], out_channels, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        image = x[:, : self.in_channels]
        if not self.enhance:
            copy = image
        elif x.shape[1] == self.in_channels:
            copy = look_up(image, self.table)
        else:
            copy = x[:, self.in_channels :]
        skips = self.encoder(image, copy)
        features = self.aspp(skips.pop())
        for block in self.decoder:
            features = block(features, skips.pop())
        return F.interpolate(self.head(features), size=x.shape[2:], mode="bilinear")


class _Stem(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(in_channels, out_channels, stride, stride, bias=False)
        self.norm = nn.BatchNorm2d(out_channels)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        # Every later layer keeps this layout, in which narrow and grouped convolutions are much faster on a CPU.
        return torch.relu(self.norm(self.convolution(x).contiguous(memory_format=torch.channels_last)))


class _OneBranch(nn.Module):
    def __init__(self, steps: nn.ModuleList) -> None:
        super().__init__()
        self.steps = steps

    def forward(self, x: torch.Tensor, copy: torch.Tensor) -> list[torch.Tensor]:
        skips = []
        for step in self.steps:
            x = step(x)
            skips.append(x)
        return skips


class _TwoBranches(nn.Module):
    """After a stage, each branch adds the other's features. After the last, AFF joins them instead."""

    def __init__(self, first: nn.ModuleList, second: nn.ModuleList, channels: int) -> None:
        super().__init__()
        self.first = first
        self.second = second
        self.fusion = AFF(channels)

    def forward(self, x: torch.Tensor, copy: torch.Tensor) -> list[torch.Tensor]:
        skips: list[torch.Tensor] = []
        for first, second in zip(self.first, self.second):  # noqa: B905 (TorchScript's zip has no `strict`)
            if len(skips) > 1:
                x, copy = skips[-1], skips[-1]
            x, copy = first(x), second(copy)
            skips.append(x + copy)
        skips[-1] = self.fusion(x, copy)
        return skips


class _Up(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, dropout: float) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.Dropout2d(dropout), nn.Conv2d(in_channels, out_channels, 1))
        self.convolutions = nn.Sequential(CBR(2 * out_channels, out_channels), CBR(out_channels, out_channels))

    def forward(self, x: torch.Tensor, skip: torch.Tensor) -> torch.Tensor:
        x = F.interpolate(self.narrow(x), size=skip.shape[2:], mode="bilinear")
        return self.convolutions(torch.cat([x, skip], dim=1))
