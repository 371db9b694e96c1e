"""A report's figures as coded measurements."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Any

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungseg_monai.reports.density import BANDS
from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import short_text
from lungseg_monai.reports.lesions import SUBPLEURAL_MM
from lungseg_monai.reports.measurements import LOBES, SIDES, ZONES, Measurements, percent
from lungseg_monai.reports.summary import Report
from lungseg_monai.reports.wording import BAND_NAMES, side_score

PRIVATE_SCHEME = "99LUNGSEG"
PERCENT_OF_LUNG = Code("lung-percent", PRIVATE_SCHEME, "Extent as percent of lung volume")
"""The standard has such a term for cavities and calcification, but none for opacities."""

_ML, _PERCENT, _NUMBER = Code("mL", "UCUM", "milliliter"), codes.UCUM.Percent, codes.UCUM.NoUnits
_NONE = {"ml": 0.0, "percent": 0.0}

Figures = dict[tuple[Code, Code], Any]
"""Values by concept and unit. Each figure has a concept of its own, because dcmqi drops a measurement's site."""


def segment_figures(segments: Sequence[Segment], report: Report, measured: Measurements) -> list[Figures]:
    """3D Slicer shows these as the rows of one table, filled from the left under the first row's headings.

    So all have the same figures of extent, and then as many of the first one's further figures as they can give.
    """
    extents = [_extent(segment, report, measured) for segment in segments]
    further = [_further(segment, report) for segment in segments]
    common = [key for key in extents[0] if all(extent.get(key) is not None for extent in extents)]
    known = [key for key, value in further[0].items() if value is not None]
    return [
        {key: extent[key] for key in common}
        | dict(takewhile(lambda pair: pair[1] is not None, ((key, more.get(key)) for key in known)))
        for extent, more in zip(extents, further, strict=True)
    ]


def whole_figures(report: Report) -> Figures:
    """Those of both lungs together."""
    lesions = report["lesions"] or {}
    figures = {
        (codes.SCT.Volume, _ML): report["lung_ml"],
        **_infection(_all_infection(report)),
        **_density(report),
        (_concept("total-score", "CT severity score, of 25"), _NUMBER): report["severity_score"],
        **_effusion(report),
        (_concept("lesions", "Number of lesions"), _NUMBER): lesions.get("count"),
        (_concept("ml:largest", "Volume of the largest lesion"), _ML): lesions.get("largest_ml"),
        (_concept("%:subpleural", f"Percent of infection within {SUBPLEURAL_MM} mm of the pleura"), _PERCENT): (
            lesions.get("subpleural_percent")
        ),
    }
    return {key: value for key, value in figures.items() if value is not None}


def _region(segment: Segment, report: Report) -> Report:
    if segment.label_map == "lungs":
        return report["sides"][SIDES[segment.value - 1]]
    return report["lobes"][LOBES[segment.value - 1]] if segment.label_map == "lobes" else report


def _extent(segment: Segment, report: Report, measured: Measurements) -> Figures:
    """A segment's volume and the infection inside it: in all, by class and by zone."""
    region = _region(segment, report)

    def inside(part: Report) -> Mapping[str, float | None]:
        if segment.is_anatomy:
            return _all_infection(part)
        return part["classes"][segment.name] if segment.label_map == "infection" else _NONE

    volume = {"infection": inside(region)["ml"], "effusion": report["effusion_ml"]}
    figures = {(codes.SCT.Volume, _ML): volume.get(segment.label_map, region["lung_ml"]), **_infection(inside(region))}
    parts = [
        (name, name, extent if segment.is_anatomy or name == segment.name else _NONE)
        for name, extent in region["classes"].items()
        if name != "infection"  # The one class of a binary model, which stands above.
    ]
    if report["zones"]:
        is_lobe = segment.label_map == "lobes"
        zones = _lobe_zones(segment.value, measured) if is_lobe else list(map(inside, region["zones"].values()))
        parts += [(f"{z}-zone", f"infection in the {z} zone", part) for z, part in zip(ZONES, zones, strict=True)]
    for key, words, extent in parts:
        figures[_concept(f"ml:{key}", f"Volume of {words}"), _ML] = extent["ml"]
        figures[_concept(f"%:{key}", f"Percent of lung with {words}"), _PERCENT] = extent["percent"]
    return figures


def _lobe_zones(value: int, measured: Measurements) -> list[Mapping[str, float | None]]:
    side = SIDES.index(LOBES[value - 1].split("_")[0])
    infection, lung = measured.zones(lobe=value)[side, :, 1:].sum(axis=1), measured.zones()[side, :, 0]
    return [{"ml": measured.ml(ml), "percent": percent(ml, whole)} for ml, whole in zip(infection, lung, strict=True)]


def _further(segment: Segment, report: Report) -> Figures:
    if not segment.is_anatomy:
        return {}
    region = _region(segment, report)
    score = region["score"] if segment.label_map == "lobes" else side_score(report, SIDES[segment.value - 1])
    return (
        _density(region) | {(_concept("score", "CT severity score, of 5 a lobe"), _NUMBER): score} | _effusion(region)
    )


def _all_infection(region: Report) -> Mapping[str, float | None]:
    return {"ml": region["infection_ml"], "percent": region["infection_percent"]}


def _infection(extent: Mapping[str, float | None]) -> Figures:
    volume = _concept("ml:infection", "Volume of infection")
    return {(volume, _ML): extent["ml"], (PERCENT_OF_LUNG, _PERCENT): extent["percent"]}


def _density(region: Report) -> Figures:
    shares = region["density_percent"] or {}
    return {(codes.DCM.MeanAttenuationCoefficient, codes.UCUM.HounsfieldUnit): region["mean_hu"]} | {
        (_concept(f"%:{band.replace('_', '-')}", f"Percent of lung {BAND_NAMES[band]}"), _PERCENT): shares.get(band)
        for band in BANDS
    }


def _effusion(region: Report) -> Figures:
    return {(_concept("ml:effusion", "Volume of pleural effusion"), _ML): region.get("effusion_ml")}


def _concept(value: str, meaning: str) -> Code:
    return Code(short_text(value), PRIVATE_SCHEME, short_text(meaning))
