"""What the page, the PDF and the captures are all made from."""

import zlib
from base64 import b64decode
from dataclasses import replace

import numpy as np
import pytest

from lungseg_monai.reports import viewer_volume
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.summary import summarise
from lungseg_monai.reports.wording import clinical_warnings
from tests.dicom_files import series
from tests.reports.phantom import SPACING, arrays, segmentation, with_anatomy

LONG = np.repeat(np.arange(13), 15)


def page_of(result):
    measured = measure(result)
    return Page(result, measured, summarise(result, measured, "case"))


@pytest.mark.parametrize("seed", range(5))
def test_no_neighbour_of_a_key_slice_has_more_in_its_caption(seed):
    result, random = segmentation(crop=LONG), np.random.default_rng(seed)
    shares = np.convolve(random.random(len(LONG)) ** 4, np.ones(9) / 9, "same")
    result.infection[:] = (random.random(result.lungs.shape) < shares[:, None, None]) * (result.lungs > 0)
    page = page_of(result)

    def figure(index):
        word = page.caption(index).split(" · ")[1].split()[0]
        return float(word) if word[0].isdigit() else 0

    assert 1 < len(page.key_slices) <= 6
    assert all(figure(key) >= max(figure(key - 1), figure(key + 1)) for key in page.key_slices)
    assert figure(page.start[0]) == max(map(figure, range(len(LONG))))


def test_lungs_that_may_be_clear_have_no_key_slices():
    result = segmentation()
    result.infection[:9] = result.infection[10:] = result.infection[:, 9:] = 0
    page = page_of(result)
    assert page.report["infection_ml"] == 1 and not page.key_slices


def test_a_percentage_is_not_rounded_past_its_score():
    result = with_anatomy(segmentation(crop=LONG), LONG)
    result.infection[120, 8, 9] = 0
    assert page_of(result).main_tables[0].rows[2][1][:4] == ["2/5", "1800", "450", "24.99"]


def test_a_missing_lung_or_lobe_shows_dashes():
    crop = np.s_[:, :, :20]
    rows = page_of(with_anatomy(segmentation(crop=crop), crop)).main_tables[0].rows
    assert [set(cells) for _, cells in rows[5:]] == [{"–"}] * 3 and rows[0][1][0] == "–"


@pytest.mark.parametrize("most", [viewer_volume.MOST_BYTES, 120_000])
def test_the_viewer_has_every_slice_of_lung_within_its_budget(monkeypatch, most):
    monkeypatch.setattr(viewer_volume, "MOST_BYTES", most)
    result = segmentation(crop=LONG)
    result.scan.hu[:] += np.random.default_rng(0).integers(-300, 300, result.lungs.shape, np.int16)
    volume = viewer_volume.viewer_volume(page_of(result))
    assert sum(len(b64decode(part)) for part in (*volume["greys"], volume["regions"], volume["classes"])) <= most
    regions = np.frombuffer(zlib.decompress(b64decode(volume["regions"])), np.uint8).reshape(volume["shape"])
    assert regions.any(axis=(1, 2)).sum() == 9 * 15 and len(volume["greys"]) == len(regions)


@pytest.mark.parametrize(
    ("tags", "age"),
    [
        ({"PatientAge": "007M"}, "7 months"),
        ({"PatientBirthDate": "19600302", "StudyDate": "20200301"}, "59 years"),
        ({"PatientAge": "000Y", "PatientBirthDate": "19000101", "StudyDate": "20200301"}, None),
    ],
)
def test_age_is_the_stated_one_or_comes_from_the_dates(tags, age):
    result = segmentation()
    scan = replace(result.scan, headers=tuple(series(arrays()[0], spacing=SPACING, **tags)))
    assert page_of(replace(result, scan=scan)).identity.get("Age") == age


def test_warnings_lose_only_their_advice_on_options():
    warnings = ["--window was ignored: no need.", "It is odd; give --series. Look at it.", "Read by --rescale 1 0."]
    assert clinical_warnings({"warnings": warnings}) == ["It is odd. Look at it.", "Read by --rescale 1 0."]
