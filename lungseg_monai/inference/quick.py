"""The quickest form of a network, kept for as long as its weights stay the same."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lungseg_monai.inference.int8.calibration import Calibration, fingerprint
from lungseg_monai.inference.int8.layers import Unsupported
from lungseg_monai.inference.int8.runtime import Int8Trunk, with_trunk
from lungseg_monai.inference.precision import autocast
from lungseg_monai.networks.fold import fold_norms

logger = logging.getLogger(__name__)
Forward = Callable[[torch.Tensor], torch.Tensor]
_making = threading.Lock()


def is_evaluating(network: Any) -> bool:
    return isinstance(network, nn.Module) and not any(module.training for module in network.modules())


class QuickForms:
    """The weights are checked at every call, because training and MONAI Label load others into the same network.

    Args:
        calibration: the file that ``lungseg quantize`` writes. It need not exist.
    """

    def __init__(self, calibration: str | None) -> None:
        self.calibration = Calibration.load(Path(calibration)) if calibration else None
        self._forms: dict[str, tuple[Any, nn.Module | None]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_forms": {}}

    def int8(self, network: Any, device: torch.device) -> nn.Module | None:
        """None unless the network is on the CPU, and has the very weights that were calibrated."""
        if device.type != "cpu" or not is_evaluating(network) or torch.is_grad_enabled():
            return None
        if (calibration := self.calibration) is None:
            return None

        def make(weights: int) -> nn.Module | None:
            if weights == calibration.weights:
                with suppress(Unsupported):
                    return with_trunk(network, Int8Trunk(network, calibration))
            logger.info("The model has changed since `lungseg quantize`, so it runs without int8")
            return None

        return self._kept("int8", network, device, make)

    def folded(self, network: Any, device: torch.device) -> Any:
        """A copy without batch norm, if the network is not being trained."""
        if not is_evaluating(network) or torch.is_grad_enabled():
            return network
        return self._kept("folded", network, device, lambda _: fold_norms(deepcopy(network)))

    def _kept(self, name: str, network: nn.Module, device: torch.device, make: Callable) -> nn.Module | None:
        key = network, device, fingerprint(network)
        with _making:
            if name not in self._forms or self._forms[name][0] != key:
                self._forms[name] = key, make(key[2])
            return self._forms[name][1]


def in_torch(network: Any, device: torch.device, *, amp: bool) -> Forward:
    """Gives float32 logits, from bfloat16 if ``amp`` allows it and the device is fast at it."""

    def forward(images: torch.Tensor) -> torch.Tensor:
        with autocast(device, enabled=amp):
            return network(images).float()

    return forward
