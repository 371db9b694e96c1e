"""``seg.dcm``: a binary DICOM Segmentation, the kind that PACS and viewers accept most widely."""

from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes

from lungseg_monai.core.result import Result
from lungseg_monai.reports.dicom_frames import set_frames
from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import (
    copy_patient_and_study,
    decimals,
    new_instance,
    planes,
    short_text,
    stand_in,
)
from lungseg_monai.reports.dicom_stack import even_stack

_SERIES_NUMBER = 9001


def write_seg(result: Result, segments: Sequence[Segment], path: Path, *, empty_frames: bool) -> Dataset:
    """Returns what was written, less its pixels."""
    scan, sources = result.scan, planes(result.scan)
    stack = even_stack(scan, {"lungs": result.lungs, "infection": result.infection}, keep_empty=empty_frames)
    image = stand_in(scan, sources[0])
    image.Rows, image.Columns = stack.shape
    image.SliceThickness, image.SpacingBetweenSlices = decimals([stack.spacing] * 2)
    # Given the whole scan, highdicom takes seconds and over a gigabyte. It is given one slice, and the frames follow.
    seg = hd.seg.Segmentation(
        source_images=[image],
        pixel_array=np.ones((image.Rows, image.Columns), np.uint8),
        segmentation_type="BINARY",
        segment_descriptions=[_describe(number, segment) for number, segment in enumerate(segments, 1)],
        content_label="LUNGS_INFECTION",
        content_description="Automatic. Not a medical device.",
        **new_instance(_SERIES_NUMBER, "Lungs and infection (research only)"),
    )
    copy_patient_and_study(scan.headers[0], seg)
    seg.SegmentsOverlap = "YES" if result.infection.max() else "NO"
    set_frames(seg, segments, stack, sources, keep_empty=empty_frames)
    seg.save_as(path)
    del seg.PixelData
    return seg


def _describe(number: int, segment: Segment) -> hd.seg.SegmentDescription:
    description = hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=short_text(segment.name),
        segmented_property_category=(
            codes.SCT.AnatomicalStructure if segment.is_anatomy else codes.SCT.MorphologicallyAbnormalStructure
        ),
        segmented_property_type=segment.kind,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            name=short_text(segment.model.name),
            family=codes.DCM.ArtificialIntelligence,
            version=short_text(segment.model.version),
            parameters={"sha256": segment.model.sha256},
        ),
        tracking_id=short_text(segment.name),
        tracking_uid=uid.generate_uid(None),
        anatomic_regions=None if segment.is_anatomy else [segment.site],
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )
    if segment.is_anatomy:
        (kind,) = description.SegmentedPropertyTypeCodeSequence
        kind.SegmentedPropertyTypeModifierCodeSequence = [hd.sr.CodedConcept.from_code(segment.side)]
    return description
