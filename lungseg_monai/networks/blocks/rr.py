"""Recalibration and recombination (Pereira 2019), through which FSS-2019-nCov's conditioner steers its segmenter."""

from typing import Literal

import torch
from torch import nn

from lungseg_monai.networks.blocks.ss_conv import SSConv

InteractionKind = Literal["segse", "recombination", "rr"]


class SegSE(nn.Module):
    """Squeeze and excitation that keeps space: ``gate`` gives a weight in 0..1 for each pixel and channel."""

    def __init__(self, channels: int, reduction: int = 8, dilation: int = 2) -> None:
        super().__init__()
        hidden = max(channels // reduction, 1)
        self.gate = nn.Sequential(
            SSConv(channels, hidden, dilation),
            nn.BatchNorm2d(hidden),
            nn.ReLU(inplace=True),
            nn.Conv2d(hidden, channels, 1),
            nn.Sigmoid(),
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.gate(x)


class Recombination(nn.Sequential):
    """A 1x1 up to ``expansion`` times the channels, and a 1x1 back."""

    def __init__(self, channels: int, expansion: int = 4) -> None:
        super().__init__(nn.Conv2d(channels, expansion * channels, 1), nn.Conv2d(expansion * channels, channels, 1))


class RR(nn.Sequential):
    """Expands, recalibrates and compresses. SegSE's bottleneck is as wide as it would be without the expansion."""

    def __init__(self, channels: int, expansion: int = 4, reduction: int = 8, dilation: int = 2) -> None:
        expand, compress = Recombination(channels, expansion)
        super().__init__(expand, SegSE(expansion * channels, expansion * reduction, dilation), compress)


class Interaction(nn.Module):
    """Turns the conditioner's features into a signal, which ``steer`` applies to the segmenter's.

    With ``segse`` and ``rr`` the signal is a gate, which multiplies. ``recombination`` has no gate, and adds.
    """

    def __init__(self, channels: int, kind: InteractionKind = "rr") -> None:
        super().__init__()
        self.signal: nn.Module
        if kind == "segse":
            self.signal = SegSE(channels).gate
        elif kind == "recombination":
            self.signal = Recombination(channels)
        elif kind == "rr":
            self.signal = nn.Sequential(RR(channels), nn.Sigmoid())
        else:
            raise ValueError(f"interaction is {kind!r}; choose segse, recombination or rr.")
        self.gated = kind != "recombination"

    def forward(self, conditioner: torch.Tensor) -> torch.Tensor:
        return self.signal(conditioner)


def steer(x: torch.Tensor, signal: torch.Tensor, gated: bool) -> torch.Tensor:
    return x * signal if gated else x + signal
