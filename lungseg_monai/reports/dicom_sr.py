"""``sr.dcm``: the figures as a TID 1500 measurement report that points to the segments of ``seg.dcm``."""

from collections.abc import Sequence
from pathlib import Path

import highdicom as hd
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungseg_monai.core.scan import Scan
from lungseg_monai.core.text import printable
from lungseg_monai.reports.dicom_figures import PRIVATE_SCHEME, Figures, segment_figures, whole_figures
from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import copy_patient_and_study, derived_uid, new_instance, planes, stand_in
from lungseg_monai.reports.measurements import Measurements
from lungseg_monai.reports.summary import NOTICE, SOFTWARE, Report
from lungseg_monai.reports.wording import clinical_warnings

_SERIES_NUMBER = 9002


def write_sr(
    scan: Scan, report: Report, measured: Measurements, segments: Sequence[Segment], seg: Dataset, path: Path
) -> None:
    first, *others = _groups(segments, segment_figures(segments, report, measured), seg)
    device = sr.DeviceObserverIdentifyingAttributes(uid=derived_uid("observer"), name=SOFTWARE)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[first],
    )
    total = f"Infection in both lungs: {report['infection_ml']:g} mL, {report['infection_percent']:g}% of their volume."
    comments = [NOTICE, total, *clinical_warnings(report), report["summary"], *report["notes"]]
    document = sr.EnhancedSR(
        evidence=[stand_in(scan, planes(scan)[0]), seg],
        content=content[0],
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name=SOFTWARE)],
        **new_instance(_SERIES_NUMBER, "Lung involvement (research only)"),
    )
    # highdicom copies and searches all the content that it is given, so the bulk of it is added afterwards.
    document.ContentSequence[-1].ContentSequence.extend([group[0] for group in others])
    document.ContentSequence.extend([_totals(whole_figures(report)), _comments(comments)])
    copy_patient_and_study(scan.headers[0], document)
    source_series = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    source_series.ReferencedSOPSequence = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    document.save_as(path)


def _groups(
    segments: Sequence[Segment], figures: Sequence[Figures], seg: Dataset
) -> list[sr.VolumetricROIMeasurementsAndQualitativeEvaluations]:
    """3D Slicer pairs groups with segments in order, and loads first those segments that overlap no earlier one."""
    rows = sorted(zip(segments, figures, seg.SegmentSequence, strict=True), key=lambda row: row[0].is_inside_lungs)
    source = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(uid=item.TrackingUID, identifier=item.TrackingID),
            referenced_segment=sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, item.SegmentNumber, source_series=source
            ),
            finding_type=segment.kind,
            finding_sites=[sr.FindingSite(segment.site, segment.side)],
            algorithm_id=_algorithm(item),
            measurements=[sr.Measurement(name, value, unit) for (name, unit), value in values.items()],
        )
        for segment, values, item in rows
    ]


def _algorithm(item: Dataset) -> sr.AlgorithmIdentification | None:
    if item.SegmentAlgorithmType == "MANUAL":
        return None
    version = item.SegmentationAlgorithmIdentificationSequence[0].AlgorithmVersion
    return sr.AlgorithmIdentification(item.SegmentAlgorithmName, version, parameters=[item.SegmentDescription])


def _totals(figures: Figures) -> sr.ContainerContentItem:
    container = sr.ContainerContentItem(codes.DCM.DerivedImagingMeasurements, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(
        [sr.NumContentItem(name, value, unit, relationship_type="CONTAINS") for (name, unit), value in figures.items()]
    )
    return container


def _comments(texts: list[str]) -> sr.ContainerContentItem:
    name = Code("C0034375", "UMLS", "Qualitative Evaluations")
    container = sr.ContainerContentItem(name, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Comment, printable(text), relationship_type="CONTAINS") for text in texts]
    )
    return container
