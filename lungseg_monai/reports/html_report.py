"""``report.html``: one file that needs no network."""

from base64 import b64encode
from functools import cache
from pathlib import Path

import jinja2

from lungseg_monai.reports import chart
from lungseg_monai.reports.page import TITLE, Page
from lungseg_monai.reports.viewer_volume import viewer_volume


def write_html(page: Page, path: Path) -> None:
    by_height = chart.apex_to_base(page)
    text = _template().generate(
        title=TITLE,
        page=page,
        report=page.report,
        volume=viewer_volume(page),
        by_height=by_height,
        chart_span=by_height and chart.height_span(by_height),
        lung_span=page.views.depth(page.measured.borders(1)).tolist(),
        histogram=chart.histogram(page),
        chart_width=chart.WIDTH,
        chart_font=chart.FONT_SIZE,
    )
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(text)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lungseg_monai.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["address"] = lambda view: f"data:image/jpeg;base64,{b64encode(view.blended_jpeg).decode()}"
    return environment.get_template("report.html")
