"""The network of the `pose` bundle."""

from collections.abc import Sequence

import torch
from monai.networks.blocks import Convolution
from torch import nn
from torch.nn import functional as F

from lungseg_monai.core.poses import DIRECTIONS, POSES
from lungseg_monai.core.scan import LUNG_WINDOW


def _conv(in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> Convolution:
    padding = (kernel - 1) // 2
    return Convolution(
        3, in_channels, out_channels, stride, kernel, act="relu", norm="batch", bias=False, padding=padding
    )


class PoseNet(nn.Module):
    """Finds the lungs in a cube of CT in the lung window, and says of each part of them how the body lies.

    Its output has a quarter of the input's size, and holds log-probabilities: of the background, then of lung in each
    of ``POSES``. A pose's score is the sum of three, one for the direction of each axis, so all poses share what is
    learnt from one.

    Args:
        widths: the channels at a half, a quarter, an eighth and a sixteenth of the input's size.
    """

    def __init__(self, widths: Sequence[int] = (24, 40, 64, 80)) -> None:
        super().__init__()
        half, quarter, eighth, deep = widths
        self.fine = nn.Sequential(_conv(2, half, 4, 2), _conv(half, quarter, 3, 2), _conv(quarter, quarter))
        self.coarse = nn.Sequential(_conv(quarter, eighth, 3, 2), _conv(eighth, eighth))
        self.deep = nn.Sequential(_conv(eighth, deep, 3, 2), _conv(deep, deep))
        self.wide = _conv(eighth + 2 * deep, eighth, 1)
        self.head = nn.Sequential(_conv(quarter + eighth, eighth, 1), nn.Conv3d(eighth, 1 + 3 * len(DIRECTIONS), 1))
        parts = [[pose[axis] == letter for axis in range(3) for letter in DIRECTIONS] for pose in POSES]
        self.parts: torch.Tensor
        self.register_buffer("parts", torch.tensor(parts, dtype=torch.float32), persistent=False)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        hu = (LUNG_WINDOW[0] + image * (LUNG_WINDOW[1] - LUNG_WINDOW[0])).clamp(min=-1000)
        windows = torch.cat([hu / 500 + 1, torch.tanh(hu / 200)], dim=1)
        fine = self.fine(windows.contiguous(memory_format=torch.channels_last_3d))
        coarse = self.coarse(fine)
        deep = F.interpolate(self.deep(coarse), size=coarse.shape[2:])
        wide = self.wide(torch.cat([coarse, deep, deep.mean((2, 3, 4), keepdim=True).expand_as(deep)], dim=1))
        scores = self.head(torch.cat([fine, F.interpolate(wide, size=fine.shape[2:])], dim=1)).float()
        with torch.autocast(image.device.type, enabled=False):
            lung, poses = scores[:, :1], torch.einsum("pc,bc...->bp...", self.parts, scores[:, 1:])
            return torch.cat([F.logsigmoid(-lung), F.logsigmoid(lung) + poses.log_softmax(dim=1)], dim=1)


def pose_votes(output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """From a ``PoseNet``'s output, the lungs' share of each voxel, and the mean over them of each pose's log-chance."""
    lungs = 1 - output[:, 0].exp()
    weights = lungs[:, None] ** 2 + 1e-9
    return lungs, (output[:, 1:].log_softmax(dim=1) * weights).sum((2, 3, 4)) / weights.sum((2, 3, 4))
