"""What the HTML page and the PDF both show, ready to be laid out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lungseg_monai.core.colours import LUNG_OUTLINE, css, label_colours
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import LUNG_WINDOW, Scan
from lungseg_monai.reports.measurements import LEVELS, Measurements, percent
from lungseg_monai.reports.summary import Report
from lungseg_monai.reports.views import View, Views
from lungseg_monai.reports.wording import capital, findings, ml_text, percent_text, regions

TITLE = "Lung involvement on chest CT"
_KEY_SLICES = 6
_SPELLINGS = {"uid": "UID", "hu": "HU", "mm": "(mm)", "number": "series number"}


@dataclass(frozen=True)
class Tile:
    """One headline figure."""

    name: str
    figure: str
    notes: list[str]
    colour: str | None


@dataclass(frozen=True)
class Level:
    """One band of the apex-to-base chart: its place in the coronal view, and by side each class's (colour, percent)."""

    top: float
    bottom: float
    sides: dict[str, list[tuple[str, float]]]


class Page:
    def __init__(self, result: Result, measured: Measurements, report: Report, *, anonymous: bool = False) -> None:
        self.report, self.measured = report, measured
        self.views = Views(result, measured)
        self.colours = {
            result.findings.labels[value]: css(rgb) for value, rgb in label_colours(result.findings.labels).items()
        }
        self.legend = {capital(name): colour for name, colour in self.colours.items()} | {"Lung": css(LUNG_OUTLINE)}
        self.identity = {"Case": report["case"]} | ({} if anonymous else _patient(result.scan))
        self.coronal: View | None = None if measured.single_slice else self.views.coronal()
        self.key_slices = {index: self.views.axial(index) for index in self._key_indices()}
        self._slice_names = _slice_names(result.scan)

    def _key_indices(self) -> list[int]:
        """From the apex down, the most infected slice in each sixth of the lungs, or the middle one if it is clear."""
        box, infection = self.measured.box[0], self.measured.volumes[:, :, 1:].sum(axis=(0, 2))
        bands = np.array_split(np.arange(box.start, box.stop)[::-1], min(_KEY_SLICES, box.stop - box.start))
        return [int(band[infection[band].argmax() if infection[band].any() else len(band) // 2]) for band in bands]

    def caption(self, index: int) -> str:
        volumes = self.measured.volumes[:, index].sum(axis=0)
        share = percent(volumes[1:].sum(), volumes[0])
        finding = "no lung" if share is None else f"{percent_text(share)}% infected"
        return f"{self._slice_names[index]} · {finding}"

    def tiles(self) -> list[Tile]:
        tiles = []
        for name, values in findings(self.report).items():
            notes = ["of the lung" if values["ml"] is None else f"of the lung, {ml_text(values['ml'])} ml"]
            if likely := (self.report["ranges"] or {}).get(name):
                notes.append("likely {} to {}%".format(*map(percent_text, likely["percent"])))
                if likely["ml"]:
                    notes.append("{} to {} ml".format(*map(ml_text, likely["ml"])))
            tiles.append(Tile(capital(name), f"{percent_text(values['percent'])}%", notes, self.colours.get(name)))
        if self.measured.grid.measured:
            sides = ", ".join(f"{side} {ml_text(lung['lung_ml'])}" for side, lung in self.report["sides"].items())
            name = "Lung volume (partial)" if self.report["partial"] else "Lung volume"
            tiles.append(Tile(name, f"{ml_text(self.report['lung_ml'])} ml", [sides], None))
        return tiles

    def table(self) -> tuple[list[tuple[str, list[str]]], list[tuple[bool, list[str]]]]:
        """The column groups with their units, then each row with whether it is a zone."""
        has_ml = self.measured.grid.measured
        groups = [("Lung", ["ml"])] if has_ml else []
        groups += [(capital(name), ["ml", "%"] if has_ml else ["%"]) for name in findings(self.report)]
        rows = []
        for name, zone, figures in regions(self.report):
            cells = [f"{capital(zone)} zone" if zone else name] + [ml_text(figures["lung_ml"])] * has_ml
            for values in findings(figures).values():
                cells += [ml_text(values["ml"])] * has_ml + [percent_text(values["percent"])]
            rows.append((zone is not None, cells))
        return groups, rows

    def levels(self) -> list[Level]:
        depths = self.views.depth(self.measured.borders(LEVELS)).tolist()
        return [
            Level(
                depths[level],
                depths[level + 1],
                {
                    side: [(self.colours[name], at[level]) for name, at in classes.items() if at[level] is not None]
                    for side, classes in self.report["apex_to_base"].items()
                },
            )
            for level in range(LEVELS)
        ]

    def details(self) -> list[tuple[str, str]]:
        """The source, the models and the software."""
        series = self.report["series"].items()
        details = [(_heading(key), _text(value)) for key, value in series if value not in (None, "", [])]
        for role, model in self.report["models"].items():
            details.append((f"{capital(role)} model", "{name} {version}, SHA-256 {sha256}".format(**model)))
        return [*details, ("Software", "{name} {version}".format(**self.report["software"]))]

    def method(self) -> str:
        sentences = ["Percentages are of the lung in the same region, infection included."]
        if not self.measured.single_slice:
            sentences.append("Zones are thirds of each lung's height, not lobes.")
        if self.measured.grid.measured:
            sentences.append("Pictures show {} to {} HU.".format(*LUNG_WINDOW))
        else:
            sentences.append("The source has no spacing, so there are no millilitres.")
            sentences.append("It is taken to show the patient's right on the left.")
        return " ".join(sentences)


def _patient(scan: Scan) -> dict[str, str]:
    if not scan.headers:
        return {}
    name, number, date = (str(scan.headers[0].get(key) or "") for key in ("PatientName", "PatientID", "StudyDate"))
    fields = {
        "Patient": " ".join(name.replace("^", " ").replace("=", " / ").split()),
        "Patient ID": number,
        "Study date": f"{date[:4]}-{date[4:6]}-{date[6:]}" if len(date) == 8 else date,
    }
    return {label: value for label, value in fields.items() if value}


def _slice_names(scan: Scan) -> list[str]:
    """What to call each upright slice: by the number that a PACS shows for it, where it has one."""
    count = len(scan.hu)
    stored = scan.grid.to_upright(np.broadcast_to(np.arange(scan.grid.shape[2]), scan.grid.shape))[:, 0, 0]
    numbers = [header.get("InstanceNumber") for header in scan.headers]
    if len(set(numbers) - {None, ""}) == len(set(stored)) == count == scan.grid.shape[2]:
        return [f"Image {numbers[index]}" for index in stored]
    return [f"Slice {count - index} of {count} from the top" if count > 1 else "One slice" for index in range(count)]


def _heading(key: str) -> str:
    return capital(" ".join(_SPELLINGS.get(word, word) for word in key.split("_")))


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
