"""FSS-2019-nCov's blocks and both networks."""

import pytest
import torch
from safetensors.torch import save_file

from lungseg_monai.core.errors import InputError
from lungseg_monai.networks.blocks.matching import Alignment, coverage, masked_mean, project
from lungseg_monai.networks.blocks.mpp import MPP
from lungseg_monai.networks.blocks.rr import Interaction, SegSE, steer
from lungseg_monai.networks.blocks.sac import SAC
from lungseg_monai.networks.blocks.ss_conv import SSConv
from lungseg_monai.networks.compact_fss import CompactFSSNet
from lungseg_monai.networks.fss_net import FSSNet
from lungseg_monai.networks.res2net import Res2NetEncoder
from lungseg_monai.networks.resnet_unet import ResNetUNet
from lungseg_monai.training.start import start_few_shot

BACKBONE = {"widths": [8, 8, 8], "blocks": [1, 1, 1], "decoder": [8, 8, 8]}
NARROW = {"widths": [8, 8, 8, 8], "blocks": [1, 2, 1, 1], "decoder": [8, 8, 8, 8]}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["compact", "res2net", "resnet"])
def network(request):
    if request.param == "compact":
        return CompactFSSNet(**BACKBONE, channels=16).eval()
    return FSSNet(request.param, **NARROW, skips=["conditioner"]).eval()


def seen_by_the_centre(layer):
    image = torch.rand(1, 4, 41, 41, requires_grad=True)
    layer(image)[..., 20, 20].sum().backward()
    return image.grad[0].abs().sum(dim=0) > 0


def test_ss_conv_starts_as_atrous_and_can_fill_its_gaps():
    smooth, image = SSConv(4, 2, dilation=3), torch.rand(1, 4, 9, 9)
    torch.testing.assert_close(smooth(image), smooth.conv(image))
    assert smooth.kernel.shape[2:] == (5, 5) and seen_by_the_centre(smooth).sum() == 9
    smooth.kernel.data.fill_(1)
    assert seen_by_the_centre(smooth).sum() == 11 * 11


@pytest.mark.parametrize("smooth", [True, False])
@pytest.mark.parametrize(("dilation", "size"), [(1, (4, 5)), (2, (1, 1)), (2, (9, 6)), (3, (2, 11))])
def test_a_narrowing_ss_conv_has_the_same_output_and_gradients_in_training(dilation, size, smooth):
    block, image = SSConv(16, 2, dilation, smooth).double(), torch.randn(2, 16, *size).double().requires_grad_()
    for weight in block.parameters():
        weight.data.normal_()
    outputs = [block.train(training)(image) for training in (True, False)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(at.sin().sum(), [image, *block.parameters()]) for at in outputs))


def test_sac_tracks_see_3_7_9_and_19_pixels_and_follow_the_input():
    block, image = SAC(4, 8, smooth=False), torch.rand(1, 4, 5, 6)
    rows = [seen_by_the_centre(track[:-1]).any(dim=1).nonzero() for track in block.tracks]
    assert [int(seen.max() - seen.min() + 1) for seen in rows] == [3, 7, 9, 19]
    assert block(image).shape == (1, 36, 5, 6) and torch.equal(block(image)[:, :4], image)


@pytest.mark.parametrize("size", [(1, 1), (3, 7), (17, 9)])
def test_mpp_takes_any_size_and_sees_the_far_corner(size):
    image = torch.rand(1, 4, *size, requires_grad=True)
    output = MPP(4, 6, 2)(image)
    output[..., 0, 0].sum().backward()
    assert output.shape == (1, 6, *size) and image.grad[..., -1, -1].all()


def test_segse_gates_each_pixel_and_channel():
    image = torch.rand(2, 16, 6, 6) + 1
    gate = SegSE(16)(image) / image
    assert 0 < gate.min() < gate.max() < 1 and gate.std(dim=1).all() and gate.std(dim=(2, 3)).all()


@pytest.mark.parametrize(("kind", "gated"), [("segse", True), ("recombination", False), ("rr", True)])
def test_only_recombination_adds(kind, gated):
    block, nothing = Interaction(8, kind), torch.zeros(2, 8, 4, 4)
    assert steer(nothing, block(torch.rand(2, 8, 4, 4)), block.gated).any() != gated


