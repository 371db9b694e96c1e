"""MONAI's commands that check, load and export a bundle."""

import json

import monai.bundle
import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, read_metadata
from lungseg_monai.sharing.checks import SCHEMA

assert SCHEMA.is_file(), "verify_metadata would download one"


def files(bundle):
    return {"config_file": bundle / "configs/inference.json", "meta_file": bundle / "configs/metadata.json"}


def example(bundle, size=None):
    """An input as the metadata describes it, and the output of the network that `lungseg` runs."""
    form = read_metadata(bundle)["network_data_format"]["inputs"]["image"]
    shape = (1, form["num_channels"], *(size or form["spatial_shape"]))
    image = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        return image, Bundle(bundle, "cpu").parts["network"].eval()(image)


def test_verify_metadata(monai_bundle, bundle):
    monai_bundle("verify_metadata", meta_file=bundle / "configs/metadata.json", filepath=SCHEMA)
    metadata, config = read_metadata(bundle), json.loads((bundle / "configs/inference.json").read_text())
    assert metadata["name"] == bundle.name
    assert metadata["network_data_format"]["inputs"]["image"]["spatial_shape"] == config["size"]


def test_verify_metadata_finds_a_fault(monai_bundle, tmp_path):
    metadata = read_metadata(SHIPPED / "lungs")
    del metadata["network_data_format"]["outputs"]["pred"]["channel_def"]
    (tmp_path / "metadata.json").write_text(json.dumps(metadata))
    with pytest.raises(ValueError, match="'channel_def' is a required property"):
        monai_bundle("verify_metadata", meta_file="metadata.json", filepath=SCHEMA)


def test_verify_net_in_out(monai_bundle, bundle):
    monai_bundle("verify_net_in_out", "network_def", **files(bundle))
    wrong = {"_meta_#network_data_format#outputs#pred#num_channels": 9}
    with pytest.raises(ValueError, match="output channel number"):
        monai_bundle("verify_net_in_out", "network_def", **files(bundle), **wrong)


@pytest.mark.parametrize("workflow_type", ["train", "inference"])
def test_load(monai_bundle, bundle, workflow_type):
    image, expected = example(bundle, (64, 64))  # first, as MONAI would download weights that are missing
    network = monai.bundle.load(bundle.name, bundle_dir=SHIPPED, workflow_type=workflow_type, device="cpu")
    torch.testing.assert_close(network.eval()(image), expected, rtol=1e-3, atol=1e-3)


def test_ckpt_export(monai_bundle, bundle):
    monai_bundle(
        "ckpt_export", "network_def", filepath="model.ts", ckpt_file=bundle / "models/model.pt", **files(bundle)
    )
    network, metadata, _ = monai.data.load_net_with_metadata("model.ts", map_location="cpu")
    image, expected = example(bundle)
    with torch.no_grad():
        torch.testing.assert_close(network(image), expected, rtol=1e-3, atol=1e-3)
    assert metadata["name"] == bundle.name


@pytest.mark.filterwarnings("ignore:Converting a tensor to a Python boolean")  # The export is for one shape.
def test_onnx_export(monai_bundle, bundle):
    image, expected = example(bundle, (64, 96))  # small, as onnx's own evaluator is plain NumPy
    options = {"ckpt_file": bundle / "models/model.pt", "input_shape": list(image.shape), **files(bundle)}
    if bundle.name in ("dbfnet", "fss_ncov"):  # torch's default exporter takes ten seconds for each of these
        options |= {"use_trace": True, "converter_kwargs": {"dynamo": False}}
    monai_bundle("onnx_export", "network_def", filepath="model.onnx", **options)
    exported = ReferenceEvaluator("model.onnx")
    (logits,) = exported.run(None, {exported.input_names[0]: image.numpy()})
    np.testing.assert_allclose(logits, expected, rtol=1e-3, atol=1e-3)
