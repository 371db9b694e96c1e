"""MONAI's sliding-window inferers, made quick."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from monai.inferers import SliceInferer, SlidingWindowInferer
from monai.utils import convert_to_tensor
from torch import nn

from lungseg_monai.inference.quick import Forward, QuickForms, in_torch, is_evaluating
from lungseg_monai.transforms.threads import for_each

logger = logging.getLogger(__name__)


class QuickInferer:
    """What the inferers share: ``amp`` allows a lower precision, and ``forms`` keeps the network's quicker forms."""

    amp: bool
    forms: QuickForms

    def int8(self, network: Any, device: torch.device) -> nn.Module | None:
        """The network in int8, if a whole scan would run in that here."""
        return self.forms.int8(network, device) if self.amp else None


class SlabInferer(QuickInferer, SliceInferer):
    """Runs a 2D network on each slab of (batch, channels, slabs, rows, columns), and returns logits on the CPU.

    The batch is halved for as long as the GPU runs out of memory.

    Args:
        amp: int8 on a CPU if the weights were calibrated, or else bfloat16 where the device is fast at it.
        mirror: a lone slab, which has no neighbours to steady it, is also run mirrored, and the two are averaged.
        calibration: the file that ``lungseg quantize`` writes.

    Attributes:
        least_slabs: fewer do not repay the making of a quicker form of the network.
    """

    least_slabs = 8

    def __init__(
        self,
        roi_size: Sequence[int],
        sw_batch_size: int = 4,
        amp: bool = True,
        mirror: bool = False,
        calibration: str | None = None,
    ) -> None:
        super().__init__(spatial_dim=0, roi_size=roi_size, sw_batch_size=sw_batch_size, overlap=0, device="cpu")
        self.amp, self.mirror, self.forms = amp, mirror, QuickForms(calibration)

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        device, slabs = inputs.device, inputs.shape[2]
        is_worth = slabs >= self.least_slabs
        int8 = self.int8(network, device) if is_worth else None
        one_way = int8 or self._in_torch(self.forms.folded(network, device) if is_worth else network, device)

        def both_ways(images: torch.Tensor) -> torch.Tensor:
            return (one_way(images) + one_way(images.flip(-1)).flip(-1)) / 2

        forward = both_ways if self.mirror and slabs == 1 else one_way
        is_whole = inputs.shape[3:] == tuple(self.orig_roi_size) and len(inputs) == 1
        if device.type == "cpu" and is_whole and is_worth and is_evaluating(network) and not torch.is_grad_enabled():
            return _side_by_side(
                convert_to_tensor(inputs)[0].transpose(0, 1), forward, 1 if int8 else self.sw_batch_size
            )
        while True:
            try:
                return super().__call__(inputs, forward)
            except torch.OutOfMemoryError:
                if self.sw_batch_size == 1:
                    raise
                self.sw_batch_size //= 2
                logger.info("Out of GPU memory; going on with batches of %d", self.sw_batch_size)

    def _in_torch(self, network: Any, device: torch.device) -> Forward:
        if isinstance(network, nn.Module):
            network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        forward = in_torch(network, device, amp=self.amp)
        return lambda images: forward(images.contiguous(memory_format=torch.channels_last))


def _side_by_side(slabs: torch.Tensor, forward: Forward, batch: int) -> torch.Tensor:
    """From (slabs, channels, rows, columns) to (1, classes, slabs, rows, columns), with a batch on each core."""
    made: dict[str, torch.Tensor] = {}

    def run(start: int) -> None:
        logits = forward(slabs[start : start + batch]).transpose(0, 1)
        if not made:  # NumPy asks the system for large pages, which are much quicker to fill.
            empty = np.empty((len(logits), len(slabs), *logits.shape[2:]), np.float32)
            made.setdefault("logits", torch.from_numpy(empty))
        made["logits"][:, start : start + batch] = logits

    for_each(run, range(0, len(slabs), batch))
    return made["logits"][None]


class VolumeInferer(QuickInferer, SlidingWindowInferer):
    """Runs a 3D network on windows of at most ``roi_size``, and returns logits on the CPU.

    A smaller volume is not padded to that size, so that a chest takes one window and a long scan several.
    ``amp`` and ``calibration`` are as for :class:`SlabInferer`.
    """

    def __init__(
        self, roi_size: Sequence[int], overlap: float = 0.5, amp: bool = True, calibration: str | None = None
    ) -> None:
        super().__init__(roi_size, overlap=overlap, mode="gaussian", sigma_scale=0.25, device="cpu")
        self.largest, self.amp, self.forms = roi_size, amp, QuickForms(calibration)

    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        self.roi_size = [min(sizes) for sizes in zip(self.largest, inputs.shape[2:], strict=True)]
        forward = self.int8(network, inputs.device) or in_torch(network, inputs.device, amp=self.amp)
        if self.roi_size == list(inputs.shape[2:]):
            return forward(convert_to_tensor(inputs)).cpu()
        return super().__call__(inputs, forward)
