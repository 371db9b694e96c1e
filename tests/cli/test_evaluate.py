import csv

import nibabel as nib
import numpy as np
import pydicom
import pytest
from monai.bundle import run
from PIL import Image

from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.cli.main import main
from lungseg_monai.core.result import ModelInfo
from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from lungseg_monai.scans.write import write_mask
from tests.data_sets import save
from tests.dicom_files import write_series
from tests.reports.phantom import result_of


def evaluate(out, *arguments):
    assert main(["evaluate", *map(str, arguments), "-o", str(out)]) == 0
    rows = csv.DictReader((out / "cases.csv").read_text("utf-8-sig").splitlines())
    return {(row["case"], row["label"]): row for row in rows}


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(shape=(12, 64, 80))


@pytest.fixture
def scans(tmp_path, chest):
    """A data set of one scan, and a perfect result as `lungseg segment` lays it out."""
    grid = chest.scan.grid
    for folder in ("images", "labels", "lungs", "results/a.1"):
        (tmp_path / folder).mkdir(parents=True)
    nib.save(nib.Nifti1Image(grid.to_stored(chest.scan.hu), grid.affine), tmp_path / "images/a.1.nii")
    for stem in ("labels/a.1", "results/a.1/infection"):
        write_mask(chest.infection, grid, tmp_path / stem, {})
    for stem in ("lungs/a.1", "results/a.1/lungs"):
        write_mask(chest.lungs, grid, tmp_path / stem, {})
    return tmp_path


@pytest.fixture
def slices(tmp_path):
    for folder in ("labels", "masks"):
        (tmp_path / folder).mkdir()
        for name in ("=a", "b"):
            Image.fromarray(np.eye(20, dtype=np.uint8)).save(tmp_path / folder / f"{name}.png")
    return tmp_path


def test_the_output_of_segment(scans, chest):
    rows = evaluate(scans / "out", scans, "--masks", scans / "results")
    assert [label for _, label in rows] == ["infection", "ground-glass", "consolidation"]
    row = rows["a.1", "infection"]
    assert [float(row[name]) for name in ("dice", "surface_dice", "volume_error_ml", "percent_error")] == [1, 1, 0, 0]
    assert float(row["label_percent"]) == pytest.approx(100 * (chest.infection > 0).sum() / (chest.lungs > 0).sum())
    rows = evaluate(scans / "out", scans, "--masks", scans / "results", "--lungs")
    assert {label: row["dice"] for (_, label), row in rows.items()} == dict.fromkeys(
        ["lungs", "right lung", "left lung"], "1.0"
    )


def test_labels_alone_against_masks_in_another_axis_order(scans):
    (scans / "flat").mkdir()
    turned = nib.load(scans / "labels/a.1.nii.gz").as_reoriented([[2, -1], [0, 1], [1, -1]])
    nib.save(turned, scans / "flat/a.1.nii")
    assert evaluate(scans / "out", scans / "labels", "--masks", scans / "flat")["a.1", "consolidation"]["dice"] == "1.0"


def test_a_dicom_folder_with_a_seg_as_its_label(tmp_path, chest, capsys):
    for folder in ("images", "labels", "results/a"):
        (tmp_path / folder).mkdir(parents=True)
    scan = read_scan(write_series(tmp_path / "images/a", chest.scan.hu, spacing=(25, 5.6, 4.5)))
    models = dict.fromkeys(["lungs", "infection"], ModelInfo(name="m", version="1", sha256="0" * 64))
    result = result_of(scan=scan, lungs=chest.lungs, infection=chest.infection, models=models)
    write_results(result, tmp_path / "results/a")
    (tmp_path / "results/a/seg.dcm").rename(tmp_path / "labels/a.dcm")
    rows = evaluate(tmp_path / "out", tmp_path, "--masks", tmp_path / "results")
    assert [row["dice"] for row in rows.values()] == ["1.0"] * 3

    (tmp_path / "labels").rename(tmp_path / "lungs")
    rows = evaluate(tmp_path / "out", tmp_path, "--masks", tmp_path / "results", "--lungs")
    assert [row["dice"] for row in rows.values()] == ["1.0"] * 3

    seg = pydicom.dcmread(tmp_path / "lungs/a.dcm")
    seg.SegmentSequence[2].SegmentLabel = "Haze"
    seg.save_as(tmp_path / "lungs/a.dcm")
    assert main(["evaluate", str(tmp_path), "--masks", str(tmp_path / "results"), "--lungs"]) == 1
    assert "'Haze'" in capsys.readouterr().err


