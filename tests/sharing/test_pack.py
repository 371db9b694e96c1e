import io
import json
import os
import zipfile

import pytest
import torch

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED, find_bundle, shipped_names
from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.int8.runtime import onnx_runtime
from lungseg_monai.sharing.checks import check_text
from lungseg_monai.sharing.pack import pack
from lungseg_monai.sharing.verify import verify
from tests.sharing.zips import contents


def test_only_the_model_is_packed(bundle, tmp_path):
    assert any((bundle / "cache").iterdir()) and any((bundle / "logs").iterdir())
    for name in ("checkpoint.pt", "models/secret.pt", "docs/secret.png", "secret.csv", "configs/secret.json.bak"):
        (bundle / name).parent.mkdir(exist_ok=True)
        (bundle / name).write_text("secret")
    weights = torch.load(bundle / "models/model.pt")
    torch.save(weights, tmp_path / "secret-patient.pt")
    (tmp_path / "secret-patient.pt").replace(bundle / "models/model.pt")
    before = {path: path.read_bytes() for path in bundle.rglob("*") if path.is_file()}

    pack(bundle, tmp_path / "secret.zip")

    files = contents(tmp_path / "secret.zip")
    assert files.keys() == {
        *(f"configs/{path.name}" for path in (SHIPPED / "infection/configs").iterdir()),
        *("LICENSE", "docs/README.md", "manifest.json", "models/model.pt", "models/model.onnx"),
        *("self_test/chest.nii.gz", "self_test/expected.npz"),
    }
    for content in [(tmp_path / "secret.zip").read_bytes(), *files.values()]:
        assert b"secret" not in content and str(tmp_path.parent).encode() not in content
    torch.testing.assert_close(torch.load(io.BytesIO(files["models/model.pt"])), weights, rtol=0, atol=0)
    assert "val_dice" in files["docs/README.md"].decode()
    assert before == {path: path.read_bytes() for path in bundle.rglob("*") if path.is_file()}


def test_the_same_bundle_gives_the_same_zip_and_replaces_an_earlier_one(bundle, packed, tmp_path):
    os.utime(bundle / "LICENSE", (0, 0))
    for source in (bundle, packed):
        pack(source, tmp_path / "again.zip")
        assert (tmp_path / "again.zip").read_bytes() == packed.read_bytes()


@pytest.mark.parametrize(
    "line",
    [
        "Trained on /home/someone/scans.",
        "`--dataset_dir=/mnt/ward-7`",
        "From ~/scans",
        r"From D:\Scans\2026",
        r"From \\pacs\export",
        "The worst case was patient_017.nii.gz",
        "See scans/IM0001.DCM",
    ],
)
def test_a_path_or_a_scans_name_is_refused_with_its_line(bundle, tmp_path, line):
    (bundle / "docs").mkdir(exist_ok=True)
    (bundle / "docs/README.md").write_text(f"# Model\n\n{line}\n")
    with pytest.raises(InputError, match="docs/README.md, line 3: .* is a path or a scan's name"):
        pack(bundle, tmp_path / "model.zip", trust=True)
    assert not list(tmp_path.glob("*.zip"))


def test_ordinary_prose_is_no_path(tmp_path):
    prose = "GGO/consolidation/effusion, 1/2/2026, https://example.org/a/b.nii, ../shared/data/x, OUT/<case>/a/b"
    (tmp_path / "card").write_text(f"{prose}\nWrites infection.nii.gz and seg.dcm from *.nii.gz or .dcm files.")
    assert check_text(tmp_path, ["card"], "model") is None


