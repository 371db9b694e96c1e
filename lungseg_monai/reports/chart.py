"""The apex-to-base chart, as shapes that the page and the PDF both draw.

It is as high as the coronal view beside it, so each bar lies level with the band of lung that it describes.
"""

from dataclasses import dataclass, field
from typing import Literal

from lungseg_monai.reports.page import Page

WIDTH = 240.0
_BAR, _GAP, _TRACK = 88.0, 2.0, "#e9edf1"


@dataclass(frozen=True)
class Chart:
    """Boxes are (x, top, width, height, colour) and labels (x, middle, text, anchor). Heights run from 0 down to 1."""

    boxes: list[tuple[float, float, float, float, str]] = field(default_factory=list)
    labels: list[tuple[float, float, str, Literal["start", "end"]]] = field(default_factory=list)


def apex_to_base(page: Page) -> Chart:
    """Stacked bars that grow outwards from the midline to 100% of the band, the right lung's to the left."""
    chart = Chart()
    for level in page.levels():
        band = level.bottom - level.top
        top, height = level.top + 0.08 * band, 0.84 * band
        for side, direction in (("right", -1), ("left", 1)):
            if not level.sides[side]:
                continue
            start = WIDTH / 2 + direction * _GAP
            chart.boxes.append((min(start, start + direction * _BAR), top, _BAR, height, _TRACK))
            total = sum(percent for _, percent in level.sides[side])
            text = "<1%" if 0 < total < 1 else f"{total:.0f}%"
            chart.labels.append(
                (start + direction * (_BAR + _GAP), top + height / 2, text, "start" if direction > 0 else "end")
            )
            for colour, percent in level.sides[side]:
                end = start + direction * _BAR * percent / 100
                if percent:
                    chart.boxes.append((min(start, end), top, abs(end - start), height, colour))
                start = end
    return chart
