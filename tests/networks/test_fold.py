import pytest
import torch
from torch import nn

from lungseg_monai.networks.compact_fss import CompactFSSNet
from lungseg_monai.networks.dbfnet import DBFNet
from lungseg_monai.networks.fold import fold_norms
from lungseg_monai.networks.fss_net import FSSNet
from lungseg_monai.networks.resnet_unet import ResNetUNet

SMALL = {"widths": (16, 16, 16, 16), "blocks": (1, 1, 1, 1), "decoder": (8, 8, 8, 8)}


def norms(network):
    return [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]


@pytest.mark.parametrize(
    ("build", "channels"),
    [(ResNetUNet, 1), (lambda: DBFNet(channels=(8, 16, 32)), 1), (CompactFSSNet, 3), (lambda: FSSNet(**SMALL), 3)],
)
@torch.no_grad()
def test_folding_keeps_the_output(build, channels):
    torch.manual_seed(0)
    network, image = build().eval(), torch.rand(2, channels, 64, 96)
    for norm in norms(network):
        for values in (norm.running_var, norm.weight):
            values.uniform_(0.7, 1.3)
        for values in (norm.running_mean, norm.bias):
            values.normal_(0, 0.2)
    before, count = network(image), len(norms(network))
    torch.testing.assert_close(fold_norms(network)(image), before, atol=1e-3, rtol=1e-3)
    assert len(norms(network)) < count


def test_a_module_with_an_order_of_its_own_is_left_alone():
    class NormFirst(nn.Sequential):
        def forward(self, x):
            return self[0](self[1](x))

    assert len(norms(fold_norms(nn.Sequential(NormFirst(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2)))))) == 1