def break_metadata(bundle):
    path = bundle / "configs/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"name": "../up"}))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda bundle: (bundle / "LICENSE").unlink(), "has no LICENSE"),
        (lambda bundle: (bundle / "models/model.pt").unlink(), "no such weights file"),
        (lambda bundle: (bundle / "models/model.pt").write_bytes(b"cut"), "bundle/models/model.pt: is damaged"),
        (lambda bundle: (bundle / "configs/my copy.json").write_text("{}"), "my copy.json cannot be packed"),
        (lambda bundle: (bundle / "configs/x.json").write_text('{"x": "$import json"}'), "line 1"),
        (break_metadata, "metadata.json, at $.name"),
    ],
)
def test_an_unfit_bundle_is_one_line_and_no_zip(bundle, tmp_path, capsys, change, cause):
    change(bundle)
    assert main(["pack", str(bundle), "-o", str(tmp_path / "out/model.zip")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not (tmp_path / "out").exists()


@pytest.mark.parametrize("trust", [False, True])
@pytest.mark.parametrize("name", ["docs/data_license2.txt", "LICENSE", "models/model.pt", "configs"])
def test_a_link_out_of_the_bundle_is_not_followed(bundle, tmp_path, name, trust):
    (bundle / "docs").mkdir(exist_ok=True)
    (bundle / "docs/data_license2.txt").write_text("Notes on the ward")
    (bundle / name).symlink_to((bundle / name).rename(tmp_path / "outside"))
    with pytest.raises(InputError, match=f"{name}.* is a link"):
        pack(bundle, tmp_path / "model.zip", trust=trust)
    assert not list(tmp_path.glob("*.zip"))


def test_another_file_is_never_replaced(bundle, packed, tmp_path):
    with zipfile.ZipFile(tmp_path / "scans.zip", "w") as scans:
        scans.writestr("scan.dcm", "scan")
    for source, output in ((bundle, tmp_path / "scans.zip"), (bundle, bundle / "models/model.pt"), (packed, packed)):
        before = output.read_bytes()
        with pytest.raises(InputError, match="name"):
            pack(source, output)
        assert output.read_bytes() == before


def test_a_bundle_with_its_own_code_travels_with_trust(bundle, tmp_path):
    (bundle / "scripts").mkdir()
    (bundle / "scripts/own.py").write_text("def threshold():\n    return 0.4\n")
    path = bundle / "configs/inference.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"threshold": {"_target_": "scripts.own.threshold"}}))
    pack(bundle, tmp_path / "own.zip", trust=True)
    assert "scripts/own.py" in contents(tmp_path / "own.zip")
    with pytest.raises(InputError, match="scripts.own.threshold"):
        find_bundle(tmp_path / "own.zip")
    findings = dict(verify(tmp_path / "own.zip", trust=True))
    assert "NOT CHECKED" in findings["configs"] and "passed" in findings["self-test"]


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_bundle_packs_and_passes_in_low_precision_too(name, tmp_path, monkeypatch):
    pack(name, tmp_path / "model.zip")
    files = contents(tmp_path / "model.zip")
    assert files["docs/README.md"]
    assert len(files["models/model.onnx"]) < 1.1 * len(files["models/model.pt"]) + 500_000
    findings = []
    for native in (False, True):  # a CPU without the instructions emulates them
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda native=native: {"avx512_bf16": native})
        findings.append(dict(verify(tmp_path / "model.zip", device="cpu"))["self-test"])
    print(name, findings)
    assert all("passed" in finding for finding in findings)
    assert ("models/int8.json" in files) == (SHIPPED / name / "models/int8.json").exists()
    assert ("in int8" in findings[0]) == ("models/int8.json" in files)
    assert (findings[0] != findings[1]) == (name in ("dbfnet", "fss_ncov"))  # The others run alike on every CPU.


def test_the_onnx_file_is_the_network(trained, packed):
    session = onnx_runtime().InferenceSession(contents(packed)["models/model.onnx"])
    image = torch.rand(3, *session.get_inputs()[0].shape[1:])
    with torch.no_grad():
        expected = Bundle(trained, "cpu").parts["network"].eval()(image)
    (logits,) = session.run(["logits"], {"image": image.numpy()})
    torch.testing.assert_close(torch.from_numpy(logits), expected, rtol=1e-3, atol=1e-3)


def test_a_network_that_onnx_cannot_hold_is_packed_without(bundle, tmp_path, caplog):
    (bundle / "scripts").mkdir()
    (bundle / "scripts/own.py").write_text(
        "from lungseg_monai.networks import ResNetUNet\n"
        "class Net(ResNetUNet):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x) + x.numpy().sum().item()\n"  # which a trace takes for a constant
    )
    path = bundle / "configs/inference.json"
    path.write_text(path.read_text().replace("lungseg_monai.networks.ResNetUNet", "scripts.own.Net"))
    assert "models/model.onnx" not in pack(bundle, tmp_path / "own.zip", trust=True).files
    assert "no faithful form in ONNX" in caplog.text
