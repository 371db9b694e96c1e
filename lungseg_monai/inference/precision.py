"""Which device to use, and at what precision."""

import logging
from functools import cache

import torch

logger = logging.getLogger(__name__)


def default_device() -> torch.device:
    """A GPU if there is one that works, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() and _gpu_works() else "cpu")


@cache
def _gpu_works() -> bool:
    """torch calls a GPU available even if it has no kernels for it, as for one that is too old or too new."""
    try:
        image = torch.ones(1, 1, 3, 3, device="cuda")
        torch.nn.functional.conv2d(image, image).item()
    except RuntimeError as error:
        logger.warning("This PyTorch cannot use the GPU (%s), so the CPU is used.", str(error).partition("\n")[0])
        return False
    return True


def autocast(device: torch.device, *, enabled: bool = True) -> torch.autocast:
    """bfloat16 on devices that have instructions for it. Elsewhere it is emulated, and slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.autocast(device.type, dtype=torch.bfloat16, enabled=enabled and native)
