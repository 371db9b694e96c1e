"""MONAI's sliding-window inferers, made quick."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from monai.inferers import SliceInferer, SlidingWindowInferer
from torch import nn

from lungseg_monai.inference.precision import autocast
from lungseg_monai.networks.fold import fold_norms

logger = logging.getLogger(__name__)
_WORTH_FOLDING = 16  # slabs


class SlabInferer(SliceInferer):
    """Runs a 2D network on each slab of (batch, channels, slabs, rows, columns), and returns logits on the CPU.

    The batch is halved for as long as the GPU runs out of memory.

    Args:
        amp: bfloat16 where the device is fast at it.
        mirror: a lone slab, which has no neighbours to steady it, is also run mirrored, and the two are averaged.
    """

    def __init__(self, roi_size: Sequence[int], sw_batch_size: int = 4, amp: bool = True, mirror: bool = False) -> None:
        super().__init__(spatial_dim=0, roi_size=roi_size, sw_batch_size=sw_batch_size, overlap=0, device="cpu")
        self.amp, self.mirror = amp, mirror

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(network, nn.Module):
            if inputs.shape[2] >= _WORTH_FOLDING and not any(module.training for module in network.modules()):
                network = fold_norms(deepcopy(network))  # the caller may load other weights into its own
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

        def forward(slabs: torch.Tensor) -> torch.Tensor:
            with autocast(slabs.device, enabled=self.amp):
                return network(slabs.contiguous(memory_format=torch.channels_last)).float()

        def both_ways(slabs: torch.Tensor) -> torch.Tensor:
            return (forward(slabs) + forward(slabs.flip(-1)).flip(-1)) / 2

        while True:
            try:
                return super().__call__(inputs, both_ways if self.mirror and inputs.shape[2] == 1 else forward)
            except torch.OutOfMemoryError:
                if self.sw_batch_size == 1:
                    raise
                self.sw_batch_size //= 2
                logger.info("Out of GPU memory; going on with batches of %d", self.sw_batch_size)


class VolumeInferer(SlidingWindowInferer):
    """Runs a 3D network on windows of at most ``roi_size``, and returns logits on the CPU.

    A smaller volume is not padded to that size, so that a chest takes one window and a long scan several.

    Args:
        amp: bfloat16 where the device is fast at it.
    """

    def __init__(self, roi_size: Sequence[int], overlap: float = 0.5, amp: bool = True) -> None:
        super().__init__(roi_size, overlap=overlap, mode="gaussian", sigma_scale=0.25, device="cpu")
        self.largest, self.amp = roi_size, amp

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        self.roi_size = [min(sizes) for sizes in zip(self.largest, inputs.shape[2:], strict=True)]

        def forward(window: torch.Tensor) -> torch.Tensor:
            with autocast(window.device, enabled=self.amp):
                return network(window).float()

        return super().__call__(inputs, forward)
