"""Every file of one case."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from lungseg_monai.core.result import Result
from lungseg_monai.reports.dicom_source import unfit_as_source
from lungseg_monai.reports.html_report import write_html
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.summary import Report, summarise, summarise_mask
from lungseg_monai.scans.write import write_map, write_mask

_TRACEABLE = ("uid", "description")


def write_results(
    result: Result, folder: Path, *, case: str | None = None, anonymous: bool = False, empty_frames: bool = False
) -> Report:
    """Write a case's files into an existing folder, and return the content of ``report.json``, which comes last.

    Args:
        case: what the reports call the case; the scan's name by default.
        anonymous: keep the patient's and the study's tags out of every file that is not DICOM. The case's name stays.
        empty_frames: give each segment of ``seg.dcm`` a frame on every slice, which some viewers need.
    """
    case = case or result.scan.name
    if anonymous:
        series = {key: value for key, value in result.scan.series.items() if key not in _TRACEABLE}
        result = replace(result, scan=replace(result.scan, series=series))
    if "infection" in result.maps:
        report = _write_all(result, folder, case, anonymous=anonymous, empty_frames=empty_frames)
    else:
        _write_arrays(result, folder)
        report = summarise_mask(result, case)
    text = json.dumps(report, indent=2, allow_nan=False)
    (folder / "report.json").write_text(text + "\n", encoding="utf-8")
    return json.loads(text)


def _write_all(result: Result, folder: Path, case: str, *, anonymous: bool, empty_frames: bool) -> Report:
    measured = measure(result)
    report = summarise(result, measured, case)
    has_dicom = result.scan.kind == "dicom"
    if has_dicom and (cause := unfit_as_source(result.scan)):
        has_dicom = False
        report["warnings"].append(
            f"No seg.dcm or sr.dcm, nor any other DICOM result, was written: {cause}. "
            "Export the series again with its spacing and valid UIDs."
        )
    # Compressing arrays and pictures mostly releases the GIL, and building DICOM and PDF files does not.
    with ThreadPoolExecutor(1) as pool:
        jobs = [pool.submit(_write_arrays, result, folder)]
        page = Page(result, measured, report, anonymous=anonymous)
        jobs.append(pool.submit(write_html, page, folder / "report.html"))
        _write_documents(result, page, folder, dicom=has_dicom, empty_frames=empty_frames)
        for job in jobs:
            job.result()
    return report


def _write_documents(result: Result, page: Page, folder: Path, *, dicom: bool, empty_frames: bool) -> None:
    # Imported here, so that the other thread works meanwhile and other inputs do not pay for highdicom.
    from lungseg_monai.reports.pdf_report import write_pdf

    write_pdf(page, folder / "report.pdf")
    if dicom:
        from lungseg_monai.reports.dicom_documents import write_key_slices, write_wrapped_pdf
        from lungseg_monai.reports.dicom_seg import write_seg
        from lungseg_monai.reports.dicom_segments import list_segments
        from lungseg_monai.reports.dicom_sr import write_sr

        segments = list_segments(result, page.report)
        seg = write_seg(result.scan, segments, folder / "seg.dcm", empty_frames=empty_frames)
        write_sr(result.scan, page.report, page.measured, segments, seg, folder / "sr.dcm")
        write_wrapped_pdf(page, (folder / "report.pdf").read_bytes(), folder / "report.dcm")
        write_key_slices(page, folder)


def _write_arrays(result: Result, folder: Path) -> None:
    grid = result.scan.grid
    for name, found in result.maps.items():
        write_mask(found.voxels, grid, folder / name, found.labels)
    if result.findings.probabilities is not None:
        for value, name in result.findings.labels.items():
            stem = folder / "_".join(["probability", str(value), *re.findall("[a-z0-9]+", name.lower()[:40])])
            write_map(result.findings.probabilities[name], grid, stem, f"probability of {name}")
    if result.findings.uncertainty is not None:
        write_map(result.findings.uncertainty, grid, folder / "uncertainty", "entropy of infected or not, in bits")
