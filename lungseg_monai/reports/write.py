"""Every file of one case."""

import json
import re
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from lungseg_monai.core.result import Result
from lungseg_monai.core.threads import side_by_side
from lungseg_monai.reports.dicom_source import unfit_as_source
from lungseg_monai.reports.html_report import write_html
from lungseg_monai.reports.mask_page import MaskPage
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.page import Page
from lungseg_monai.reports.pdf_report import write_pdf
from lungseg_monai.reports.summary import Report, summarise, summarise_mask
from lungseg_monai.reports.templating import compile_page
from lungseg_monai.scans.write import write_map, write_mask

_TRACEABLE = ("uid", "description")


def write_results(
    result: Result,
    folder: Path,
    *,
    case: str | None = None,
    anonymous: bool = False,
    empty_frames: bool = False,
    compress_seg: bool = False,
) -> Report:
    """Write a case's files into an existing folder, and return the content of ``report.json``, which comes last.

    Args:
        case: what the reports call the case; the scan's name by default.
        anonymous: keep the patient's and the study's tags out of every file that is not DICOM. The case's name stays.
        empty_frames: give each segment of ``seg.dcm`` a frame on every slice, which some viewers need.
        compress_seg: deflate ``seg.dcm``, which some programs then cannot read.
    """
    case = case or result.scan.name
    if anonymous:
        series = {key: value for key, value in result.scan.series.items() if key not in _TRACEABLE}
        result = replace(result, scan=replace(result.scan, series=series))
    options = {"anonymous": anonymous, "empty_frames": empty_frames, "deflate": compress_seg}
    reporting = partial(_write_reports, result, folder, case, **options)
    report, _ = side_by_side(reporting, partial(_write_arrays, result, folder))
    text = json.dumps(report, indent=2, allow_nan=False)
    (folder / "report.json").write_text(text + "\n", encoding="utf-8")
    return json.loads(text)


def _write_reports(result: Result, folder: Path, case: str, *, anonymous: bool, **seg_options: bool) -> Report:
    measured, few_shot = measure(result), "infection" not in result.maps
    report = summarise_mask(result, case) if few_shot else summarise(result, measured, case)
    has_dicom = result.scan.kind == "dicom"
    if has_dicom and (cause := unfit_as_source(result.scan)):
        has_dicom = False
        report["warnings"].append(
            f"No seg.dcm or sr.dcm, nor any other DICOM result, was written: {cause}. "
            "Export the series again with its spacing and valid UIDs."
        )
    page = (MaskPage if few_shot else Page)(result, measured, report, anonymous=anonymous)
    # The page is mostly compression, which releases the GIL. The documents are mostly Python.
    documents = partial(_write_mask_seg if few_shot else _write_documents, page, folder, dicom=has_dicom, **seg_options)
    side_by_side(documents, partial(write_html, page, folder / "report.html"))
    return report


def _write_documents(page: Page, folder: Path, *, dicom: bool, **seg_options: bool) -> None:
    write_pdf(page, folder / "report.pdf")
    if dicom:
        from lungseg_monai.reports.dicom_results import write_dicom  # Other inputs do not pay for highdicom.

        write_dicom(page, (folder / "report.pdf").read_bytes(), folder, **seg_options)


def _write_mask_seg(page: Page, folder: Path, *, dicom: bool, **seg_options: bool) -> None:
    if dicom:
        from lungseg_monai.reports.dicom_results import write_mask_seg

        write_mask_seg(page, folder, **seg_options)


def prepare(*, dicom: bool) -> None:
    """Do ahead what only the first case would wait for."""
    compile_page("report.html")
    if dicom:
        import_module("lungseg_monai.reports.dicom_results")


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
