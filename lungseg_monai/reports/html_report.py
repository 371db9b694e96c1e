"""``report.html``: one file that needs no network."""

from base64 import b64encode
from functools import cache
from pathlib import Path

import jinja2
import numpy as np

from lungseg_monai.reports import chart
from lungseg_monai.reports.page import TITLE, Page

MOST_SLICES = 120
"""The page holds this many evenly spread slices at most, and the key slices."""


def write_html(page: Page, path: Path) -> None:
    box, bounds = page.measured.box[0], page.measured.slice_bounds()
    stride = -(-(box.stop - box.start) // MOST_SLICES)
    depths = page.views.depth((bounds[:-1] + bounds[1:]) / 2)
    indices = sorted({*range(box.start, box.stop, stride), *page.key_slices}, reverse=True)
    slices = []
    for index in indices:
        view = page.key_slices.get(index) or page.views.axial(index)
        slices.append(
            {
                "grey": _address(view.jpeg(), "jpeg"),
                "overlay": _address(view.overlay_png(), "png"),
                "caption": page.caption(index),
                "depth": round(float(depths[index]), 4),
            }
        )
    keys = [indices.index(index) for index in page.key_slices]
    worst = np.argmax([page.measured.volumes[:, index, 1:].sum() for index in page.key_slices])
    text = _template().render(
        title=TITLE,
        page=page,
        report=page.report,
        slices=slices,
        stride=stride,
        keys=keys,
        first=keys[worst] if page.report["infection_percent"] else len(slices) // 2,
        coronal=page.coronal
        and {"grey": _address(page.coronal.jpeg(), "jpeg"), "overlay": _address(page.coronal.overlay_png(), "png")},
        chart=page.coronal and chart.apex_to_base(page),
        chart_width=chart.WIDTH,
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def _address(picture: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{b64encode(picture).decode()}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lungseg_monai.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")
