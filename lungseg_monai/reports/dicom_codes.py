"""The coded terms of the DICOM results."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

LUNG = codes.SCT.Lung
SIDE_CODES = {"right": codes.SCT.Right, "left": codes.SCT.Left}
ZONE_CODES = {
    "upper": codes.SCT.UpperZoneOfLung,
    "middle": codes.SCT.MiddleZoneOfLung,
    "lower": codes.SCT.LowerZoneOfLung,
}
MILLILITRE = Code("mL", "UCUM", "milliliter")

PRIVATE_SCHEME = "99LUNGSEG"
PERCENT_OF_LUNG = Code("lung-percent", PRIVATE_SCHEME, "Extent as percent of lung volume")
"""The standard has such a term for cavities and calcification, but none for opacities."""

_FINDINGS = {
    "infection": codes.DCM.AbnormalOpacity,
    "ground-glass": codes.DCM.GroundGlassOpacity,
    "consolidation": Code("95436008", "SCT", "Lung consolidation"),
}


def finding_code(name: str) -> Code:
    """A class of a user's own model is a lesion; its label says which."""
    return _FINDINGS.get(name, codes.SCT.Lesion)
