"""``report.html``: one file that needs no network."""

import weakref
from base64 import b64encode
from pathlib import Path

from lungseg_monai.reports import chart
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.templating import write_page
from lungseg_monai.reports.viewer_volume import viewer_volume
from lungseg_monai.reports.views import View


def write_html(page: Page, path: Path) -> None:
    """A template's macros hold its values in a cycle, so the large ones must not wait there for the collector."""
    of_lungs = "sides" in page.report
    by_height, volume = chart.apex_to_base(page) if of_lungs else None, viewer_volume(page)
    write_page(
        "report.html",
        path,
        title=page.title,
        page=weakref.proxy(page),
        report=page.report,
        volume=volume,
        address=_address,
        by_height=by_height,
        chart_span=by_height and chart.height_span(by_height),
        lung_span=page.views.depth(page.measured.borders(1)).tolist(),
        histogram=chart.histogram(page) if of_lungs else None,
        chart_width=chart.WIDTH,
        chart_font=chart.FONT_SIZE,
    )
    volume.clear()


def _address(view: View) -> str:
    return f"data:image/jpeg;base64,{b64encode(view.blended_jpeg).decode()}"