def test_pooling_carries_a_mask_over_to_like_pixels():
    parts = torch.eye(3)[torch.randint(3, (2, 40, 40))].permute(0, 3, 1, 2)
    support, query = parts[:1], parts[1:]
    torch.testing.assert_close(project(query, coverage(support, support[:, 1:])), query[:, 1:], atol=0.01, rtol=0)
    torch.testing.assert_close(masked_mean(support, support[:, 1:])[0], torch.eye(3)[1:], atol=0.001, rtol=0)


def test_alignment_finds_what_has_moved():
    keys, values = torch.nn.functional.normalize(torch.randn(1, 128, 6, 8), dim=1), torch.rand(1, 2, 6, 8)
    anywhere = Alignment()(keys.roll(3, dims=3), keys, values)[:, ::2]
    torch.testing.assert_close(anywhere, values.roll(3, dims=3), atol=0.01, rtol=0)


@pytest.mark.parametrize("size", [(64, 64), (37, 50)])
def test_classes_and_samples_do_not_affect_one_another(network, size):
    packed = torch.rand(2, 5, *size)
    packed[:, 3] = 0
    logits = network(packed)
    assert logits.shape == (2, 4, *size) and not logits[:, 0].any() and (logits[:, 2] < -10).all()
    torch.testing.assert_close(network(packed[1:, [0, 1, 4]])[:, 1], logits[1:, 3], atol=1e-4, rtol=1e-4)


def test_every_input_and_every_trained_weight_matters(network):
    packed = torch.rand(2, 3, 64, 64, requires_grad=True)
    network.train()(packed)[:, 1].square().sum().backward()
    assert packed.grad.abs().sum(dim=(0, 2, 3)).all()
    assert all(weight.grad is not None for weight in network.parameters() if weight.requires_grad)


def test_the_papers_network_can_be_scripted():
    network, packed = FSSNet(**NARROW, places=["encoder"]).eval(), torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(torch.jit.script(network)(packed), network(packed))


@pytest.mark.parametrize("setting", [{"places": ["middle"]}, {"places": []}, {"skips": "both"}, {"encoder": "vgg"}])
def test_a_wrong_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        FSSNet(**NARROW | setting)


def test_a_frozen_backbone_keeps_its_weights_and_statistics(tmp_path):
    backbone = ResNetUNet(**BACKBONE).state_dict()
    torch.save(backbone, tmp_path / "model.pt")
    network = start_few_shot(CompactFSSNet(**BACKBONE), str(tmp_path / "model.pt")).train()
    network(torch.rand(2, 3, 32, 32)).sum().backward()
    torch.optim.AdamW(network.parameters()).step()
    torch.testing.assert_close(network.backbone.state_dict(), backbone, atol=0, rtol=0)


def test_res2net_50_has_the_published_size():
    """25.70 million, with three colours and ImageNet's classifier."""
    with torch.device("meta"):
        encoder = Res2NetEncoder(3)
        assert encoder(torch.rand(2, 3, 64, 64)).shape == (2, 2048, 2, 2)
    assert round(sum(weight.numel() for weight in encoder.parameters()) + 2049 * 1000, -4) == 25_700_000
    assert encoder.state_dict()["layer2.0.convs.2.weight"].shape == (52, 52, 3, 3)


def test_pretrained_weights_from_a_folder_fill_both_encoders(tmp_path):
    given = Res2NetEncoder(3, NARROW["widths"], NARROW["blocks"]).state_dict()
    save_file(given, tmp_path / "model.safetensors")
    network = start_few_shot(FSSNet(**NARROW), str(tmp_path))
    for path in (network.conditioner, network.segmenter):
        assert torch.equal(path.encoder.layer2[1].convs[2].weight, given["layer2.1.convs.2.weight"])
        assert torch.equal(path.encoder.conv1.weight[:, 0], given["conv1.weight"].sum(dim=1))
    with pytest.raises(InputError, match="same design"):
        start_few_shot(FSSNet("resnet", **NARROW), str(tmp_path))
