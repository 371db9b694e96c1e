"""`lungseg few-shot`, its Python call and the bundle's inference config."""

import json
import re

import nibabel
import nrrd
import numpy as np
import pydicom
import pytest
from PIL import Image

import lungseg_monai
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.bundle.workflow import run_config
from lungseg_monai.cli.main import main
from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.data_sets import dice, only, save
from tests.dicom_files import write_series


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(shape=(6, 160, 160))


@pytest.fixture
def files(chest, tmp_path):
    outlines = only(3, chest.lungs) * 5
    return chest.save(tmp_path / "chest.nii.gz"), save(outlines, chest.scan.grid, tmp_path / "outlines.nii.gz")


def command(*words):
    return main(["few-shot", *map(str, words)])


def test_the_command_and_the_config_fill_a_scan_alike(chest, files, tmp_path, capsys):
    image, outlines = files
    assert command(image, "--support", image, outlines, "-o", tmp_path / "out") == 0
    mask, grid = read_labels(tmp_path / "out/chest/mask.nii.gz")
    assert dice(mask == 10, chest.lungs == 2) > 0.85
    report = json.loads((tmp_path / "out/chest/report.json").read_text())
    millilitres = np.count_nonzero(mask == 5) * abs(np.linalg.det(grid.affine)) / 1000
    assert report["classes"]["label 5"]["ml"] == pytest.approx(millilitres, abs=0.01) and report["own_slices"] == 1
    assert f"{report['mask_ml']:.1f}" in capsys.readouterr().out
    assert "class_label 10_ml" in (tmp_path / "out/cohort.csv").read_text()

    settings = {"dataset_dir": str(image), "supports": [[*map(str, files)]], "output_dir": str(tmp_path / "monai")}
    run_config(SHIPPED / "fss_ncov", ["inference"], settings, engine="evaluator")
    np.testing.assert_array_equal(read_labels(tmp_path / "monai/chest/mask.nii.gz")[0], mask)


def test_a_series_gets_a_page_and_a_seg_with_the_names_of_slicers_segments(chest, tmp_path, capsys):
    write_series(tmp_path / "series", chest.scan.hu)
    scan, outlines = read_scan(tmp_path / "series"), only(3, chest.lungs)
    outlines[5, :3, :3] = 3
    to_lps = np.diag([-1, -1, 1, 1]) @ scan.grid.affine
    header = {"space": "LPS", "space directions": to_lps[:3, :3].T, "space origin": to_lps[:3, 3]}
    for at, name in enumerate(["Right <lung>", "Left lung", "None"]):
        fields = {"ID": at, "Name": name, "Layer": 0, "LabelValue": at + 1}
        header |= {f"Segment{at}_{key}": str(value) for key, value in fields.items()}
    nrrd.write(str(tmp_path / "drawn.seg.nrrd"), scan.grid.to_stored(outlines), header)
    support = (tmp_path / "series", tmp_path / "drawn.seg.nrrd")
    assert command(support[0], "--support", *support, "-o", tmp_path / "out") == 0

    folder = tmp_path / "out/series"
    report, mask = json.loads((folder / "report.json").read_text()), read_mask(folder / "mask.nii.gz", scan)
    assert list(report["classes"]) == ["Right <lung>", "Left lung"] and report["empty_slices"] == 1
    assert mask[2].any() and not mask[5].any()
    seg = pydicom.dcmread(folder / "seg.dcm")
    assert [segment.SegmentLabel for segment in seg.SegmentSequence] == list(report["classes"])
    np.testing.assert_array_equal(read_mask(folder / "seg.dcm", scan), mask)
    page = (folder / "report.html").read_text()
    assert f"Left lung, {report['classes']['Left lung']['ml']:.0f} ml" in page and "<lung>" not in page
    assert 'href="series/report.html"' in (tmp_path / "out/index.html").read_text()
    place = report["next_slice"]
    assert f"outline slice {place['from_top']} from the top" in capsys.readouterr().out
    suggested = scan.grid.to_stored(only(6 - place["from_top"], np.ones(mask.shape, bool)))
    assert suggested.take(place["index"], place["axis"]).all()


def test_storage_order_does_not_matter_and_a_changed_support_redoes_the_case(files, tmp_path):
    def run():
        (outcome,) = lungseg_monai.few_shot(files[0], tmp_path / "out", supports=[files], progress=False)
        return outcome.status, read_labels(outcome.folder / "mask.nii.gz")[0]

    status, mask = run()
    assert run()[0] != status
    turned = nibabel.load(files[1]).as_reoriented([[2, -1], [0, 1], [1, -1]])
    turned.to_filename(files[1])
    again, same = run()
    assert again == status
    np.testing.assert_array_equal(same, mask)


def test_a_picture_with_a_black_and_white_mask(chest, tmp_path):
    for name, z in (("support", 3), ("query", 2)):
        grey = np.interp(chest.scan.hu[z], (-1250, 250), (0, 255)).astype(np.uint8)
        Image.fromarray(grey).save(tmp_path / f"{name}.png")
    Image.fromarray((chest.lungs[3] > 0) * np.uint8(255)).save(tmp_path / "mask.png")
    support = (tmp_path / "support.png", tmp_path / "mask.png")
    (outcome,) = lungseg_monai.few_shot(tmp_path / "query.png", tmp_path / "out", supports=[support], progress=False)
    assert dice(np.asarray(Image.open(outcome.folder / "mask.png")) == 255, chest.lungs[2] > 0) > 0.85
    assert outcome.report["mask_ml"] is None


@pytest.mark.parametrize("reason", ["is empty", "another grid", "no such file"])
def test_a_bad_support_gets_one_line_and_no_result(chest, files, tmp_path, capsys, reason):
    mask = tmp_path / "bad.nii.gz"
    if reason != "no such file":
        save(chest.lungs * 0 if reason == "is empty" else chest.lungs[1:], chest.scan.grid, mask)
    assert command(files[0], "--support", files[0], mask, "-o", tmp_path / "out", "-q") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(mask) in line and reason in line
    assert not (tmp_path / "out/chest").exists()


def test_the_call_wants_pairs(files, tmp_path):
    with pytest.raises(lungseg_monai.InputError, match="pairs"):
        lungseg_monai.few_shot(files[0], tmp_path / "out", supports=files)


def test_the_page_of_a_class_outside_the_lungs_opens_in_the_soft_tissue_window(chest, tmp_path):
    wall = only(2, (chest.scan.hu > -200) & (chest.lungs == 0)).astype(np.uint8)
    image = chest.save(tmp_path / "ct.nii.gz")
    supports = [(image, save(wall, chest.scan.grid, tmp_path / "wall.nii.gz"))]
    lungseg_monai.few_shot(image, tmp_path / "out", supports=supports, progress=False)
    assert re.search(r'"window": ?"mediastinal"', (tmp_path / "out/ct/report.html").read_text())
