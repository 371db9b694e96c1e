"""The page as a reader uses it. Each test runs in Chromium and in Firefox."""

import json
import subprocess
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.read import read_scan
from tests.dicom_files import save, series
from tests.reports import browsers
from tests.reports.phantom import SPACING, arrays, picture, program, segmentation, upright_grid, with_anatomy

ODD = '</title></script><img src=x> "Zoë" {{ 1 }}'
WARNING = "Series 2 was read, but 3 would do as well. Choose with --series."
LEFT_LOWER = ["Lower lobe", "2/5", "120", "12", "10.0", "0", "0.0", "12", "10.0"]
AXIAL = 0


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    tags = {"PatientName": "Doe^Jo", "AccessionNumber": "A77", "PatientAge": "061Y", "PatientSex": "F"}
    save(series(arrays()[0], spacing=SPACING, **tags), root / "in")
    zones = segmentation(read_scan(root / "in")).with_warnings(WARNING)
    odd = segmentation(crop=np.s_[:9], labels={1: ODD, 2: "b", 3: "c", 4: "d"}).with_warnings(ODD)
    thin = segmentation(crop=np.repeat(np.arange(4, 9), 5))
    grid = upright_grid(thin.lungs.shape)
    results = {
        "zones": zones,
        "lobes": with_anatomy(zones),
        "odd": replace(odd, scan=replace(odd.scan, name=ODD, series={"description": ODD})),
        "thin": replace(thin, scan=replace(thin.scan, grid=replace(grid, affine=grid.affine * [1, 1, 0.06, 1]))),
        "picture": picture(labels={1: "infection"}),
    }
    for name, result in results.items():
        (root / name).mkdir()
        write_results(result, root / name)
    return root


