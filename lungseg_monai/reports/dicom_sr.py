"""``sr.dcm``: the figures as a TID 1500 measurement report that points to the segments of ``seg.dcm``."""

import struct
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.valuerep import format_number_as_ds

from lungseg_monai.core.scan import Scan
from lungseg_monai.core.text import printable
from lungseg_monai.reports.dicom_bytes import element, encode, save, sequence, set_items
from lungseg_monai.reports.dicom_figures import PRIVATE_SCHEME, Figures, segment_figures, whole_figures
from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import (
    Plane,
    copy_patient_and_study,
    derived_uid,
    new_instance,
    references,
    stand_in,
)
from lungseg_monai.reports.measurements import Measurements
from lungseg_monai.reports.summary import NOTICE, SOFTWARE, Report
from lungseg_monai.reports.wording import clinical_warnings

_SERIES_NUMBER = 9002


def write_sr(
    scan: Scan,
    sources: Sequence[Plane],
    report: Report,
    measured: Measurements,
    segments: Sequence[Segment],
    seg: Dataset,
    path: Path,
) -> None:
    # 3D Slicer pairs groups with segments in order, and loads first those segments that overlap no earlier one.
    rows = zip(segments, seg.SegmentSequence, segment_figures(segments, report, measured), strict=True)
    groups = [
        (_group(segment, item, seg), figures)
        for segment, item, figures in sorted(rows, key=lambda row: row[0].is_inside_lungs)
    ]
    device = sr.DeviceObserverIdentifyingAttributes(uid=derived_uid("observer"), name=SOFTWARE)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[groups[0][0]],
    )
    total = f"Infection in both lungs: {report['infection_ml']:g} mL, {report['infection_percent']:g}% of their volume."
    comments = [NOTICE, total, *clinical_warnings(report), report["summary"], *report["notes"]]
    document = sr.EnhancedSR(
        evidence=[stand_in(scan, sources[0]), seg],
        content=content[0],
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name=SOFTWARE)],
        **new_instance(_SERIES_NUMBER, "Lung involvement (research only)"),
    )
    # highdicom copies and searches all the content that it is given, so the bulk of it is added afterwards.
    set_items(document.ContentSequence[-1], "ContentSequence", [_filled(group[0], found) for group, found in groups])
    document.ContentSequence.extend([_totals(whole_figures(report)), _comments(comments)])
    copy_patient_and_study(scan.headers[0], document)
    source_series = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    set_items(source_series, "ReferencedSOPSequence", references(sources))
    save(document, path)


def _group(segment: Segment, item: Dataset, seg: Dataset) -> sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    source = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid=item.TrackingUID, identifier=item.TrackingID),
        referenced_segment=sr.ReferencedSegment(
            seg.SOPClassUID, seg.SOPInstanceUID, item.SegmentNumber, source_series=source
        ),
        finding_type=segment.kind,
        finding_sites=[sr.FindingSite(segment.site, segment.side)],
        algorithm_id=_algorithm(item),
    )


def _filled(group: Dataset, figures: Figures) -> bytes:
    """The encoded group, with its measurements before the references to its segment and its source."""
    *context, segment, source = map(encode, group.ContentSequence)
    set_items(group, "ContentSequence", [*context, *_measurements(figures), segment, source])
    return encode(group)


def _measurements(figures: Figures) -> list[bytes]:
    items = []
    for (name, unit), value in figures.items():
        concept, measured = _around_value(tuple(name), tuple(unit))
        if isinstance(value, float):
            measured += element("FloatingPointValue", struct.pack("<d", value))
        measured += element("NumericValue", format_number_as_ds(float(value)))
        items.append(concept + sequence("MeasuredValueSequence", measured))
    return items


@cache
def _around_value(name: tuple, unit: tuple) -> tuple[bytes, bytes]:
    """A measurement's encoded concept and unit. They come as tuples, since two equal codes may differ in meaning."""
    item = sr.NumContentItem(Code(*name), 0, Code(*unit), relationship_type="CONTAINS")
    (measured,) = item.MeasuredValueSequence
    del item.MeasuredValueSequence, measured.NumericValue
    return encode(item), encode(measured)


def _algorithm(item: Dataset) -> sr.AlgorithmIdentification | None:
    if item.SegmentAlgorithmType == "MANUAL":
        return None
    version = item.SegmentationAlgorithmIdentificationSequence[0].AlgorithmVersion
    return sr.AlgorithmIdentification(item.SegmentAlgorithmName, version, parameters=[item.SegmentDescription])


def _totals(figures: Figures) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(codes.DCM.DerivedImagingMeasurements, relationship_type="CONTAINS")
    set_items(container, "ContentSequence", _measurements(figures))
    return container


def _comments(texts: list[str]) -> sr.ContainerContentItem:
    name = Code("C0034375", "UMLS", "Qualitative Evaluations")
    container = sr.ContainerContentItem(name, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Comment, printable(text), relationship_type="CONTAINS") for text in texts]
    )
    return container
