import numpy as np
import pytest
import torch

from lungseg_monai.networks.blocks.aff import AFF
from lungseg_monai.networks.blocks.fefp import FEFP
from lungseg_monai.networks.blocks.ldc import LDC
from lungseg_monai.networks.blocks.pyconv import PyConv
from lungseg_monai.networks.dbfnet import DBFNet
from lungseg_monai.transforms.enhanced_copy import AddEnhancedCopy

SMALL = {"channels": (4, 8, 16)}
UNET = {"branches": 1, "ldc": False, "pyramid": "none", "aspp": False}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_ldc_is_the_papers_equation():
    block, x = LDC(4, 8).eval(), torch.rand(2, 4, 12, 16)
    y = block.down(block.before.wide(x) + block.before.point(x))
    assert y.shape == (2, 8, 6, 8)
    assert torch.allclose(block(x), 2 * y + block.after.wide(y) + block.after.point(y), atol=1e-6)


def test_pyconv_has_the_published_levels():
    shapes = [tuple(level.weight.shape) for level in PyConv(64, 64)[0].levels]
    assert shapes == [(16, 64, 3, 3), (16, 16, 5, 5), (16, 8, 7, 7), (16, 4, 9, 9)]


@pytest.mark.parametrize(("half", "kernels"), [(slice(0, 4), [3, 5, 7, 9]), (slice(4, 8), [9, 7, 5, 3])])
def test_fefp_pairs_large_kernels_with_small(half, kernels):
    block = FEFP(8, 4).eval()
    for weight in [*block.rising.parameters(), *block.falling.parameters()]:
        torch.nn.init.ones_(weight)
    point = torch.zeros(1, 8, 11, 11)
    point[:, half, 5, 5] = 1
    assert (block(point)[0, :, 5] > 0).sum(dim=1).tolist() == kernels


def test_aff_gives_a_weighted_mean_even_for_one_training_sample():
    x = torch.rand(1, 8, 5, 5)
    weight = AFF(8)(x + 1, x) - x
    assert 0 < weight.min() < weight.max() < 1


@pytest.mark.parametrize("settings", [{}, {"stem_stride": 2}, {"pyramid": "pyconv"}, {"ldc": False}, UNET])
def test_every_weight_learns_from_one_sample_of_any_size(settings):
    network = DBFNet(1, 2, **SMALL, **settings)
    logits = network(torch.rand(1, 1, 37, 50))
    assert logits.shape == (1, 2, 37, 50)
    logits.square().mean().backward()
    assert [name for name, weight in network.named_parameters() if "weight" in name and not weight.grad.any()] == []


def test_inference_is_training_with_the_fixed_remap():
    network, x = DBFNet(**SMALL).eval(), torch.rand(2, 1, 16, 16)
    assert torch.equal(network(x), network(AddEnhancedCopy(fixed_prob=1)(x)))
    assert not torch.equal(network(x), network(torch.cat([x, x], dim=1)))


@pytest.mark.parametrize("settings", [{"enhance": False}, {"branches": 1}])
def test_ablations_ignore_the_copy(settings):
    network, x = DBFNet(**SMALL, **settings).eval(), torch.rand(1, 2, 16, 16)
    assert torch.equal(network(x), network(x[:, :1]))


def test_dropout_makes_training_passes_differ():
    network, x = DBFNet(**SMALL, dropout=0.5), torch.rand(1, 1, 16, 16)
    assert not torch.equal(network(x), network(x))


@pytest.mark.parametrize("settings", [{"stem_stride": 2}, UNET])
def test_torchscript_gives_the_same(settings):
    network = DBFNet(**SMALL, **settings).eval()
    scripted = torch.jit.script(network)
    for x in (torch.rand(1, 1, 24, 32), torch.rand(2, 2, 16, 16)):
        assert torch.allclose(scripted(x), network(x), atol=1e-6)


def test_onnx_gives_the_same():
    reference = pytest.importorskip("onnx.reference")
    network, x = DBFNet(channels=(4, 8), stem_stride=2).eval(), torch.rand(1, 1, 8, 8)
    model = torch.onnx.export(network, (x,), input_names=["image"], verbose=False).model_proto
    (result,) = reference.ReferenceEvaluator(model).run(None, {"image": x.numpy()})
    np.testing.assert_allclose(result, network(x).detach(), atol=1e-5)


@pytest.mark.parametrize("settings", [{"channels": (4, 6)}, {"branches": 3}, {"pyramid": "FEFP"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        DBFNet(**settings)
