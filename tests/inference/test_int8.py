import json
import os
import shutil
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import lungseg_monai.inference.quantize as quantize
from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle
from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference import SlabInferer, VolumeInferer
from lungseg_monai.inference.int8 import runtime
from lungseg_monai.inference.int8.calibration import Calibration, fingerprint, measure
from lungseg_monai.inference.int8.layers import Unsupported
from lungseg_monai.inference.int8.runtime import Int8Trunk, trunk_layers
from lungseg_monai.networks import ResNetUNet, VolumeUNet
from lungseg_monai.scans.synthetic import synthetic_chest

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def flat_network(channels=1):
    network = ResNetUNet(channels, 3, widths=(16, 24, 32), blocks=(1, 1, 1), decoder=(24, 16, 12)).eval()
    for norm in (module for module in network.modules() if isinstance(module, nn.BatchNorm2d)):
        for values in (norm.weight, norm.bias, norm.running_mean):
            values.normal_(0, 0.7)
        norm.weight[0] = 0  # a dead channel, as weight decay leaves them
    return network


def calibrated(network, image):
    return Calibration(weights=fingerprint(network), ranges=measure(trunk_layers(network), image)[1])


def error(found, exact):
    return float((found - exact).norm() / (exact - exact.mean((0, 2, 3), keepdim=True)).norm())


@pytest.mark.parametrize("shape", [(2, 1, 64, 96), (1, 3, 48, 64), (1, 2, 48, 64), (1, 1, 53, 70)])
def test_a_flat_network_keeps_its_output(shape):
    network, image = flat_network(shape[1]), torch.rand(shape)
    exact = network.trunk(image)
    torch.testing.assert_close(measure(trunk_layers(network), image)[0], exact, rtol=1e-4, atol=1e-4)
    assert error(Int8Trunk(network, calibrated(network, image))(image), exact) < 0.08


def test_a_volume_keeps_its_output_at_every_size():
    network, image = VolumeUNet(1, 2, widths=(16, 24, 32), blocks=(0, 1, 1)).eval(), torch.randn(2, 8, 12, 8, 16)
    int8 = Int8Trunk(network, calibrated(network, image))
    for part in (image, image[:1, :, :4, :, 4:]):
        assert error(int8(part), network.trunk(part)) < 0.08


def test_logits_in_the_hundreds_keep_their_precision_near_zero():
    network, image = flat_network(), torch.rand(1, 1, 64, 96)
    network.head.bias.copy_(torch.tensor([150.0, -100, 0]))
    exact, found = network.trunk(image), Int8Trunk(network, calibrated(network, image))(image)
    assert (found - exact)[:, 2].abs().max() < 0.2
    assert (found - exact).abs().max() < 1


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_no_two_weights_can_overflow_sixteen_bits(channels):
    network = flat_network(channels)
    for weights in (values for values in network.parameters() if values.ndim == 4):
        weights.copy_(weights.sign() * (1 + 0.01 * torch.rand_like(weights)))  # all as large as the largest
    for kernel in Int8Trunk(network, calibrated(network, torch.rand(1, channels, 32, 32))).kernels.values():
        weights = kernel.weights.astype(int)
        pairs = 2 * weights if weights.shape[1] % 2 else weights[:, ::2] + weights[:, 1::2]
        assert 100 < abs(pairs).max() <= 2**15 // 255


@pytest.mark.parametrize("change", [nn.GELU(), nn.Conv2d(12, 12, 3, padding=2, dilation=2), nn.InstanceNorm2d(12)])
def test_a_layer_without_an_integer_form_is_noticed(change):
    network = flat_network()
    network.decoder[-1].mix.append(change.eval())
    with pytest.raises(Unsupported):
        trunk_layers(network)


@pytest.fixture
def small(tmp_path):
    """A network, slabs, and an inferer that has its calibration."""
    network, slabs = flat_network(), torch.rand(1, 1, 9, 32, 48)
    calibrated(network, slabs[0].transpose(0, 1)).save(tmp_path / "int8.json")
    return network, slabs, lambda **more: SlabInferer((32, 48), calibration=str(tmp_path / "int8.json"), **more)


def test_new_weights_in_the_same_network_are_never_run_as_the_old(small):
    network, slabs, make = small
    inferer, plain, first = make(), SlabInferer((32, 48)), deepcopy(network.state_dict())
    in_int8 = inferer(slabs, network)
    assert not torch.equal(in_int8, plain(slabs, network))

    network.head.bias.data[1] += 5  # which not even torch's version counter sees
    assert torch.equal(inferer(slabs, network), plain(slabs, network))
    assert (plain(slabs, network) - in_int8)[0, 1].mean() == pytest.approx(5, abs=0.1)

    network.load_state_dict(first)
    assert torch.equal(inferer(slabs, network), in_int8)
    assert torch.equal(deepcopy(inferer)(slabs, network), in_int8)


def test_the_mask_does_not_depend_on_the_threads(small):
    network, slabs, make = small
    before, results = torch.get_num_threads(), []
    for threads in (1, 3):
        torch.set_num_threads(threads)
        results.append(make()(slabs, network))
    torch.set_num_threads(before)
    torch.testing.assert_close(*results)


