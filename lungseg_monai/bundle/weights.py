"""Weights files, read as tensors only."""

import math
import re
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from lungseg_monai.core.errors import InputError, exits_in_one_line

UNKNOWN_ROOT = "<bundle_root>"
"""Stands for a bundle's folder where nothing has said which it is."""
RESNET_BLOCK = re.compile(r"encoder\.layer(\d)\.(\d+)\.")
"""The start of a weight's name in a ResNet encoder, with the numbers of its stage and its block."""


def read_tensors(path: str | Path) -> dict[str, Any]:
    """What ``torch.save`` wrote, on the CPU. No code in the file is run."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not check the archive's checksums
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except FileNotFoundError:
        raise InputError(f"{path}: no such weights file; train the bundle, or copy it again.") from None
    except Exception as error:
        raise InputError(f"{path}: is damaged, or holds more than weights; copy or export it again.") from error


class without_random_weights(TorchFunctionMode):
    """In this thread, new layers skip their random start. It takes longer than reading the weights that replace it."""

    _DRAWS = frozenset({"kaiming_uniform_", "uniform_", "normal_"})

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(function, "__name__", "") in self._DRAWS:
            values = args[0] if args else kwargs["tensor"]
            if isinstance(values, nn.Parameter):
                return values
        return function(*args, **kwargs or {})


def unknown_root() -> InputError:
    return InputError("bundle_root: is not known, so the bundle's own files cannot be read; set it to its folder.")


def lacking_weights(network: nn.Module) -> nn.Module:
    """The network, which can be looked at and built upon, but refuses to run until it is given a state dict."""
    for module in network.modules():
        vars(module)["lacks_weights"] = True
        module.register_forward_pre_hook(_refuse)
        module.register_load_state_dict_post_hook(_allow)
    return network


def _refuse(module: nn.Module, _: Any) -> None:
    if module.lacks_weights:
        raise unknown_root()


def _allow(module: nn.Module, _: Any) -> None:
    vars(module)["lacks_weights"] = False


def _is_finite(values: torch.Tensor) -> bool:
    """A sum is much the quicker test, but may overflow."""
    return math.isfinite(values.sum(dtype=torch.float32)) or bool(values.isfinite().all())


@exits_in_one_line()
def load_weights(network: nn.Module, path: str | Path) -> nn.Module:
    """Fills the network from a file that fits it exactly."""
    if str(path).startswith(UNKNOWN_ROOT):
        return lacking_weights(network)
    weights = read_tensors(path)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"{path}: does not fit the bundle's network; use the config that it was trained with."
        ) from error
    if not all(_is_finite(values) for values in weights.values()):
        raise InputError(f"{path}: holds values that are not finite; train or export it again.")
    return network
