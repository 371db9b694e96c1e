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
from lungseg_monai.reports.dicom_segments import PRIVATE_SCHEME, VOLUME, Segment
from lungseg_monai.reports.dicom_source import copy_patient_and_study, derived_uid, new_instance, planes, stand_in
from lungseg_monai.reports.summary import NOTICE, SOFTWARE, Report

_SERIES_NUMBER = 9002


def write_sr(scan: Scan, report: Report, segments: Sequence[Segment], seg: Dataset, path: Path) -> None:
    device = sr.DeviceObserverIdentifyingAttributes(uid=derived_uid("observer"), name=SOFTWARE)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=_groups(segments, seg),
    )
    total = f"Infection in both lungs: {report['infection_ml']:g} mL, {report['infection_percent']:g}% of their volume."
    content[0].ContentSequence.append(_comments([NOTICE, total, *report["warnings"]]))
    document = sr.EnhancedSR(
        evidence=[stand_in(scan, planes(scan)[0]), seg],
        content=content[0],
        is_complete=True,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(PRIVATE_SCHEME, name=SOFTWARE)],
        **new_instance(_SERIES_NUMBER, "Lung involvement (research only)"),
    )
    copy_patient_and_study(scan.headers[0], document)
    source_series = document.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    source_series.ReferencedSOPSequence = seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence
    document.save_as(path)


def _groups(segments: Sequence[Segment], seg: Dataset) -> list[sr.VolumetricROIMeasurementsAndQualitativeEvaluations]:
    """A group for each segment that is not empty, with the figures that all of those have.

    3D Slicer loads no empty segment, pairs the rest with the groups in order, and fills one table column by column.
    """
    drawn = [pair for pair in zip(segments, seg.SegmentSequence, strict=True) if pair[0].figures[VOLUME]]
    columns = [key for key in segments[0].figures if all(segment.figures[key] is not None for segment, _ in drawn)]
    source = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(uid=item.TrackingUID, identifier=item.TrackingID),
            referenced_segment=sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, item.SegmentNumber, source_series=source
            ),
            finding_type=segment.kind,
            finding_sites=[sr.FindingSite(segment.site, segment.side)],
            algorithm_id=sr.AlgorithmIdentification(
                item.SegmentAlgorithmName, item.SegmentationAlgorithmIdentificationSequence[0].AlgorithmVersion
            ),
            measurements=[sr.Measurement(name, segment.figures[name, unit], unit) for name, unit in columns],
        )
        for segment, item in drawn
    ]


def _comments(texts: list[str]) -> sr.ContainerContentItem:
    name = Code("C0034375", "UMLS", "Qualitative Evaluations")
    container = sr.ContainerContentItem(name, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Comment, printable(text), relationship_type="CONTAINS") for text in texts]
    )
    return container
