import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.bundle.locate import shipped_names
from lungseg_monai.core.result import LOBE_LABELS
from tests.label_app.serving import upright

SCANS = ["chest", "turned 1.2 é", "other"]


def assert_same(values, affine, path):
    expected = nib.load(path)
    assert values.any()
    np.testing.assert_array_equal(values, np.asarray(expected.dataobj))
    np.testing.assert_allclose(affine, expected.affine, atol=1e-4)


def test_each_bundle_with_weights_is_a_model(slicer):
    info = slicer.client.info()
    assert set(info["models"]) == {"mine", *shipped_names()} - {"pose"}
    assert info["labels"] == [
        "right lung",
        "left lung",
        "effusion",
        *LOBE_LABELS.values(),
        "ground-glass",
        "consolidation",
    ]
    assert info["datastore"]["total"] == 4


@pytest.mark.parametrize("model", ["lungs", "infection"])
@pytest.mark.parametrize("scan", SCANS[1:])
def test_a_mask_is_the_command_lines(slicer, command_line, model, scan):
    values, affine, answer = slicer.infer(model, scan)
    assert_same(values, affine, command_line / scan / f"{model}.nii.gz")
    assert list(answer["label_names"].values()) == [1, 2]


def test_without_slicers_options_it_is_the_same_file(slicer, command_line):
    file, _ = slicer.client.infer("lungs", "chest", {})
    assert nib.load(file).to_bytes() == nib.load(command_line / "chest" / "lungs.nii.gz").to_bytes()


def test_a_scan_that_is_open_in_slicer_goes_through_a_session(slicer, command_line):
    session = slicer.client.create_session(str(slicer.studies / "other.nii.gz"))["session_id"]
    values, affine, _ = slicer.infer("lungs", "3: CT", session_id=session)
    assert_same(values, affine, command_line / "other" / "lungs.nii.gz")


def test_a_batch_gives_the_same_masks_and_outlives_a_bad_scan(slicer, command_line):
    results = slicer.call("POST", "/batch/infer/infection?run_sync=true").json()
    assert "cut.nii.gz" in results["cut"]["error"]
    for scan in SCANS:
        mask = nib.load(slicer.client.download_label(scan, "original"))
        assert_same(np.asarray(mask.dataobj), mask.affine, command_line / scan / "infection.nii.gz")
    stored = slicer.client.datastore()["objects"]["chest"]["labels"]
    assert list(stored["original"]["info"]["params"]["label_names"]) == ["ground-glass", "consolidation"]
    assert "final-infection" not in stored


@pytest.mark.parametrize(
    ("model", "scan", "cause"),
    [("lungs", "cut", "cut.nii.gz"), ("lungs", "absent", "is no scan"), ("liver", "chest", "no model 'liver'")],
)
def test_a_bad_request_gets_its_reason(slicer, model, scan, cause):
    answer = slicer.call("POST", f"/infer/{model}", params={"image": scan})
    assert answer.status_code == 400
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize("params", ["{cut", "[1]"])
def test_params_must_be_a_json_object(slicer, params):
    answer = slicer.call("POST", "/infer/lungs?image=chest", data={"params": params})
    assert answer.status_code == 400
    assert "JSON" in answer.json()["detail"]


def test_the_next_scan_is_the_least_sure(slicer, command_line, chest, unlabelled):
    expected = {}
    for scan in SCANS:
        bits = nib.load(command_line / scan / "uncertainty.nii.gz").get_fdata().sum()
        expected[scan] = bits / np.count_nonzero(upright(command_line / scan / "lungs.nii.gz"))
    strategy = next(iter(slicer.client.info()["strategies"]))
    options = slicer.defaults("strategies", strategy) | {"model": "infection", "seconds": 0}
    assert slicer.client.next_sample(strategy, options)["unscored"] == 3
    assert slicer.wait("/scoring/")["status"] == "DONE"
    offered = [slicer.client.next_sample(strategy, options | {"skip": skip}) for skip in range(3)]
    assert {sample["id"]: sample["uncertainty"] for sample in offered} == pytest.approx(expected, rel=1e-4)
    assert [sample["uncertainty"] for sample in offered] == pytest.approx(sorted(expected.values())[::-1], rel=1e-4)

    for scan in SCANS[:2]:
        slicer.submit(scan, {"ground-glass": chest.infection > 0}, chest.scan.grid)
    assert slicer.client.next_sample(strategy, options)["id"] == "other"
