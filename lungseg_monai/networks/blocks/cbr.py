"""Convolution, batch norm, ReLU."""

from monai.networks.blocks import Convolution


class CBR(Convolution):
    """A 2D convolution that keeps the size, then batch norm and ReLU."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3) -> None:
        act = ("relu", {"inplace": True})
        super().__init__(2, in_channels, out_channels, kernel_size=kernel_size, act=act, norm="batch", bias=False)
