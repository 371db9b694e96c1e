"""``sr.dcm``: the figures as a TID 1500 measurement report that points to the segments of ``seg.dcm``."""

from pathlib import Path
from typing import Any

import highdicom as hd
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lungseg_monai.reports.dicom_codes import (
    LUNG,
    MILLILITRE,
    PERCENT_OF_LUNG,
    PRIVATE_SCHEME,
    SIDE_CODES,
    ZONE_CODES,
    finding_code,
)
from lungseg_monai.reports.dicom_source import copy_patient_and_study, derived_uid, new_instance, planes, stand_in
from lungseg_monai.reports.summary import NOTICE, SOFTWARE, Report
from lungseg_monai.scans.scan import Scan
from lungseg_monai.text import printable

_SERIES_NUMBER = 9002


def write_sr(scan: Scan, report: Report, seg: Dataset, path: Path) -> None:
    device = sr.DeviceObserverIdentifyingAttributes(uid=derived_uid("observer"), name=SOFTWARE)
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
        imaging_measurements=[*_segment_groups(report, seg), _infection_group(report)],
    )
    content[0].ContentSequence.append(_comments([NOTICE, *report["warnings"]]))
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


def _segment_groups(report: Report, seg: Dataset) -> list[Any]:
    """A group for each lung, then for each class, in the order of the segments."""
    contents = [(LUNG, _site(side), [_volume(lung["lung_ml"])]) for side, lung in report["sides"].items()]
    for name, values in report["classes"].items():
        measurements = _extent(values["ml"], values["percent"])
        for side, lung in report["sides"].items():
            measurements += _extent(lung["classes"][name]["ml"], lung["classes"][name]["percent"], side)
        contents.append((finding_code(name), _site(), measurements))
    source = sr.SourceSeriesForSegmentation(seg.ReferencedSeriesSequence[0].SeriesInstanceUID)
    return [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(uid=segment.TrackingUID, identifier=segment.TrackingID),
            referenced_segment=sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, segment.SegmentNumber, source_series=source
            ),
            finding_type=finding,
            finding_sites=[site],
            algorithm_id=sr.AlgorithmIdentification(
                segment.SegmentAlgorithmName, segment.SegmentationAlgorithmIdentificationSequence[0].AlgorithmVersion
            ),
            measurements=measurements,
        )
        for segment, (finding, site, measurements) in zip(seg.SegmentSequence, contents, strict=True)
    ]


def _infection_group(report: Report) -> sr.MeasurementsAndQualitativeEvaluations:
    """All classes together: in both lungs, by side and by zone."""
    measurements = _extent(report["infection_ml"], report["infection_percent"])
    for side, lung in report["sides"].items():
        measurements += _extent(lung["infection_ml"], lung["infection_percent"], side)
        for zone, inside in (lung["zones"] or {}).items():
            measurements += _extent(inside["infection_ml"], inside["infection_percent"], side, zone)
    return sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(uid=uid.generate_uid(None), identifier="all infection"),
        finding_type=finding_code("infection"),
        finding_sites=[_site()],
        measurements=measurements,
    )


def _site(side: str | None = None, zone: str | None = None) -> sr.FindingSite:
    return sr.FindingSite(ZONE_CODES[zone] if zone else LUNG, SIDE_CODES[side] if side else codes.SCT.Bilateral)


def _volume(ml: float, **where: Any) -> sr.Measurement:
    return sr.Measurement(name=codes.SCT.Volume, value=ml, unit=MILLILITRE, **where)


def _extent(ml: float, percent: float | None, side: str | None = None, zone: str | None = None) -> list[sr.Measurement]:
    """Nothing where there is no lung to measure in."""
    if percent is None:
        return []
    sites = [_site(side, zone)] if side else None
    share = sr.Measurement(name=PERCENT_OF_LUNG, value=percent, unit=codes.UCUM.Percent, finding_sites=sites)
    return [_volume(ml, finding_sites=sites), share]


def _comments(texts: list[str]) -> sr.ContainerContentItem:
    name = Code("C0034375", "UMLS", "Qualitative Evaluations")
    container = sr.ContainerContentItem(name, relationship_type="CONTAINS")
    container.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(codes.DCM.Comment, printable(text), relationship_type="CONTAINS") for text in texts]
    )
    return container
