"""The page of a few-shot result, whose classes are the user's own and may lie anywhere in the body."""

import numpy as np

from lungseg_monai.core.colours import LUNG_OUTLINE, css
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.summary import Report
from lungseg_monai.reports.tables import Row, Table
from lungseg_monai.reports.wording import MISSING, capital, listing


class MaskPage(Page):
    title = "Outlined classes on chest CT"

    def _lay_out(self) -> list[int]:
        report, grid = self.report, self.measured.grid
        self.legend = {capital(name): colour for name, colour in self.colours.items()} | {"Lung": css(LUNG_OUTLINE)}
        rows = [
            (Row(capital(name), False, figures), [_ml(figures["ml"]), str(figures["slices"])])
            for name, figures in report["classes"].items()
        ]
        self.main_tables = [Table("Classes", [("Volume", ["ml"]), ("Extent", ["slices"])], rows)]
        self.tiles, self.density_table, self.further_tables, self.shows_zones = [], None, [], False
        self.summary, self.notes = self._summary(), _notes(report)
        volumes = grid.slice_ml(self.result.findings.voxels > 0)
        self._extents = volumes / grid.widths(0) * 10
        return self._key_indices()

    def _summary(self) -> str:
        found = [
            name + ("" if figures["ml"] is None else f", {_ml(figures['ml'])} ml")
            for name, figures in self.report["classes"].items()
            if figures["slices"]
        ]
        text = f"Found: {'; '.join(found)}." if found else "Nothing like the outlines was found."
        if place := self.report.get("next_slice"):
            text += f" To improve it, outline this slice next: {self._slice_names[-place['from_top']].lower()}."
        return text

    def caption(self, index: int) -> str:
        extent = self._extents[index]
        area = f"{extent:.1f} cm² marked" if self.measured.grid.measured else "marked"
        return f"{self._slice_names[index]} · {area if extent else 'none marked'}"

    def method(self) -> str:
        if self.measured.grid.measured:
            return "A volume is that of the voxels in the mask."
        return "The source has no spacing, so there are no millilitres."


def _ml(ml: float | None) -> str:
    """A nodule's volume is in its decimals."""
    return MISSING if ml is None else np.format_float_positional(ml, 2 if ml < 1 else 1 if ml < 100 else 0, trim="-")


def _notes(report: Report) -> list[str]:
    filled, by_source = report.get("filled", {}), dict[str, list[str]]()
    for name in report["classes"]:
        if report["origins"]["mask"] != "model":
            source = "Corrected by a person"
        elif name not in filled:
            source = "Found by the few-shot model"
        elif guide := filled[name]["guide"]:
            source = f"Fitted to the outlines wherever a model finds {guide}"
        else:
            source = "Followed from the outlines, as far as it is joined to them"
        by_source.setdefault(source, []).append(name)
    return [f"{source}: {listing(names)}." for source, names in by_source.items()]
