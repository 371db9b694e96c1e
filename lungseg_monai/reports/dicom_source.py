"""What DICOM results take from their source series.

Real series lack tags or hold values that the standard forbids, and a result must be valid all the same. So highdicom
is shown a clean stand-in for the source, and only checked values are copied from the real one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import DataElement, Dataset, config, uid
from pydicom.datadict import dictionary_description, dictionary_VR
from pydicom.valuerep import format_number_as_ds, validate_value

from lungseg_monai import __version__
from lungseg_monai.core.scan import Scan
from lungseg_monai.core.text import printable
from lungseg_monai.reports.dicom_bytes import element
from lungseg_monai.reports.summary import SOFTWARE
from lungseg_monai.scans.dicom.frames import group
from lungseg_monai.scans.dicom.header import numbers
from lungseg_monai.scans.volume import LPS_TO_RAS

_REQUIRED: tuple[str, ...] = ("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "ReferringPhysicianName")
_REQUIRED += ("StudyID", "StudyDate", "StudyTime", "AccessionNumber")
_OPTIONAL = ("IssuerOfPatientID", "PatientAge", "StudyDescription")
_IDENTIFIERS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_OF_ALL_SLICES = ("StudyInstanceUID", "SeriesInstanceUID")
_UID = re.compile(r"(?=.{1,64}\Z)[12](\.(0|[1-9][0-9]*))+")
_RAS_TO_LPS = LPS_TO_RAS  # It is its own inverse.


@dataclass(frozen=True)
class Plane:
    """One stored slice: its instance, its frame number there if that has frames, and its first pixel in LPS mm."""

    header: Dataset
    frame: int | None
    position: list[float]

    @cached_property
    def reference(self) -> bytes:
        """The encoded class and UID of its instance."""
        keywords = ("SOPClassUID", "SOPInstanceUID")
        return b"".join(element(f"Referenced{keyword}", str(self.header.get(keyword))) for keyword in keywords)


def references(sources: Sequence[Plane]) -> list[bytes]:
    """An encoded item for each instance."""
    return list(dict.fromkeys(source.reference for source in sources))


def unfit_as_source(scan: Scan) -> str | None:
    """Why no valid DICOM result can refer to this series, as after a careless anonymiser; None if one can."""
    if not scan.grid.measured:
        return "the images do not give their spacing"
    for keyword in (*_IDENTIFIERS, "FrameOfReferenceUID"):
        values, tag = {str(header.get(keyword) or "") for header in scan.headers}, dictionary_description(keyword)
        if keyword == "FrameOfReferenceUID":
            values.discard("")  # One is made up.
        if "" in values:
            return f"the images lack their {tag}"
        if not all(map(_UID.fullmatch, values)):
            return f"the images' {tag} is not a valid UID"
        if keyword == "SOPClassUID" and not all("Image Storage" in uid.UID(value).name for value in values):
            return f"the images' {tag} names no kind of image"
        if keyword == "SOPInstanceUID" and len(values) < len(scan.headers):
            return f"several images have the same {tag}"
        if keyword in _OF_ALL_SLICES and len(values) > 1:
            return f"the images differ in their {tag}"
    return None


def steps(scan: Scan) -> np.ndarray:
    """From a stored voxel to the next column, row and slice, in LPS mm."""
    return (_RAS_TO_LPS @ scan.grid.affine)[:3, :3].T


def planes(scan: Scan) -> list[Plane]:
    """The source of each stored slice, in order."""
    found = []
    for header in scan.headers:
        frames = len(header.get("PerFrameFunctionalGroupsSequence", ()))
        for index in range(frames or 1):
            position = numbers(group(header, index, "PlanePositionSequence"), "ImagePositionPatient", 3)
            assert position is not None
            found.append(Plane(header, index + 1 if frames else None, list(position)))
    grid, positions = scan.grid, np.array([plane.position for plane in found], dtype=float)
    step, origin = (_RAS_TO_LPS @ grid.affine)[:3, 2:].T
    counts = np.arange(grid.shape[2]) if grid.offsets is None else np.asarray(grid.offsets) / np.linalg.norm(step)
    return [found[np.linalg.norm(positions - (origin + count * step), axis=1).argmin()] for count in counts]


def stand_in(scan: Scan, plane: Plane) -> Dataset:
    """One slice of the source as a plain CT image, with its plane's geometry and nothing about the patient."""
    across, down, _ = steps(scan)
    spacing = [float(np.linalg.norm(step)) for step in (down, across)]
    image = Dataset()
    for keyword in _REQUIRED + _IDENTIFIERS:
        setattr(image, keyword, plane.header.get(keyword) if keyword in _IDENTIFIERS else None)
    image.SOPClassUID, image.Modality = uid.CTImageStorage, "CT"
    image.FrameOfReferenceUID = plane.header.get("FrameOfReferenceUID") or derived_uid(image.SeriesInstanceUID)
    image.Columns, image.Rows = scan.grid.shape[:2]
    image.ImagePositionPatient = decimals(plane.position)
    image.ImageOrientationPatient = decimals([*across / spacing[1], *down / spacing[0]])
    image.PixelSpacing = decimals(spacing)
    if plane.header.get("LossyImageCompression") == "01":
        image.LossyImageCompression = "01"
    return image


def new_instance(series_number: int, description: str) -> dict[str, Any]:
    """highdicom's arguments for the one instance of a new series."""
    return {
        "series_instance_uid": uid.generate_uid(None),
        "series_number": series_number,
        "series_description": description,
        "sop_instance_uid": uid.generate_uid(None),
        "instance_number": 1,
        "manufacturer": SOFTWARE,
        "manufacturer_model_name": SOFTWARE,
        "software_versions": __version__,
        "device_serial_number": "none",
        "specific_character_set": "ISO_IR 192",
    }


def copy_patient_and_study(source: Dataset, result: Dataset) -> None:
    """An invalid value is left empty, but for text that is merely too long: a PACS matches on that."""
    for keyword in _REQUIRED + _OPTIONAL:
        value, kind = str(source.get(keyword) or ""), dictionary_VR(keyword)
        if kind in ("DA", "TM", "AS"):
            value = value.translate(str.maketrans("", "", "-:" if kind == "TM" else "-."))
            try:
                validate_value(kind, value, config.RAISE)
            except ValueError:
                value = ""
        if keyword == "PatientSex" and value not in ("M", "F", "O"):
            value = ""
        if kind in ("PN", "LO", "SH") and value:
            result.add(DataElement(keyword, kind, source.get(keyword), validation_mode=config.IGNORE))
        elif value or keyword in _REQUIRED:
            setattr(result, keyword, value)


def derived_uid(name: str) -> uid.UID:
    return uid.generate_uid(entropy_srcs=[SOFTWARE, name])


def decimals(values: Any) -> list[str]:
    return [format_number_as_ds(round(float(value), 9) + 0.0) for value in values]


def short_text(text: str) -> str:
    """Any text as one value of DICOM's Long String."""
    return printable(text).replace("\\", "/").encode()[:64].decode(errors="ignore").strip() or "unnamed"
