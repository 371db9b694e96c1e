"""A result as a list of segments, in coded terms: what ``seg.dcm`` draws and ``sr.dcm`` measures."""

from dataclasses import dataclass

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungseg_monai.core.colours import Colour, label_colours
from lungseg_monai.core.result import LabelMap, Result
from lungseg_monai.reports.measurements import LOBES, SIDES
from lungseg_monai.reports.summary import Report

_SIDES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
_LOBES = {
    "upper": codes.SCT.UpperLobeOfLung,
    "middle": codes.SCT.MiddleLobeOfRightLung,
    "lower": codes.SCT.LowerLobeOfLung,
}
_FINDINGS = {
    "infection": codes.DCM.AbnormalOpacity,
    "ground-glass": codes.DCM.GroundGlassOpacity,
    "consolidation": Code("95436008", "SCT", "Lung consolidation"),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Segment:
    """
    Args:
        label_map: the name of ``source``, the result's map that holds the segment as ``value``.
        kind: what it is. An anatomical structure is its own ``site``.
    """

    label_map: str
    source: LabelMap
    value: int
    kind: Code
    site: Code
    side: Code | None

    @property
    def name(self) -> str:
        return self.source.labels[self.value]

    @property
    def colour(self) -> Colour:
        return label_colours(self.source.labels)[self.value]

    @property
    def is_anatomy(self) -> bool:
        return self.kind == self.site

    @property
    def is_inside_lungs(self) -> bool:
        return self.label_map in ("infection", "lobes")


def list_segments(result: Result, report: Report) -> list[Segment]:
    """The lungs, the classes of infection, the effusion and the lobes.

    An empty one is left out: 3D Slicer does not load it, and would give its name to the next.
    """
    segments = []

    def add(name: str, value: int, ml: float | None, kind: Code, site: Code, side: Code = codes.SCT.Bilateral) -> None:
        if ml:
            source = result.maps[name]
            segments.append(Segment(label_map=name, source=source, value=value, kind=kind, site=site, side=side))

    for value, side in enumerate(SIDES, 1):
        add("lungs", value, report["sides"][side]["lung_ml"], codes.SCT.Lung, codes.SCT.Lung, _SIDES[side])
    for value, name in result.findings.labels.items():
        add("infection", value, report["classes"][name]["ml"], _FINDINGS.get(name, codes.SCT.Lesion), codes.SCT.Lung)
    wet = [code for side, code in _SIDES.items() if report["sides"][side]["effusion_ml"]]
    laterality = wet[0] if len(wet) == 1 else codes.SCT.Bilateral
    add("effusion", 1, report["effusion_ml"], codes.SCT.PleuralEffusion, codes.SCT.Pleura, laterality)
    for value, name in enumerate(LOBES if report["lobes"] else (), 1):
        side, level = name.split("_")
        add("lobes", value, report["lobes"][name]["lung_ml"], _LOBES[level], _LOBES[level], _SIDES[side])
    return segments


def list_mask_segments(result: Result, report: Report) -> list[Segment]:
    """Few-shot's classes that are not empty. Nothing is known of them but their names, so each is coded as tissue."""
    found = result.findings
    return [
        Segment(label_map="mask", source=found, value=value, kind=codes.SCT.Tissue, site=codes.SCT.Chest, side=None)
        for value, name in found.labels.items()
        if report["classes"][name]["slices"]
    ]
