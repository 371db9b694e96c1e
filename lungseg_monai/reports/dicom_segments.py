"""A result as a list of segments: what ``seg.dcm`` draws and ``sr.dcm`` measures, in coded terms."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungseg_monai.core.colours import Colour, label_colours
from lungseg_monai.core.result import LUNG_LABELS, ModelInfo, Result
from lungseg_monai.reports.dicom_source import short_text
from lungseg_monai.reports.measurements import SIDES
from lungseg_monai.reports.summary import Report

PRIVATE_SCHEME = "99LUNGSEG"
PERCENT_OF_LUNG = Code("lung-percent", PRIVATE_SCHEME, "Extent as percent of lung volume")
"""The standard has such a term for cavities and calcification, but none for opacities."""

_MILLILITRE, _PERCENT = Code("mL", "UCUM", "milliliter"), codes.UCUM.Percent
VOLUME = (codes.SCT.Volume, _MILLILITRE)
_SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
_FINDINGS = {
    "infection": codes.DCM.AbnormalOpacity,
    "ground-glass": codes.DCM.GroundGlassOpacity,
    "consolidation": Code("95436008", "SCT", "Lung consolidation"),
}

Figures = dict[tuple[Code, Code], Any]
"""Values by concept and unit; None where there is no lung to measure in."""


@dataclass(frozen=True, kw_only=True)
class Segment:
    """
    Args:
        label_map: the name of the result's map that holds the segment, as ``value``.
        kind: what it is. An anatomical structure is its own ``site``.
        figures: the same keys for every segment, since 3D Slicer shows them as the columns of one table.
    """

    name: str
    label_map: str
    value: int
    colour: Colour
    model: ModelInfo
    kind: Code
    site: Code
    side: Code
    figures: Figures

    @property
    def is_anatomy(self) -> bool:
        return self.kind == self.site


def list_segments(result: Result, report: Report) -> list[Segment]:
    """The right and the left lung, and then the classes of infection, which overlap them."""
    lungs = [
        Segment(
            name=LUNG_LABELS[value],
            label_map="lungs",
            value=value,
            colour=colour,
            model=result.models["lungs"],
            kind=codes.SCT.Lung,
            site=codes.SCT.Lung,
            side=_SIDES[side],
            figures=_figures(report["sides"][side]),
        )
        for side, (value, colour) in zip(SIDES, label_colours(LUNG_LABELS).items(), strict=True)
    ]
    findings = [
        Segment(
            name=result.findings.labels[value],
            label_map="infection",
            value=value,
            colour=colour,
            model=result.models["infection"],
            kind=_FINDINGS.get(result.findings.labels[value], codes.SCT.Lesion),
            site=codes.SCT.Lung,
            side=codes.SCT.Bilateral,
            figures=_figures(report, only=result.findings.labels[value]),
        )
        for value, colour in label_colours(result.findings.labels).items()
    ]
    return lungs + findings


def _figures(region: Report, only: str | None = None) -> Figures:
    """The volume of a region of the report, or of one class in it, and the infection inside that volume.

    Each figure has a concept of its own, because dcmqi drops the finding site of a single measurement.
    """

    def infection(part: Report) -> Mapping[str, float | None]:
        return part["classes"][only] if only else {"ml": part["infection_ml"], "percent": part["infection_percent"]}

    whole = infection(region)
    figures = {
        VOLUME: whole["ml"] if only else region["lung_ml"],
        (_concept("ml:infection", "Volume of infection"), _MILLILITRE): whole["ml"],
        (PERCENT_OF_LUNG, _PERCENT): whole["percent"],
    }
    parts = [
        (name, name, extent if only in (None, name) else {"ml": 0.0, "percent": 0.0})
        for name, extent in region["classes"].items()
        if name != "infection"  # The one class of a binary model, which stands above.
    ]
    for zone, inside in (region["zones"] or {}).items():
        parts.append((f"{zone}-zone", f"infection in the {zone} zone", infection(inside)))
    for key, words, extent in parts:
        figures[_concept(f"ml:{key}", f"Volume of {words}"), _MILLILITRE] = extent["ml"]
        figures[_concept(f"%:{key}", f"Percent of lung with {words}"), _PERCENT] = extent["percent"]
    return figures


def _concept(value: str, meaning: str) -> Code:
    return Code(short_text(value), PRIVATE_SCHEME, short_text(meaning))
