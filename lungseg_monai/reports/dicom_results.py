"""Every DICOM file of one case."""

from pathlib import Path

from lungseg_monai.reports.dicom_documents import write_key_slices, write_wrapped_pdf
from lungseg_monai.reports.dicom_seg import write_seg
from lungseg_monai.reports.dicom_segments import list_mask_segments, list_segments
from lungseg_monai.reports.dicom_source import planes
from lungseg_monai.reports.dicom_sr import write_sr
from lungseg_monai.reports.page import Page


def write_dicom(page: Page, pdf: bytes, folder: Path, *, empty_frames: bool, deflate: bool) -> None:
    scan = page.result.scan
    sources, segments = planes(scan), list_segments(page.result, page.report)
    seg = write_seg(scan, sources, segments, folder / "seg.dcm", empty_frames=empty_frames, deflate=deflate)
    write_sr(scan, sources, page.report, page.measured, segments, seg, folder / "sr.dcm")
    write_wrapped_pdf(page, pdf, folder / "report.dcm")
    write_key_slices(page, folder)


def write_mask_seg(page: Page, folder: Path, *, empty_frames: bool, deflate: bool) -> None:
    """Few-shot's ``seg.dcm``. A Segmentation cannot be empty, so there is none if nothing was found."""
    scan = page.result.scan
    if segments := list_mask_segments(page.result, page.report):
        write_seg(scan, planes(scan), segments, folder / "seg.dcm", empty_frames=empty_frames, deflate=deflate)
