"""The weights that a few-shot network starts from."""

from torch import nn

from lungseg_monai.bundle.weights import read_tensors
from lungseg_monai.training.start import fill_encoder, start_from


def start_few_shot(network: nn.Module, weights: str | None) -> nn.Module:
    """Like ``start_from``, but an ImageNet model fills every encoder, and a ``.pt`` may be the backbone's alone."""
    if weights and not str(weights).endswith(".pt"):
        for name, module in network.named_modules():
            if name.endswith(".encoder"):
                fill_encoder(module, weights)
    elif weights and hasattr(network, "backbone") and "encoder.conv1.weight" in read_tensors(weights):
        start_from(network.get_submodule("backbone"), weights)
    else:
        start_from(network, weights)
    return network
