"""The weights that training starts from."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from lungseg_monai.bundle.weights import read_tensors
from lungseg_monai.core.errors import InputError


def start_from(network: nn.Module, weights: str | None) -> nn.Module:
    """Fills a network with ``weights``, which is one of:

    - nothing, for random weights;
    - a ``.pt`` file of the same network, whose last layer may have another number of classes;
    - an ImageNet model for ``network.encoder``: its name on huggingface.co, or a folder with its ``model.safetensors``.
    """
    same_classes = False
    if str(weights).endswith(".pt"):
        same_classes = _fill_network(network, str(weights))
    elif weights:
        fill_encoder(network.get_submodule("encoder"), weights)
    vars(network)["knows_classes"] = same_classes
    return network


def knows_classes(network: nn.Module) -> bool:
    """False if ``start_from`` left the network's last layer untrained."""
    return getattr(network, "knows_classes", True)


def _fill_network(network: nn.Module, path: str) -> bool:
    """Returns whether the last layer fitted too."""
    given, own = read_tensors(path), network.state_dict()
    if given.keys() != own.keys() or sum(given[name].shape != own[name].shape for name in own) > 2:
        raise InputError(f"{path}: does not fit this network; set `initial_weights` to null to start from nothing.")
    for name, values in own.items():
        if given[name].shape == values.shape:
            values.copy_(given[name])
        elif given[name].shape[1:] == values.shape[1:]:  # every new class starts as the mean of the old ones
            values[0], values[1:] = given[name][0], given[name][1:].mean(dim=0)
    return all(given[name].shape == own[name].shape for name in own)


def fill_encoder(encoder: nn.Module, name: str) -> None:
    """Loads ImageNet weights. The colour channels are summed; a narrower encoder takes the first filters."""
    given = _imagenet_weights(name)
    given["conv1.weight"] = given["conv1.weight"].sum(dim=1, keepdim=True)
    own = encoder.state_dict()
    for key, values in own.items():
        if key not in given or (key != "conv1.weight" and any(map(int.__lt__, given[key].shape, values.shape))):
            raise InputError(f"{name}: has no weights that fit the encoder's {key}; name a model of the same design.")
        values.copy_(given[key][tuple(map(slice, values.shape))])


def _imagenet_weights(name: str) -> dict[str, torch.Tensor]:
    if Path(name).is_dir():
        return load_file(Path(name) / "model.safetensors")
    from huggingface_hub import hf_hub_download

    try:
        return load_file(hf_hub_download(name, "model.safetensors"))
    except Exception as error:
        raise InputError(
            f"{name}: could not be fetched from huggingface.co; give a folder with its model.safetensors."
        ) from error