def test_int8_is_left_out_where_it_does_not_belong(small):
    network, slabs, make = small
    assert torch.equal(make(amp=False)(slabs, network), SlabInferer((32, 48), amp=False)(slabs, network))
    assert torch.equal(make()(slabs[:, :, :1], network), SlabInferer((32, 48))(slabs[:, :, :1], network))
    forms = make().forms
    assert forms.int8(network, CPU) is not None
    assert forms.int8(network, torch.device("cuda")) is None
    assert forms.int8(network.train(), CPU) is None


@pytest.mark.parametrize(
    "damage",
    [
        lambda fields: "{",
        lambda fields: "[]",
        lambda fields: json.dumps(fields | {"format": 2}),
        lambda fields: json.dumps(fields | {"ranges": fields["ranges"][1:]}),
        lambda fields: json.dumps(fields | {"ranges": fields["ranges"][::-1]}),
        lambda fields: json.dumps(fields | {"ranges": [[[float("nan")]] * 3] * len(fields["ranges"])}),
    ],
)
def test_a_damaged_calibration_leaves_the_network_on_torch(small, tmp_path, damage):
    network, slabs, make = small
    path = tmp_path / "int8.json"
    path.write_text(damage(json.loads(path.read_text())))
    assert torch.equal(make()(slabs, network), SlabInferer((32, 48))(slabs, network))


def test_torch_takes_over_if_onnx_runtime_does_not_load(small, monkeypatch, caplog):
    network, slabs, make = small
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(runtime, "onnx_runtime", runtime.onnx_runtime.__wrapped__)
    assert torch.equal(make()(slabs, network), SlabInferer((32, 48))(slabs, network))
    assert "cannot be loaded" in caplog.text


def test_onnx_runtime_is_told_to_keep_silent_before_it_loads(tmp_path):
    """With its telemetry on, it stores a device's id and a queue of events under the home folder at once."""
    program = (
        "import monai, os, sys; from lungseg_monai.inference.int8.runtime import onnx_runtime\n"
        "class Check:\n"
        "    def find_spec(self, name, *_):\n"
        "        assert name != 'onnxruntime' or os.environ['ORT_DISABLE_TELEMETRY'] == '1'\n"
        "assert 'onnxruntime' not in sys.modules; sys.meta_path.insert(0, Check()); assert onnx_runtime()"
    )
    kept = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "OMP_"))}
    subprocess.run([sys.executable, "-c", program], env=kept | {"HOME": str(tmp_path)}, check=True)
    assert not [path for path in tmp_path.rglob("*") if "onnx" in path.name]


@pytest.mark.parametrize("name", ["lobes", "infection"])
def test_a_shipped_calibration_is_of_the_shipped_weights(name):
    parts = Bundle(find_bundle(name), "cpu").parts
    assert isinstance(parts["inferer"], SlabInferer | VolumeInferer)
    assert parts["inferer"].forms.int8(parts["network"].eval(), CPU) is not None, "run `make int8`"


@pytest.fixture
def own(tmp_path):
    """A bundle as training leaves it, with no calibration and none named, and a scan."""
    root = shutil.copytree(SHIPPED / "infection", tmp_path / "own")
    (root / "models/int8.json").unlink()
    config = json.loads((root / "configs/inference.json").read_text())
    del config["inferer"]["calibration"]
    (root / "configs/inference.json").write_text(json.dumps(config))
    return root, synthetic_chest(shape=(10, 128, 128)).save(tmp_path / "chest.nii.gz")


def test_a_users_bundle_is_quantized_and_still_needs_no_trust(own, capsys, monkeypatch):
    root, scan = own
    for limit in ("LEAST_DICE", "LEAST_CLASS_DICE"):  # These lesions are so small that they are mostly edge.
        monkeypatch.setattr(quantize, limit, 0.95)
    before = Bundle(root, "cpu", amp=False).run({"image": scan})["mask"]
    assert main(["quantize", str(root), str(scan)]) == 0
    assert "Dice 0.9" in capsys.readouterr().out
    bundle = Bundle(find_bundle(root), "cpu")
    assert bundle.parts["inferer"].forms.int8(bundle.parts["network"].eval(), CPU) is not None
    assert 0 < np.count_nonzero(bundle.run({"image": scan})["mask"] != before) < 0.1 * np.count_nonzero(before)


def test_a_calibration_that_changes_the_masks_is_not_kept(own, monkeypatch):
    root, scan = own
    monkeypatch.setattr(quantize, "LEAST_DICE", 1.01)
    with pytest.raises(InputError, match="reaches only Dice"):
        quantize.quantize(root, [scan])
    assert not (root / "models/int8.json").exists()


@pytest.mark.parametrize(("name", "reason"), [("dbfnet", "has no form in int8"), ("chest", "finds the lungs")])
def test_a_bundle_that_cannot_run_in_int8_is_refused_in_one_line(own, capsys, name, reason):
    assert main(["quantize", name, str(own[1])]) == 1
    assert reason in capsys.readouterr().err


def test_a_bundle_that_is_held_to_float32_is_not_said_to_run_in_int8(own):
    root, scan = own
    config = root / "configs/inference.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"amp": False}))
    with pytest.raises(InputError, match="amp set to false"):
        quantize.quantize(root, [scan])


@pytest.mark.parametrize("name", ["chest", "lungs"])
def test_the_lungs_are_found_in_float32(name):
    """Their box is the next networks' crop. One row more in it changed 2% of an infection mask."""
    assert not Bundle(find_bundle(name), "cpu").parts["inferer"].amp
