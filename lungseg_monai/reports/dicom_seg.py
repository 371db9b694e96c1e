"""``seg.dcm``: a binary DICOM Segmentation, the kind that PACS and viewers accept most widely."""

from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from lungseg_monai.core.scan import Scan
from lungseg_monai.reports.dicom_bytes import save
from lungseg_monai.reports.dicom_frames import set_frames
from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import (
    Plane,
    copy_patient_and_study,
    decimals,
    new_instance,
    short_text,
    stand_in,
)
from lungseg_monai.reports.dicom_stack import even_stack

_SERIES, _FEW_SHOT_SERIES = (9001, "Lungs and infection (research only)"), (9011, "Outlined classes (research only)")
_ORIGINS = {
    "model": "Outlined by a model",
    "edit": "Corrected by a person",
    "file": "Supplied by a person",
    "outlines": "Computed from a person's outlines of a few slices",
}


def write_seg(
    scan: Scan, sources: Sequence[Plane], segments: Sequence[Segment], path: Path, *, empty_frames: bool, deflate: bool
) -> Dataset:
    """Returns what was written, less its pixels."""
    maps = {segment.label_map: segment.source.voxels for segment in segments}
    stack = even_stack(scan, sources, maps, keep_empty=empty_frames)
    few_shot = "mask" in maps
    image = stand_in(scan, sources[0])
    image.Rows, image.Columns = stack.shape
    image.SliceThickness, image.SpacingBetweenSlices = decimals([stack.spacing] * 2)
    # Given the whole scan, highdicom takes seconds and over a gigabyte. It is given one slice, and the frames follow.
    seg = hd.seg.Segmentation(
        source_images=[image],
        pixel_array=np.ones((image.Rows, image.Columns), np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=[_describe(number, segment) for number, segment in enumerate(segments, 1)],
        content_label="FEW_SHOT" if few_shot else "LUNGS_INFECTION",
        content_description="Not a medical device. Each segment says who outlined it.",
        **new_instance(*(_FEW_SHOT_SERIES if few_shot else _SERIES)),
    )
    copy_patient_and_study(scan.headers[0], seg)
    seg.SegmentsOverlap = "YES" if any(segment.is_inside_lungs for segment in segments) else "NO"
    pixel_data = set_frames(seg, segments, stack, sources, keep_empty=empty_frames)
    save(seg, path, tail=pixel_data, deflate=deflate)
    return seg


def _describe(number: int, segment: Segment) -> hd.seg.SegmentDescription:
    origin: str = segment.source.origin
    model = segment.source.model
    algorithm = None
    if model is not None and origin != "file":
        algorithm = hd.AlgorithmIdentificationSequence(
            name=short_text(model.name),
            family=codes.DCM.ArtificialIntelligence,
            version=short_text(model.version),
            parameters={"sha256": model.sha256},
        )
    category = codes.SCT.AnatomicalStructure if segment.is_anatomy else codes.SCT.MorphologicallyAbnormalStructure
    if segment.label_map == "mask":
        category, origin = codes.SCT.Tissue, "outlines" if origin == "model" else origin
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=short_text(segment.name),
        segmented_property_category=category,
        segmented_property_type=segment.kind,
        algorithm_type="MANUAL" if algorithm is None else "AUTOMATIC" if origin == "model" else "SEMIAUTOMATIC",
        algorithm_identification=algorithm,
        tracking_id=short_text(segment.name),
        tracking_uid=uid.generate_uid(None),
        anatomic_regions=None if segment.is_anatomy else [segment.site],
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )
    description.SegmentDescription = _ORIGINS[origin]
    if segment.is_anatomy and segment.side is not None:
        (kind,) = description.SegmentedPropertyTypeCodeSequence
        kind.SegmentedPropertyTypeModifierCodeSequence = [hd.sr.CodedConcept.from_code(segment.side)]
    return description
