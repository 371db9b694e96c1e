"""The two charts, as shapes that the page and the PDF both draw. Their size does not depend on the scan's."""

from dataclasses import dataclass, field
from typing import Literal

from lungseg_monai.reports.density import BANDS
from lungseg_monai.reports.measurements import LEVELS, SIDES
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.wording import BAND_NAMES, capital, hu_text

WIDTH, FONT_SIZE = 250.0, 7.0
_TRACK, _AXIS = "#e9edf1", "#8a95a1"
_HEAD, _BAND, _BAR, _GAP = 14.0, 13.0, 96.0, 2.0
_SIDE_COLOURS = {"right": "#007a59", "left": "#b0508a"}


@dataclass(frozen=True)
class Chart:
    """In points from the top left.

    Args:
        boxes: (x, top, width, height, colour).
        labels: (x, middle, text, anchor).
        lines: (points, colour, whether dashed).
    """

    title: str
    note: str
    height: float
    boxes: list[tuple[float, float, float, float, str]] = field(default_factory=list)
    labels: list[tuple[float, float, str, Literal["start", "middle", "end"]]] = field(default_factory=list)
    lines: list[tuple[list[tuple[float, float]], str, bool]] = field(default_factory=list)


def apex_to_base(page: Page) -> Chart | None:
    """Stacked bars that grow outwards from the midline to 100% of the band, the right lung's to the left."""
    report = page.report
    if report["apex_to_base"] is None:
        return None
    top_name = "Top of the scan" if "top" in report["cut_edges"] else "Apex"
    bottom_name = "Bottom of the scan" if "bottom" in report["cut_edges"] else "Base"
    chart = Chart("By height", "Percent of each lung that is marked, at each height.", 2 * _HEAD + LEVELS * _BAND)
    chart.labels.extend([(0, _HEAD / 2, "Right", "start"), (WIDTH, _HEAD / 2, "Left", "end")])
    for middle, name in ((_HEAD / 2, top_name), (chart.height - _HEAD / 2, bottom_name)):
        chart.labels.append((WIDTH / 2, middle, name, "middle"))
    for side, direction in zip(SIDES, (-1, 1), strict=True):
        classes = report["apex_to_base"][side]
        for level, shares in enumerate(zip(*classes.values(), strict=True)):
            if None in shares:
                continue
            top, height, start = _HEAD + level * _BAND + 1, _BAND - 2, WIDTH / 2 + direction * _GAP
            chart.boxes.append((min(start, start + direction * _BAR), top, _BAR, height, _TRACK))
            text = "<1%" if 0 < sum(shares) < 1 else f"{sum(shares):.0f}%"
            place = start + direction * (_BAR + _GAP), top + height / 2
            chart.labels.append((*place, text, "start" if direction > 0 else "end"))
            for name, share in zip(classes, shares, strict=True):
                end = start + direction * _BAR * share / 100
                if share:
                    chart.boxes.append((min(start, end), top, abs(end - start), height, page.colours[name]))
                start = end
    return chart


def height_span(chart: Chart) -> tuple[float, float]:
    """Where the lungs begin and end in the chart by height, as shares of it."""
    return _HEAD / chart.height, 1 - _HEAD / chart.height


def histogram(page: Page) -> Chart | None:
    """A line for each lung, over the bands of aeration."""
    figures = page.report["histogram"]
    if figures is None:
        return None
    first, step = figures["from_hu"], figures["step_hu"]
    lungs = {side: figures["percent"][side] for side in SIDES if figures["percent"][side]}
    chart = Chart("Histogram", f"Percent of each lung, in steps of {step} HU.", 130)
    left, top, bottom, last = 22.0, 4.0, chart.height - 14, first + step * len(figures["percent"]["both"])
    ceiling = 10 * -(-max(map(max, lungs.values())) // 10)

    def place(hu: float, share: float) -> tuple[float, float]:
        return left + (WIDTH - left) * (hu - first) / (last - first), bottom - (bottom - top) * share / ceiling

    borders = [*list(BANDS.values())[1:], last]
    for number, (band, start, end) in enumerate(zip(list(BANDS)[1:], borders, borders[1:], strict=False)):
        x, width = place(start, 0)[0], place(end, 0)[0] - place(start, 0)[0]
        if number % 2 == 0:
            chart.boxes.append((x, top, width, bottom - top, _TRACK))
        chart.labels.append((x + width - 3, top + 7, BAND_NAMES[band], "end"))
        chart.labels.append((x, bottom + 8, hu_text(start), "middle"))
    chart.labels.append((WIDTH, bottom + 8, "HU", "end"))
    chart.labels.extend((left - 3, place(0, at)[1], f"{at:g}%", "end") for at in (0, ceiling / 2, ceiling))
    chart.lines.append(([(left, top), (left, bottom), (WIDTH, bottom)], _AXIS, False))
    for row, (side, shares) in enumerate(lungs.items()):
        style, middle = (_SIDE_COLOURS[side], side == "left"), top + 26 + 11 * row
        chart.lines.append(([place(first + step * (at + 0.5), share) for at, share in enumerate(shares)], *style))
        chart.lines.append(([(WIDTH - 48, middle), (WIDTH - 30, middle)], *style))
        chart.labels.append((WIDTH - 26, middle, capital(side), "start"))
    return chart
