"""The cohort's index and the follow-up page, in a real browser with no network."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from lungseg_monai.cli.main import main
from lungseg_monai.reports.cohort_index import write_index
from lungseg_monai.reports.cohort_table import CohortRow
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.previews import LEVELS, LEVELS_FILE, THUMBNAIL, write_previews
from lungseg_monai.reports.summary import summarise
from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import write_series
from tests.reports.phantom import SPACING, arrays, picture, program, segmentation, with_anatomy

MARKUP = "<img src=x onerror=alert(1)> & 50% #1"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def tab(browser):
    """``asked`` lists the files that it has requested. No page may raise an error or open a dialog."""
    tab, faults = browser.new_page(offline=True), []
    tab.asked = []
    tab.on("request", lambda request: request.url.startswith("data:") or tab.asked.append(request.url))
    for event in ("pageerror", "console", "dialog", "requestfailed"):
        tab.on(event, lambda fault: faults.append(fault))
    yield tab
    assert faults == []
    tab.close()


def row(case, result, **more):
    return CohortRow(case=case, report=summarise(result, measure(result), case), **more)


def cases(tab):
    return tab.locator("tbody th:visible").all_inner_texts()


def test_the_index_puts_trouble_first_sorts_and_shows_text_as_text(tab, tmp_path):
    (tmp_path / MARKUP).mkdir()
    write_previews(segmentation(), tmp_path / MARKUP)
    (tmp_path / MARKUP / "report.html").write_text("<title>the report</title>")
    rows = [
        row("case 10", segmentation(infection=arrays()[1])),
        row(MARKUP, segmentation(), has_thumbnail=True),
        row("case 9", picture()),
        CohortRow(case="bad", reason=f"</table>{MARKUP}"),
    ]
    write_index(rows, tmp_path / "index.html")
    tab.goto((tmp_path / "index.html").as_uri())

    assert cases(tab) == ["bad", "case 9", "case 10", MARKUP]
    assert f"</table>{MARKUP}" in tab.inner_text("tr.failed") and "Partial lungs" in tab.inner_text("tr.doubtful")
    tab.wait_for_function("document.images.length == 1 && document.images[0].naturalWidth > 0")
    for heading, expected in (
        ("Infection %", ["case 10", "case 9", MARKUP, "bad"]),
        ("Infection %", [MARKUP, "case 9", "case 10", "bad"]),
        ("Case", [MARKUP, "bad", "case 9", "case 10"]),
    ):
        tab.get_by_role("button", name=heading).press("Enter")
        assert cases(tab) == expected
    tab.get_by_role("searchbox").fill("partial")
    assert cases(tab) == ["case 9"]
    tab.get_by_role("searchbox").fill("")
    tab.get_by_role("link", name=MARKUP).click()
    tab.wait_for_function("document.title == 'the report'")


def test_a_large_index_loads_only_the_thumbnails_in_view(tab, tmp_path):
    write_previews(segmentation(), tmp_path)
    report = row("a", segmentation()).report
    for number in range(1000):
        (tmp_path / str(number)).symlink_to(".")
    write_index([CohortRow(case=str(at), report=report, has_thumbnail=True) for at in range(1000)], tmp_path / "i.html")
    tab.goto((tmp_path / "i.html").as_uri())
    tab.wait_for_function("document.images[0].naturalWidth > 0")
    assert tab.locator("tbody tr").count() == 1000 and 2 < len(tab.asked) < 100


def test_previews_show_each_finding_on_its_own_side_and_level(tmp_path):
    write_previews(segmentation(), tmp_path)
    red, _, blue = np.asarray(Image.open(tmp_path / LEVELS_FILE), int).reshape(len(LEVELS), 288, 2, 192, 3).T
    glass, dense = ((np.count_nonzero(hue > 60, axis=(0, 2)) > 50).tolist() for hue in (blue - red - 20, red - blue))
    assert (tmp_path / THUMBNAIL).exists()
    assert glass[0][:2] == [True, True] and dense == [[False] * 5, [False, False, False, True, True]]


def test_the_follow_up_page_shows_each_lobes_course_and_the_levels(tab, tmp_path):
    folders, found = [], arrays()[2]
    for name, day, infection in ((MARKUP, "21", found * 0), ("first", "01", found), ("second", "06", found % 2)):
        scan = read_scan(write_series(tmp_path / day, arrays()[0], spacing=SPACING, StudyDate=f"202004{day}"))
        result = with_anatomy(segmentation(scan, infection=infection))
        folders.append(tmp_path / name)
        folders[-1].mkdir()
        write_results(result, folders[-1], case=name)
        if name != "first":
            write_previews(result, folders[-1])
    command = ["compare", *map(str, folders), "-o"]

    assert [main([*command, str(tmp_path / name)]) for name in ("p.html", "p.html", "first/report.html")] == [0, 0, 1]
    tab.goto((tmp_path / "p.html").as_uri())

    assert f"Visit 2, day 5: second. Visit 3, day 20: {MARKUP}." in tab.inner_text("header")
    chart = tab.locator("figure", has_text="Right upper lobe")
    assert chart.locator(".value").all_text_contents() == ["25.0", "25.0", "0.0"] and tab.locator("figure").count() == 6
    first, second, third = (float(point.get_attribute("cx")) for point in chart.locator("circle").all())
    assert (second - first) / (third - first) == 0.25
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [384, 384]
    assert "no pictures" in tab.inner_text(".lack") and len(tab.asked) == 1
    assert tab.locator("tr", has_text="severity score").first.inner_text().split()[-4:] == ["5", "3", "0", "-5"]
