"""``seg.dcm``: a binary DICOM Segmentation, the kind that PACS and viewers accept most widely."""

from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungseg_monai.inference.result import LUNG_LABELS, ModelInfo, Segmentation
from lungseg_monai.reports.colours import Colour, label_colours
from lungseg_monai.reports.dicom_codes import LUNG, SIDE_CODES, finding_code
from lungseg_monai.reports.dicom_frames import set_frames
from lungseg_monai.reports.dicom_source import copy_patient_and_study, new_instance, planes, short_text, stand_in
from lungseg_monai.reports.measurements import SIDES

_SERIES_NUMBER = 9001


def write_seg(result: Segmentation, path: Path) -> Dataset:
    """Segments 1 and 2 are the whole right and left lung. The classes of infection follow, and overlap them.

    Returns what was written, less its pixels.
    """
    scan, sources = result.scan, planes(result.scan)
    image = stand_in(scan, sources[0])
    descriptions = _descriptions(result)
    # Given the whole scan, highdicom takes seconds and over a gigabyte. It is given one slice, and the frames follow.
    seg = hd.seg.Segmentation(
        source_images=[image],
        pixel_array=np.ones((image.Rows, image.Columns), np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=descriptions,
        content_label="LUNGS_INFECTION",
        content_description="Automatic. Not a medical device.",
        **new_instance(_SERIES_NUMBER, "Lungs and infection (research only)"),
    )
    copy_patient_and_study(scan.headers[0], seg)
    masks = [(scan.grid.to_stored(result.lungs).T, value) for value in LUNG_LABELS]
    masks += [(scan.grid.to_stored(result.infection).T, value) for value in result.labels]
    seg.SegmentsOverlap = "YES" if result.infection.max() else "NO"
    set_frames(seg, masks, sources)
    seg.save_as(path)
    del seg.PixelData
    return seg


def _descriptions(result: Segmentation) -> list[hd.seg.SegmentDescription]:
    descriptions = []
    for side, (value, colour) in zip(SIDES, label_colours(LUNG_LABELS).items(), strict=True):
        lung = _describe(value, LUNG_LABELS[value], LUNG, colour, result.models["lungs"])
        laterality = hd.sr.CodedConcept.from_code(SIDE_CODES[side])
        lung.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = [laterality]
        descriptions.append(lung)
    for value, colour in label_colours(result.labels).items():
        name = result.labels[value]
        number = len(descriptions) + 1
        descriptions.append(_describe(number, name, finding_code(name), colour, result.models["infection"]))
    return descriptions


def _describe(number: int, name: str, kind: Code, colour: Colour, model: ModelInfo) -> hd.seg.SegmentDescription:
    is_lung = kind == LUNG
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=short_text(name),
        segmented_property_category=(
            codes.SCT.AnatomicalStructure if is_lung else codes.SCT.MorphologicallyAbnormalStructure
        ),
        segmented_property_type=kind,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=short_text(model.name),
            family=codes.DCM.ArtificialIntelligence,
            version=short_text(model.version),
            parameters={"sha256": model.sha256},
        ),
        tracking_id=short_text(name),
        tracking_uid=uid.generate_uid(None),
        anatomic_regions=None if is_lung else [LUNG],
        display_color=hd.color.CIELabColor.from_rgb(*colour),
    )
