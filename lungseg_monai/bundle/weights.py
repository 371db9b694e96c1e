"""Weights files, read as tensors only."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from lungseg_monai.core.errors import InputError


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


def load_weights(network: nn.Module, path: str | Path) -> nn.Module:
    """Fills the network from a file that fits it exactly."""
    weights = read_tensors(path)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(
            f"{path}: does not fit the bundle's network; use the config that it was trained with."
        ) from error
    if not all(values.isfinite().all() for values in weights.values()):
        raise InputError(f"{path}: holds values that are not finite; train or export it again.")
    return network
