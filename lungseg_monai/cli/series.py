"""List the DICOM series in a folder or zip, and show which one would be segmented."""

import argparse
import sys
from typing import TYPE_CHECKING

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import format_table, printable

if TYPE_CHECKING:
    from lungseg_monai.scans.dicom.series import Series
    from lungseg_monai.scans.source import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="a DICOM folder, file or zip")
    parser.add_argument("--uids", action="store_true", help="show each series' UID too")


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.scans.dicom.choice import RULE
    from lungseg_monai.scans.find import find_cases

    status, chosen = 0, False
    for source in find_cases(args.inputs):
        try:
            chosen |= _list(source, args.uids)
        except InputError as error:
            print(printable(str(error)), file=sys.stderr)
            status = 1
    if chosen:
        print(f"* Chosen by the rule: {RULE}.\nTo take another: lungseg segment INPUT --series NUMBER")
    return status


def _list(source: Source, uids: bool) -> bool:
    """Print a case's series. Returns whether one can be chosen."""
    from lungseg_monai.scans.dicom.choice import choose_series
    from lungseg_monai.scans.dicom.series import read_study

    if source.problem:
        raise InputError(source.problem)
    print(printable(f"{source.name} ({source})"))
    if source.kind != "dicom":
        print("Not DICOM, so there is no series to choose.\n")
        return False
    study = read_study(source.files)
    chosen = None
    try:
        chosen = choose_series(source, study)
    finally:  # The table explains a refusal too.
        header = ["", "Series", "Description", "Plane", "Note", "Images", "Size", "Thickness mm", "Length mm", "UID"]
        rows = [["*" if series is chosen else "", *_row(series)] for series in study.series]
        shown = len(header) - (not uids)
        if rows:
            print(format_table(header[:shown], [row[:shown] for row in rows], text_columns=5), end="\n\n")
    for error in study.damaged.values():
        print(printable(str(error)), file=sys.stderr)
    return True


def _row(series: Series) -> list[object]:
    first = series.frames[0] if series.frames else None
    return [
        series.label,
        series.description or None,
        series.plane,
        series.unusable or ("derived" if "DERIVED" in series.image_type else ""),
        len(series.frames) + series.strays,
        first and "{} x {}".format(*first.size),
        f"{first.thickness:.3g}" if first and first.thickness else None,
        round(series.length) or None,
        series.uid,
    ]
