from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from lungseg_monai.reports.html_report import MOST_SLICES
from lungseg_monai.reports.write import write_results
from tests.reports.phantom import arrays, picture, program, segmentation


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        yield browser.new_page(offline=True)
        browser.close()


@pytest.fixture
def show(tab, tmp_path):
    """Opens a result's page, and afterwards checks that it raised no error and asked for no other file."""
    faults, address = [], (tmp_path / "report.html").as_uri()
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: faults.append(message.text),
        "request": lambda request: request.url.startswith(("data:", address)) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def show(result, **options):
        write_results(result, tmp_path, **options)
        tab.goto(address)
        return tab

    yield show
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def test_the_page_gives_the_figures(show):
    page = show(segmentation())
    assert page.locator(".tiles strong").all_inner_texts() == ["7.0%", "5.0%", "2.0%", "600 ml"]
    assert page.locator("tbody tr").last.inner_text().split() == [
        "Lower",
        "zone",
        "80",
        "12",
        "15.0",
        "0",
        "0.0",
        "12",
        "15.0",
    ]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert "Not a medical device" in page.inner_text("header")
    assert "infection 1.2.3" in page.inner_text(".details")


def test_the_reader_can_scroll_and_switch_the_overlay_off(show):
    page = show(segmentation())

    def at(number):
        page.locator("#viewer figcaption", has_text=f"Slice {number} of 13").wait_for(timeout=10_000)
        return page.get_attribute("#viewer .grey", "src")

    apex = at(3)
    page.hover("#viewer")
    page.mouse.wheel(0, 100)
    assert at(4) != apex
    page.keyboard.press("ArrowRight")
    at(5)
    page.locator("#slice").fill("8")
    at(11)
    page.click("#coronal", position={"x": 50, "y": 2})
    assert at(3) == apex
    page.locator(".keys figure").last.click()
    at(11)
    assert page.is_visible("#viewer .overlay")
    page.uncheck("#overlay")
    assert page.locator(".overlay:visible").count() == 0
    page.keyboard.press("o")
    assert page.is_visible("#viewer .overlay")


def test_names_and_tags_stay_text(show):
    text = '</title></script><img src=x> "Zoë" {{ 1 }}'
    result = segmentation(crop=np.s_[:9], labels={1: text, 2: "b"})
    page = show(replace(result, scan=replace(result.scan, series={"description": text}, warnings=(text,))), case=text)
    for part in (".identity", ".warnings", ".toolbar", "thead", ".details"):
        assert text in page.inner_text(part)
    assert page.inner_text(".warnings").startswith("Partial lungs")
    assert "Lung volume (partial)" in page.inner_text(".tiles")


def test_a_picture_from_a_binary_model_shows_only_what_is_known(show):
    page = show(picture(labels={1: "infection"}))
    assert page.locator(".tiles strong").all_inner_texts() == ["12.5%"]
    assert page.locator("tbody tr").nth(1).inner_text().split() == ["Right", "lung", "25.0"]
    assert not page.is_visible("#slice")


def test_a_long_scan_is_thinned_out_but_keeps_its_worst_slice(show):
    result = segmentation(crop=np.repeat(np.arange(13), 15))
    result.infection[31] = arrays()[1][2]
    page = show(result)
    assert 60 < page.evaluate("slices.length") <= MOST_SLICES + 6
    assert page.inner_text("#viewer figcaption").endswith("100.0% infected")