@pytest.fixture(scope="module", params=[browsers.chromium, browsers.firefox])
def browser(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture
def show(browser, pages):
    """Opens a page, and afterwards checks that it raised no error and asked for no other file."""
    browser.faults.clear()
    yield lambda name, *size: browser.open(pages / name / "report.html", *size)
    assert browser.faults == []


def each(tab, selector, expression):
    return tab.js(f"[...document.querySelectorAll({json.dumps(selector)})].map((it) => {expression})")


def texts(tab, selector):
    return each(tab, selector, "it.innerText")


def rows(tab):
    return each(tab, ".first tbody tr", "[...it.cells].map((cell) => cell.innerText)")


def boxes(tab, selector):
    return each(tab, selector, "it.getBoundingClientRect().toJSON()")


def point(tab, selector, across=0.5, down=0.5):
    each(tab, selector, "it.scrollIntoView({block: 'nearest'})")
    box = boxes(tab, selector)[-1]
    return box["left"] + across * box["width"], box["top"] + down * box["height"]


def place(tab):
    """Slices count from the feet up; the page's first is the phantom's second."""
    return each(tab, ".pane input", "it.valueAsNumber")


def zoom(tab):
    return each(tab, "#axial", "+it.dataset.zoom")[0]


def in_sight(tab, selector):
    width, height = tab.js("[document.documentElement.clientWidth, innerHeight]")
    found = boxes(tab, selector)
    return found and all(
        box["height"] and min(box["top"], box["left"], height - box["bottom"], width - box["right"]) > -1
        for box in found
    )


def painted(tab, plane, rule):
    """The count, and the mean x and y from 0 to 1, of a canvas's pixels whose r, g and b obey a rule."""
    script = f"""{{
      const copy = new OffscreenCanvas(it.width, it.height).getContext("2d");
      copy.drawImage(it, 0, 0);
      const {{ data, width, height }} = copy.getImageData(0, 0, it.width, it.height);
      let count = 0, x = 0, y = 0;
      for (let at = 0; at < width * height; at++) {{
        const r = data[4 * at], g = data[4 * at + 1], b = data[4 * at + 2];
        if (data[4 * at + 3] && {rule}) count++, x += (at % width) / width, y += at / width / height;
      }}
      return [count, x / count, y / count];
    }}"""
    return each(tab, f"#{plane} canvas", script)[0]


BLUE, RED = "b > r + 20 && b > g + 5", "r > b + 40 && r > g + 25 && g > b"


def test_the_first_screen_says_who_how_much_and_where(show):
    for name in ("zones", "lobes"):
        tab = show(name, (1366, 660))  # What a browser leaves of 768.
        assert in_sight(tab, "header, .summary, .warnings, .first tbody tr, #viewer")
    assert rows(tab)[0] == ["Both lungs", "5/25", "600", "42", "7.0", "30", "5.0", "12", "2.0"]
    assert rows(tab)[-1] == LEFT_LOWER
    assert texts(tab, ".tiles strong") == ["7.0%", "5.0%", "2.0%", "600 ml", "48 ml", "2"]
    assert {"Patient Doe Jo", "Age 61 years", "Sex female", "Accession number A77"} < set(texts(tab, ".identity div"))
    (words,) = texts(tab, "body")
    assert "would do as well." in words and "--" not in words
    assert all(part in words for part in ("Not a medical device", "any cause", "too thick", "infection 1.2.3"))


def test_three_planes_show_the_findings_where_they_are(show):
    tab = show("lobes")
    assert texts(tab, "#axial figcaption") == ["Image 11 · 10.0 cm² marked"]
    filled, x, y = painted(tab, "axial", BLUE)
    assert x < 0.4 and y < 0.5  # The patient's right, and the front.
    tab.click(*point(tab, "#axial canvas", x, y))
    assert texts(tab, "#axial .readout") == ["right upper lobe, ground-glass"]
    assert max(painted(tab, "coronal", BLUE)[1:]) < 0.4 and max(painted(tab, "sagittal", BLUE)[1:]) < 0.5
    assert painted(tab, "sagittal", RED)[0] == 0

    tab.press("o")
    assert 0 < painted(tab, "axial", BLUE)[0] < filled / 4
    tab.press("o")
    assert painted(tab, "axial", BLUE)[0] == 0
    tissue = painted(tab, "axial", "Math.abs(r - 219) < 4")[0]  # 40 HU in the lung window.
    tab.click(*point(tab, "button[value=mediastinal]"))
    assert painted(tab, "axial", "Math.abs(r - 128) < 8")[0] == pytest.approx(tissue, rel=0.3) and tissue > 10_000


def test_the_keyboard_reaches_every_control_and_up_goes_one_way(show):
    tab = show("lobes", (683, 330))  # 1366 x 768 at 200%.
    controls = "[...document.querySelectorAll('button, input, canvas, #chart')].filter((it) => it.offsetParent)"
    for number in range(tab.js(f"{controls}.length")):
        tab.press("Tab")
        at, kind = tab.js(f"[{controls}.indexOf(document.activeElement), document.activeElement.localName]")
        assert at == number
        if kind != "button":
            before = place(tab)[AXIAL]
            tab.press("ArrowDown", "ArrowDown", "ArrowUp")
            assert place(tab)[AXIAL] == before - 1
            assert kind == "div" or in_sight(tab, "#viewer")
    tab.press("Shift+Tab", "Enter")
    assert texts(tab, "#axial figcaption") == texts(tab, ".keys .note")[-1:]
    assert in_sight(tab, "#axial canvas, .toolbar")
    tab.press("Home")
    assert texts(tab, "#axial figcaption") == ["Image 2 · no lung"]
    each(tab, "button[value=coronal]", "it.focus()")
    before = place(tab)
    tab.press("Enter", "ArrowUp")
    assert in_sight(tab, "#coronal canvas") and np.subtract(place(tab), before).tolist() == [0, 1, 0]


def test_a_trackpad_moves_a_few_slices_and_a_pinch_zooms(show):
    tab = show("thin")
    middle, start = point(tab, "#axial canvas"), place(tab)[AXIAL]
    tab.wheel(*middle, [120, 120])
    assert place(tab)[AXIAL] == start - 2
    tab.wheel(*middle, [5] * 58)
    assert 2 <= start - 2 - place(tab)[AXIAL] <= 6
    before = place(tab)
    tab.wheel(*middle, [-10] * 3, control=True)
    assert zoom(tab) > 1.2 and place(tab) == before
    tab.click(*point(tab, "#chart", down=0.1))
    assert zoom(tab) == 1 and in_sight(tab, "#viewer") and place(tab)[AXIAL] >= 23
    size = painted(tab, "axial", BLUE)[0]
    tab.press("+")
    zoomed, _, y = painted(tab, "axial", BLUE)
    tab.press("Shift+ArrowUp")
    assert zoomed > 1.5 * size and painted(tab, "axial", BLUE)[2] > y + 0.05

    labels = boxes(tab, "#chart text")
    assert len(labels) == 28 and min(label["height"] for label in labels) > 10
    for one, other in combinations(labels, 2):
        assert any(one[a] >= other[b] or other[a] >= one[b] for a, b in (("top", "bottom"), ("left", "right")))
    assert [row[0] for row in rows(tab)] == ["Both lungs", "Right lung", "Left lung"]
    assert "Top of the scan" in each(tab, "#chart", "it.textContent")[0]


def test_a_phone_shows_every_figure_and_takes_swipes(show):
    tab = show("lobes", (390, 844))
    assert tab.js("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert in_sight(tab, ".first td") and rows(tab)[-1] == LEFT_LOWER
    (x, y), before = point(tab, "#axial canvas"), place(tab)[AXIAL]
    tab.touch([(x, y + 10 * step) for step in range(5)])
    assert place(tab)[AXIAL] == before - 3
    tab.touch([(x + 10 * step, y) for step in range(4)])
    assert place(tab)[AXIAL] == before - 1
    tab.touch(*([(x + side * reach, y) for reach in (30, 45, 60)] for side in (-1, 1)))
    assert zoom(tab) == pytest.approx(2, rel=0.05) and place(tab)[AXIAL] == before - 1


@pytest.mark.parametrize("paper", browsers.PAPER_CM)
def test_print_has_the_whole_table_and_the_patient_on_every_page(show, paper):
    command = [program("pdftotext"), "-layout", "-enc", "UTF-8", "-", "-"]
    text = subprocess.run(command, input=show("lobes").pdf(paper), capture_output=True, check=True).stdout.decode()
    sheets = [" ".join(sheet.split()) for sheet in text.split("\f")[:-1]]
    assert len(sheets) > 1 and all("Doe Jo" in sheet and "A77" in sheet for sheet in sheets)
    assert " ".join(LEFT_LOWER) in sheets[0] and "Consolidation" in sheets[0]


def test_names_and_tags_stay_text_and_many_classes_fit_a_phone(show):
    tab = show("odd", (390, 844))
    for part in (".identity", ".summary", ".warnings", ".legend", "thead", ".source"):
        assert ODD in texts(tab, part)[0]
    assert "Lung volume (partial)" in texts(tab, ".tiles h3")
    assert tab.js("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_a_picture_from_a_binary_model_shows_only_what_is_known(show):
    tab = show("picture", (2560, 1440))
    assert texts(tab, ".tiles strong") == ["12.5%"] and rows(tab)[1] == ["Right lung", "25.0"]
    assert texts(tab, ".pane figcaption") == ["One slice · 12.5% of the lung marked"]
    assert boxes(tab, "canvas")[0]["width"] > 1500 and boxes(tab, "input")[0]["width"] == 0
