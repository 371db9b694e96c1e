import io
import json
import shutil
from pathlib import Path

import pytest
import torch

from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.cli.main import main
from lungseg_monai.sharing.pack import pack
from lungseg_monai.sharing.verify import verify
from tests.sharing.zips import contents, resealed, write


class Touch:
    """Makes a file when it is unpickled."""

    def __reduce__(self):
        return Path.touch, (Path("marker"),)


def weights(change):
    def changed(files):
        stream = io.BytesIO()
        torch.save(change(torch.load(io.BytesIO(files["models/model.pt"]))), stream)
        return {"models/model.pt": stream.getvalue()}

    return changed


def config(**settings):
    name = "configs/inference.json"
    return lambda files: {name: json.dumps(json.loads(files[name]) | settings).encode()}


@pytest.fixture(scope="module")
def shipped(tmp_path_factory):
    path = tmp_path_factory.mktemp("shipped") / "infection.zip"
    pack("infection", path)
    return contents(path)


def test_every_check_is_shown(packed, capsys):
    assert main(["verify", str(packed)]) == 0
    checks = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert checks == ["model", "checksums", "versions", "configs", "weights", "self-test", "read", "zip", "Verified."]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (weights(lambda state: state | {"head.weight": state["head.weight"].roll(1, 0)}), "fails its self-test"),
        (config(threshold=0.01), "fails its self-test"),
        (config(size=[64, 64]), "fails its self-test"),
        (weights(lambda state: state | {"head.bias": torch.zeros(7)}), "does not fit"),
        (weights(lambda state: state | {"head.bias": state["head.bias"] / 0}), "not finite"),
        (weights(lambda state: state | {"extra": Touch()}), "holds more than weights"),
        (lambda files: {"models/model.pt": files["models/model.pt"][:-99]}, "is damaged"),
        (lambda files: {"self_test/expected.npz": b"cut"}, "expected.npz cannot be read"),
    ],
)
def test_a_fault_behind_right_checksums_is_found(shipped, tmp_path, capsys, monkeypatch, change, cause):
    monkeypatch.chdir(tmp_path)
    assert main(["verify", str(write(tmp_path / "model.zip", resealed(shipped | change(shipped))))]) == 1
    output = capsys.readouterr()
    (line,) = output.err.splitlines()
    assert cause in line and "Verified" not in output.out and not Path("marker").exists()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("_rl_accel/fp_str/__init__.py", [], "is program code"),
        ("_rl_accel/fp_str/__init__.py", ["--trust"], "was added after packing"),
        ("docs/notes.txt", [], "was added after packing"),
    ],
)
def test_a_folder_that_gained_a_file_is_not_called_verified(packed, tmp_path, capsys, name, options, cause):
    cached = find_bundle(packed)
    (cached / name).parent.mkdir(parents=True, exist_ok=True)
    (cached / name).touch()
    assert main(["verify", str(shutil.copytree(cached, tmp_path / "unpacked")), *options]) == 1
    assert cause in capsys.readouterr().err
    assert not (find_bundle(packed) / name).exists()


def test_another_lungs_model_is_noted(packed, tmp_path):
    path = write(tmp_path / "model.zip", resealed(contents(packed), lungs_sha256="0" * 64))
    assert "lungs model" in dict(verify(path))["note"]


def test_a_folder_that_was_never_packed_is_not_called_verified(trained, capsys):
    assert main(["verify", str(trained)]) == 1
    assert "lungseg pack" in capsys.readouterr().err


@pytest.mark.gpu
def test_a_bundle_packed_on_a_cpu_passes_on_a_gpu(shipped, tmp_path):
    assert "passed on cuda" in dict(verify(write(tmp_path / "model.zip", shipped), device="cuda"))["self-test"]
