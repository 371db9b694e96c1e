"""FSS-2019-nCov's context enrichment: SAC, then MPP."""

from collections import OrderedDict
from typing import Literal

from torch import nn

from lungseg_monai.networks.blocks.cbr import CBR
from lungseg_monai.networks.blocks.mpp import MPP
from lungseg_monai.networks.blocks.sac import SAC

SACKind = Literal["smoothed", "atrous", "none"]


class ContextEnrichment(nn.Sequential):
    """A 1x1 down to ``channels``, SAC and MPP. Without MPP, a 1x1 brings SAC's output back to ``channels``."""

    def __init__(self, in_channels: int, channels: int, sac: SACKind = "smoothed", mpp: bool = True) -> None:
        if sac not in ("smoothed", "atrous", "none"):
            raise ValueError(f"sac is {sac!r}; choose smoothed, atrous or none.")
        layers: OrderedDict[str, nn.Module] = OrderedDict(reduce=CBR(in_channels, channels, 1))
        width = channels
        if sac != "none":
            layers["sac"] = block = SAC(channels, channels // 2, smooth=sac == "smoothed")
            width = block.out_channels
        layers["mpp" if mpp else "mix"] = MPP(width, channels, channels // 4) if mpp else nn.Conv2d(width, channels, 1)
        super().__init__(OrderedDict(**layers, norm=nn.BatchNorm2d(channels), act=nn.ReLU(inplace=True)))
