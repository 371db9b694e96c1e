"""Pictures that are no axial chest slice in the stated window, and slices with a frame round them."""

import json

import numpy as np
import pytest
from PIL import Image

from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from tests import anatomy

SLICE = 40


@pytest.fixture(scope="module")
def scan(data):
    return read_scan(data / "chests/coronacases-9/image.nii.gz")


@pytest.fixture
def check(tmp_path):
    def saved_and_checked(picture, **reading):
        picture.save(tmp_path / "picture.png")
        return check_scan(read_scan(tmp_path / "picture.png", **reading))

    return saved_and_checked


def test_each_wrong_picture_is_refused_with_its_cause(scan, check):
    for picture, cause in anatomy.wrong_pictures(scan, SLICE).values():
        with pytest.raises(InputError, match=cause):
            check(picture)


def test_another_window_is_measured_once_it_is_stated(scan, check):
    checked = check(anatomy.grey(scan.hu[SLICE], -1000, 400), window=(-1000, 400))
    assert abs(checked.hu[0] - scan.hu[SLICE].clip(-1000, 400)).max() <= 3


def test_pages_and_patterns_are_refused(check):
    for picture in (anatomy.page(), anatomy.page(0, 255), anatomy.page(215, 40, 6), anatomy.clouds(0, 9)):
        with pytest.raises(InputError, match="no CT slice|no lungs|no chest CT"):
            check(picture)


def test_a_framed_slice_gives_the_slices_figure_and_a_mask_of_the_whole_picture(scan, tmp_path):
    plain = anatomy.grey(scan.hu[SLICE])
    pictures = {"plain": plain, **anatomy.framed(plain)}
    for name, picture in pictures.items():
        picture.save(tmp_path / f"{name}.png")
    assert main(["segment", *(str(tmp_path / f"{name}.png") for name in pictures), "-o", str(tmp_path / "out")]) == 0
    reports = {name: json.loads((tmp_path / "out" / name / "report.json").read_text()) for name in pictures}
    lungs = np.asarray(Image.open(tmp_path / "out/plain/lungs.png"))
    assert reports["plain"]["infection_percent"] > 5
    for name in pictures.keys() - {"plain"}:
        assert reports[name]["infection_percent"] == pytest.approx(reports["plain"]["infection_percent"], abs=1.5)
        assert any("frame" in line for line in reports[name]["warnings"])
        found = np.asarray(Image.open(tmp_path / "out" / name / "lungs.png"))
        assert found.shape == pictures[name].size[::-1]
        assert np.mean(found[90:, 150:][: plain.height, : plain.width] == lungs) > 0.99
    framed = check_scan(read_scan(tmp_path / "viewer.png"))
    assert (framed.hu[read_mask(tmp_path / "out/viewer/lungs.png", framed) > 0] < -200).mean() > 0.8


def test_real_slices_and_crops_pass(data):
    crops = sorted(data.glob("unlabelled/radiopaedia*"))[::60] + [data / "unlabelled/radiopaedia_36_86526_0-033.jpg"]
    for path in [*(data / f"medseg/images/00{number}.png" for number in (0, 1)), *crops]:
        assert not check_scan(read_scan(path)).warnings, path
