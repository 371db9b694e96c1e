"""What the HTML page, the PDF and the DICOM captures all show, ready to be laid out."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydicom import Dataset

from lungseg_monai.core.colours import EFFUSION, LUNG_OUTLINE, css, label_colours
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import LUNG_WINDOW, Scan
from lungseg_monai.reports import tables
from lungseg_monai.reports.lesions import LEAST_LESION_ML
from lungseg_monai.reports.measurements import Measurements
from lungseg_monai.reports.summary import Report
from lungseg_monai.reports.views import Views
from lungseg_monai.reports.wording import capital, clinical_warnings, hu_text, percent_text
from lungseg_monai.scans.dicom.header import text

TITLE = "Lung involvement on chest CT"
_MOST_KEY_SLICES = 6
_KEY_GAP, _KEY_LEAST = 0.08, 0.05
"""Key slices lie this share of the lungs' height apart, and hold this share of what the first does."""

_SPELLINGS = {"uid": "UID", "hu": "HU", "mm": "(mm)", "number": "series number"}
_SEXES = {"M": "male", "F": "female", "O": "other"}
_AGE_UNITS = {"Y": "years", "M": "months", "W": "weeks", "D": "days"}


class Page:
    """
    Attributes:
        key_slices: by index, from the apex down. There are none for lungs that may be clear.
        start: the voxel that the three planes first go through: in the most affected slice's infection, if any.
    """

    title = TITLE

    def __init__(self, result: Result, measured: Measurements, report: Report, *, anonymous: bool = False) -> None:
        if not measured.has_lobes:
            result = replace(result, maps={name: found for name, found in result.maps.items() if name != "lobes"})
        self.result, self.report, self.measured = result, report, measured
        self.identity = {"Case": report["case"]} | ({} if anonymous else _patient(result.scan))
        self.warnings = clinical_warnings(report)
        labels = result.findings.labels
        self.colours = {labels[value]: css(rgb) for value, rgb in label_colours(labels).items()}
        self._slice_names = _slice_names(result.scan)
        keys = self._lay_out()
        self.start = [(part.start + part.stop) // 2 for part in measured.box]
        self.start[2] -= (self.start[2] - measured.box[2].start) // 2  # Between the lungs there is nothing to see.
        if keys:
            marked = result.findings.voxels[keys[0]] > 0
            row = int(marked.sum(axis=1).argmax())
            columns = np.flatnonzero(marked[row])
            self.start = [keys[0], row, int(columns[len(columns) // 2])]
        self.views = Views(result, measured)
        self.key_slices = {index: self.views.axial(index) for index in sorted(keys, reverse=True)}
        self.coronal = None if measured.single_slice else self.views.coronal(self.start[1], zones=self.shows_zones)

    def _lay_out(self) -> list[int]:
        """Sets what depends on the kind of report, and returns the key slices, the most affected first."""
        report = self.report
        if report["effusion_ml"]:
            self.colours["effusion"] = css(EFFUSION)
        outline = {"Lobes" if report["lobes"] else "Lung": css(LUNG_OUTLINE)}
        self.legend = {capital(name): colour for name, colour in self.colours.items()} | outline
        self.tiles, self.density_table = tables.tiles(report), tables.density_table(report)
        self.main_tables, self.further_tables = tables.main_tables(report), tables.further_tables(report)
        self.summary, self.notes = report["summary"], report["notes"]
        self.shows_zones = bool(report["zones"]) and not report["lobes"]
        self._extents = self._slice_extents()
        return [] if report["within_false_alarms"] else self._key_indices()

    def _slice_extents(self) -> np.ndarray:
        """Each slice's infection in cm² or, with no spacing, in percent of its lung; NaN where it has no lung."""
        volumes, grid = self.measured.volumes.sum(axis=0), self.measured.grid
        whole = grid.widths(0) / 10 if grid.measured else volumes[:, 0] / 100
        return volumes[:, 1:].sum(axis=1) / np.where(volumes[:, 0] > 0, whole, np.nan)

    def _key_indices(self) -> list[int]:
        """The highest peaks of the figure in the captions, so that no neighbour of a key slice shows more."""
        extents, heights = np.nan_to_num(self._extents).round(9), self.measured.grid.centres(0)
        around = np.pad(extents, 1)
        is_peak = (extents >= around[:-2]) & (extents > around[2:])
        peaks = np.flatnonzero(is_peak & (extents > _KEY_LEAST * extents.max()))
        gap = _KEY_GAP * np.ptp(self.measured.borders(1))
        keys: list[int] = []
        for index in sorted(peaks.tolist(), key=lambda index: (-extents[index], -index)):
            if all(abs(heights[index] - heights[key]) >= gap for key in keys):
                keys.append(index)
        return keys[:_MOST_KEY_SLICES]

    def caption(self, index: int) -> str:
        extent, unit = self._extents[index], " cm²" if self.measured.grid.measured else "% of the lung"
        finding = "no lung" if np.isnan(extent) else f"{percent_text(extent)}{unit} marked" if extent else "none marked"
        return f"{self._slice_names[index]} · {finding}"

    def details(self) -> list[tuple[str, str]]:
        """The source, the models and the software."""
        series = {key: value for key, value in self.report["series"].items() if key != "chosen_by"}
        details = [(_heading(key), _text(value)) for key, value in series.items() if value not in (None, "", [])]
        roles: dict[str, list[str]] = {}
        for role, model in self.report["models"].items():
            roles.setdefault("{name} {version}, SHA-256 {sha256}".format(**model), []).append(role.replace("_", "-"))
        details += [(f"{capital(', '.join(names))} model", model) for model, names in roles.items()]
        return [*details, ("Software", "{name} {version}".format(**self.report["software"]))]

    def method(self) -> str:
        sentences = ["Percentages are of the lung in the same region, infection included."]
        if self.report["lesions"]:
            sentences.append(f"Specks under {LEAST_LESION_ML} ml are not counted as lesions.")
        if self.measured.grid.measured:
            sentences.append("The lung window is {} to {} HU.".format(*map(hu_text, LUNG_WINDOW)))
        else:
            sentences.append("The source has no spacing, so there are no millilitres.")
            sentences.append("It is taken to show the patient's right on the left.")
        return " ".join(sentences)


def _patient(scan: Scan) -> dict[str, str]:
    if not scan.headers:
        return {}
    header = scan.headers[0]
    date = text(header, "StudyDate")
    fields = {
        "Patient": " ".join(text(header, "PatientName").replace("^", " ").replace("=", " / ").split()),
        "Patient ID": text(header, "PatientID"),
        "Age": _age(header),
        "Sex": _SEXES.get(text(header, "PatientSex").upper(), ""),
        "Study date": f"{date[:4]}-{date[4:6]}-{date[6:]}" if len(date) == 8 else date,
        "Accession number": text(header, "AccessionNumber"),
    }
    return {label: value for label, value in fields.items() if value}


def _age(header: Dataset) -> str:
    """As the scan states it, or else from the dates of birth and study."""
    age, born, day = (text(header, keyword) for keyword in ("PatientAge", "PatientBirthDate", "StudyDate"))
    if age[:-1].isdecimal() and age[-1] in _AGE_UNITS and int(age[:-1]):
        return f"{int(age[:-1])} {_AGE_UNITS[age[-1]]}"
    if (
        len(born) == len(day) == 8
        and (born + day).isdecimal()
        and 0 < (years := (int(day) - int(born)) // 10_000) < 115
    ):
        return f"{years} years"
    return ""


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
