"""Images that call themselves CT, but are not slices in Hounsfield units. The terms are those of DICOM PS3.3."""

import re

from lungseg_monai.scans.dicom.frames import Frame, group
from lungseg_monai.scans.dicom.header import text

_PROJECTION_WORDS = re.compile(r"(?<![A-Z])(MIP|MINIP|MAX_IP|MIN_IP|VRT)(?![A-Z])")
# Image Type and Frame Type (C.8.16.1.4), Volume Based Calculation Technique (C.8.16.2.1.3), and PS3.16's CID 7203.
_KINDS = {
    "a maximum intensity projection (MIP), not slices": {"MAXIMUM", "MAX_IP", "113048", "113078"},
    "a minimum intensity projection (MinIP), not slices": {"MINIMUM", "MIN_IP", "113051", "113079"},
    "a rendering, not slices": {"VOLUME_RENDER", "SURFACE_RENDER", "113074", "113075"},
    "a curved reformat, not flat slices": {"CURVED_MPR", "113073"},
    "a material map, not Hounsfield units": {  # C.8.2.1.1.1. A monoenergetic image (VMI) is in HU.
        *("MAT_SPECIFIC", "MAT_REMOVED", "MAT_FRACTIONAL", "MAT_MODIFIED", "MAT_VALUE_BASED"),
        *("EFF_ATOMIC_NUM", "ELECTRON_DENSITY"),
    },
    "a computed map, not Hounsfield units": {
        *("ADDITION", "SUBTRACTION", "MULTIPLICATION", "DIVISION", "STD_DEVIATION", "QUANTITY"),
        *("113042", "113062", "113053", "113046"),
    },
}
_NOT_HU = {"MGML", "MG/ML", "Z_EFF", "ED", "EDW", "HU_MOD", "PCT", "OD"}  # Rescale Type (C.11.1.1.2).


def computed_kind(frame: Frame) -> str | None:
    """What the frame is, if its tags say that it is a projection or a map."""
    terms = _terms(frame)
    if kind := next((kind for kind, signs in _KINDS.items() if signs & terms), None):
        return kind
    if _PROJECTION_WORDS.search(" ".join([*terms, text(frame.header.dataset, "SeriesDescription").upper()])):
        return "a projection (MIP or the like), not slices"
    if frame.unit in _NOT_HU or {"DERIVED", "PERFUSION"} <= terms:
        return "a computed map, not Hounsfield units"
    return None


def _terms(frame: Frame) -> set[str]:
    dataset = frame.header.dataset
    own = group(dataset, frame.index, "CTImageFrameTypeSequence")
    keywords = ("ImageType", "FrameType", "VolumeBasedCalculationTechnique")
    words = {word for tags in (dataset, own) for keyword in keywords for word in text(tags, keyword).upper().split()}
    codes = group(dataset, frame.index, "DerivationImageSequence").get("DerivationCodeSequence") or ()
    return words | {text(code, "CodeValue") for code in codes if text(code, "CodingSchemeDesignator") == "DCM"}
