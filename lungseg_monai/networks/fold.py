"""Batch norm, folded into the convolution before it."""

from collections.abc import Iterator
from itertools import pairwise

from monai.networks.nets.resnet import ResNetBlock
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from lungseg_monai.networks.resnet_unet import ResNetEncoder

# Modules that are known to call their layers in the order in which they hold them.
_IN_ORDER = (nn.Sequential.forward, ResNetBlock.forward, ResNetEncoder.forward)


def _layers(module: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Module]]:
    """Each layer with its parent and name, looking through nested sequences."""
    for name, child in module.named_children():
        if type(child).forward is nn.Sequential.forward:
            yield from _layers(child)
        else:
            yield module, name, child


def fold_norms(network: nn.Module) -> nn.Module:
    """Changes the network in place. It gives the same output in less time, and is no longer fit to train."""
    for module in list(network.eval().modules()):
        if type(module).forward in _IN_ORDER:
            for (parent, name, first), (owner, norm, second) in pairwise(list(_layers(module))):
                if type(first) is nn.Conv2d and type(second) is nn.BatchNorm2d and second.track_running_stats:
                    setattr(parent, name, fuse_conv_bn_eval(first, second))
                    setattr(owner, norm, nn.Identity())
    return network