def test_names_stay_text_in_a_spreadsheet(slices, capsys):
    assert ("'=a", "infection") in evaluate(slices / "out", slices, "--masks", slices / "masks")
    assert "do not tell the classes apart" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (None, "no prediction for =a, b"),
        (np.eye(21), "b.png"),
        (np.arange(400).reshape(20, 20), "give them by --maps"),
    ],
)
def test_bad_predictions_give_one_line_and_no_tables(slices, capsys, mask, message):
    if mask is None:
        for path in (slices / "masks").iterdir():
            path.unlink()
    else:
        Image.fromarray(mask.astype(np.uint8)).save(slices / "masks/b.png")
    assert main(["evaluate", str(slices), "--masks", str(slices / "masks"), "-o", str(slices / "out")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(slices.glob("out/*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--masks", "masks", "--bundle", "dbfnet"], "Leave out --bundle"),
        (["--masks", "masks", "--split", "test"], "no test split"),
        (["--masks", "nowhere"], "is not a folder"),
        (["--maps", "masks", "--class", "1=a", "--class", "2=b"], "shows one class"),
        (["--masks", "masks", "--class", "1=a", "--class", "2=a"], "given twice"),
        (["--lungs"], "--bundle lungs"),
    ],
)
def test_options_that_do_not_fit(slices, capsys, monkeypatch, options, message):
    monkeypatch.chdir(slices)
    assert main(["evaluate", ".", *options]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("bundle", ["infection", "lungs"])
def test_a_model_scores_the_same_through_its_evaluate_config(scans, bundle):
    rows = evaluate(scans / "command", scans, "--bundle", bundle)
    assert float(rows["a.1", bundle]["dice"]) > 0
    configs = [str(find_bundle(bundle) / "configs" / name) for name in ("inference.json", "evaluate.json")]
    run(
        "evaluation",
        config_file=configs,
        logging_file=False,
        dataset_dir=str(scans),
        output_dir=str(scans / "config"),
    )
    assert (scans / "config/cases.csv").read_bytes() == (scans / "command/cases.csv").read_bytes()


def test_a_scan_that_the_model_refuses_counts_as_a_miss(slices, capsys):
    (slices / "images").mkdir()
    for name in ("=a", "b"):
        Image.new("L", (128, 128), 215).save(slices / "images" / f"{name}.png")
        Image.new("L", (128, 128), 1).save(slices / "labels" / f"{name}.png")
    assert evaluate(slices / "out", slices)["b", "infection"]["dice"] == "0.0"
    assert "The model refused b" in capsys.readouterr().out


@pytest.mark.parametrize("folder", [".", "labelsTr"])
def test_nnunets_ignore_label_is_not_scored(tmp_path, chest, folder):
    truth = (chest.infection > 0).astype(np.uint8)
    sparse, mask = truth.copy(), truth.copy()
    sparse[::2], mask[::2] = 2, 1 - truth[::2]
    for name, voxels in {"imagesTr/a_0000": chest.scan.hu, "labelsTr/a": sparse, "masks/a": mask}.items():
        save(voxels, chest.scan.grid, tmp_path / f"{name}.nii.gz")
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "infection": 1, "ignore": 2}}')
    (row,) = evaluate(tmp_path / "out", tmp_path / folder, "--masks", tmp_path / "masks").values()
    assert (row["label"], float(row["dice"]), float(row["specificity"])) == ("infection", 1, 1)
    assert not row.get("label_ml")
