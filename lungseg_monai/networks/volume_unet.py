"""3D U-Nets that take in a whole chest at once: the networks of the `chest` and `lobes` bundles."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from monai.networks.utils import pixelshuffle, pixelunshuffle
from torch import nn
from torch.nn import functional as F

from lungseg_monai.core.scan import LUNG_WINDOW

_HU = 1 / (LUNG_WINDOW[1] - LUNG_WINDOW[0])  # one Hounsfield unit of the input
_WATER = -LUNG_WINDOW[0] * _HU
_LEAST_FOR_ONEDNN = 20480
"""torch convolves a smaller volume three times as slowly, unless it is handed over in oneDNN's own layout."""


def _conv(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1, gain: float = 1.0) -> nn.Conv3d:
    conv = nn.Conv3d(in_channels, out_channels, kernel, stride, padding=(kernel - 1) // 2)
    nn.init.normal_(conv.weight, std=gain * conv.weight[0].numel() ** -0.5)
    nn.init.zeros_(conv.get_parameter("bias"))
    return conv


class _Residual(nn.Module):
    """It starts close to the identity, which lets the network train without normalisation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = _conv(channels, channels, gain=1.4), _conv(channels, channels, gain=0.1)

    def _branch(self, x: torch.Tensor) -> torch.Tensor:
        return self.second(F.relu(self.first(F.relu(x))))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        small = self.training and len(x) == 1 and x.numel() <= _LEAST_FOR_ONEDNN * x.shape[-1]
        if small and x.is_cpu and x.dtype == torch.float32 and torch.backends.mkldnn.is_available():
            return x + self._branch(x.to_mkldnn()).to_dense()
        return x + self._branch(x)


class VolumeUNet(nn.Module):
    """A residual U-Net that folds each 2 × 2 × 2 voxels into channels, so that no layer works at the full size.

    It has no normalisation layers. A voxel's result therefore depends neither on the batch nor on how much of the
    body is in view. Each side of the input must be a multiple of ``multiple``.

    Args:
        widths: the channels at a half, a quarter and so on of the input's size.
        blocks: the encoder's residual blocks at each of those sizes.
        dropout: the share of the deepest channels that is dropped in training.
    """

    def __init__(
        self,
        in_channels: int = 1,
        out_channels: int = 4,
        widths: Sequence[int] = (32, 48, 80, 96),
        blocks: Sequence[int] = (0, 1, 2, 2),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.multiple = 2 ** len(widths)
        entries = [
            nn.Sequential(_conv(8 * in_channels, widths[0], gain=1.4), nn.ReLU(True), _conv(widths[0], widths[0])),
            *(_conv(finer, coarser, kernel=2, stride=2) for finer, coarser in pairwise(widths)),
        ]
        self.encoder = nn.ModuleList(
            nn.Sequential(entry, *(_Residual(width) for _ in range(count)))
            for entry, width, count in zip(entries, widths, blocks, strict=True)
        )
        self.dropout = nn.Dropout3d(dropout)
        upwards = list(pairwise(widths[::-1]))
        self.narrow = nn.ModuleList(_conv(coarser, finer, kernel=1, gain=0.7) for coarser, finer in upwards)
        self.decoder = nn.ModuleList(_Residual(finer) for _, finer in upwards[:-1])
        self.decoder.append(nn.Sequential(nn.ReLU(True), _conv(widths[0], widths[0], gain=1.4), nn.ReLU(True)))
        self.head = _conv(widths[0], 8 * out_channels, gain=0.1)

    def trunk(self, x: torch.Tensor) -> torch.Tensor:
        """All the layers, on folded voxels. This is the part that can run in int8."""
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        x = self.dropout(skips.pop())
        for narrow, block in zip(self.narrow, self.decoder, strict=True):
            x = block(skips.pop() + F.interpolate(narrow(x), scale_factor=2.0))
        return self.head(x)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        folded = pixelunshuffle(image, 3, 2).contiguous(memory_format=torch.channels_last_3d)
        return pixelshuffle(self.trunk(folded), 3, 2)


class _AnySize(nn.Module):
    """Pads its input with black to a size that its U-Net takes, and cuts the output back."""

    unet: VolumeUNet

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        slices, rows, columns = image.shape[2:]
        step = self.unet.multiple
        # In bfloat16 on a CPU, torch 2.13 gives a kernel a wrong gradient if its input is under three voxels wide.
        least = 3 * step if self.training else 0
        right, back, top = [max(-size % step, least - size) for size in (columns, rows, slices)]
        padded = F.pad(image, [0, right, 0, back, 0, top])
        return self.logits(padded)[:, :, :slices, :rows, :columns]


class ChestNet(_AnySize):
    """Takes CT in the lung window, and also looks at it in a narrow window that tells fluid from fat and muscle.

    Further keyword arguments go to :class:`VolumeUNet`.
    """

    def __init__(self, out_channels: int = 4, **unet: Sequence[int] | float) -> None:
        super().__init__()
        self.unet = VolumeUNet(2, out_channels, **unet)  # type: ignore[arg-type]

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        soft_tissue = torch.tanh((image - _WATER) / (110 * _HU))
        return self.unet(torch.cat([3 * (image - 0.6), 1.5 * soft_tissue + 0.5], dim=1))


class LobesNet(_AnySize):
    """Shares out two given lungs among five lobes.

    The input's channels are the CT in the lung window, and the masks of the right and the left lung. Of the CT it sees
    only the lungs, as their density and as the fine detail in which fissures and vessels show. The softmax of its
    output is the background, then three lobes that add up to the right lung's mask, and two that add up to the left's.
    Further keyword arguments go to :class:`VolumeUNet`.
    """

    def __init__(self, **unet: Sequence[int] | float) -> None:
        super().__init__()
        self.unet = VolumeUNet(3, 5, **unet)  # type: ignore[arg-type]

    def _inputs(self, ct: torch.Tensor, right: torch.Tensor, left: torch.Tensor) -> torch.Tensor:
        lungs = (right + left).clamp(max=1)
        darkest = -F.max_pool3d(lungs - 1 - lungs * ct, 4)
        darkest = -F.max_pool3d(-darkest, 3, stride=1, padding=1)
        floor = F.interpolate(darkest, scale_factor=4.0, mode="trilinear")
        detail = torch.log1p((ct - floor).clamp(min=0) / (60 * _HU)) - 1
        return torch.cat([2 * detail * lungs, 3 * (ct - 0.3) * lungs, right - left], dim=1)

    def logits(self, image: torch.Tensor) -> torch.Tensor:
        ct, right, left = image[:, :1], image[:, 1:2], image[:, 2:]
        logits = self.unet(self._inputs(ct, right, left)).float()
        parts = [
            (1 - (right + left).clamp(max=1) + 1e-4).log(),
            logits[:, :3].log_softmax(1) + (right + 1e-4).log(),
            logits[:, 3:].log_softmax(1) + (left + 1e-4).log(),
        ]
        del logits
        return torch.cat(parts, dim=1)
