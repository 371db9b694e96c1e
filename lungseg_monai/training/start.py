"""The weights that training starts from."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from lungseg_monai.bundle.weights import RESNET_BLOCK, UNKNOWN_ROOT, lacking_weights, read_tensors
from lungseg_monai.core.errors import InputError, exits_in_one_line


@exits_in_one_line()
def start_from(network: nn.Module, weights: str | None) -> nn.Module:
    """Fills a network with ``weights``, which is one of:

    - nothing, for random weights;
    - a ``.pt`` file of the same network, which may have had another number of classes, one input channel, or
      another number of blocks in its encoder's stages;
    - an ImageNet model for ``network.encoder``: its name on huggingface.co, or a folder with its ``model.safetensors``.
    """
    if str(weights).startswith(UNKNOWN_ROOT):
        return lacking_weights(network)
    same_classes = False
    if str(weights).endswith(".pt"):
        same_classes = _fill_network(network, str(weights))
    elif weights:
        fill_encoder(network.get_submodule("encoder"), weights)
    vars(network)["knows_classes"] = same_classes
    return network


@exits_in_one_line()
def start_few_shot(network: nn.Module, weights: str | None) -> nn.Module:
    """Like ``start_from``, but an ImageNet model fills every encoder, and a ``.pt`` may be the backbone's alone."""
    if not weights or str(weights).startswith(UNKNOWN_ROOT):
        start_from(network, weights)
    elif not str(weights).endswith(".pt"):
        for name, module in network.named_modules():
            if name.endswith(".encoder"):
                fill_encoder(module, weights, shared=False)
    elif hasattr(network, "backbone") and "encoder.conv1.weight" in read_tensors(weights):
        start_from(network.get_submodule("backbone"), weights)
    else:
        start_from(network, weights)
    return network


def knows_classes(network: nn.Module) -> bool:
    """False if ``start_from`` left the network's last layer untrained."""
    return getattr(network, "knows_classes", True)


def _fill_network(network: nn.Module, path: str) -> bool:
    """Returns whether the last layer fitted too."""
    given, own = read_tensors(path), network.state_dict()
    unfit = InputError(f"{path}: does not fit this network; set `initial_weights` to null to start from nothing.")
    shared = given.keys() & own.keys()
    if not all(map(RESNET_BLOCK.match, given.keys() ^ own.keys())):
        raise unfit
    if sum(given[name].shape != own[name].shape for name in shared) > 3:
        raise unfit
    same_classes = True
    for name, values in own.items():
        if (old := given.get(name)) is None:
            if name.endswith("bn2.weight"):  # a further block starts by adding nothing
                values.zero_()
        elif old.shape == values.shape:
            values.copy_(old)
        elif old.shape[1:] == values.shape[1:]:  # every new class starts as the mean of the old ones
            values[0], values[1:] = old[0], old[1:].mean(dim=0)
            same_classes = False
        elif old.shape == values[:, :1].shape:  # the new input channels share what the one had learnt
            values.copy_(old / values.shape[1])
        else:
            raise unfit
    return same_classes


def fill_encoder(encoder: nn.Module, name: str, *, shared: bool = True) -> None:
    """Loads ImageNet weights. A narrower encoder takes the first filters.

    Neighbouring slabs have the colours' sum ``shared`` among them. A slice and its mask each get all of it.
    """
    given = _imagenet_weights(name)
    own = encoder.state_dict()
    first = next(iter(own))
    if first in given:
        given[first] = given[first].float().sum(dim=1, keepdim=True) / (own[first].shape[1] if shared else 1)
    for key, values in own.items():
        if key not in given or (key != first and any(map(int.__lt__, given[key].shape, values.shape, strict=False))):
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
