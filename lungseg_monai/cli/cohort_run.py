"""What the commands that work through many scans share: their options, the run, and the closing table."""

import argparse
import gc
import logging
import signal
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungseg_monai.cli.lean_import import import_monai, importing, start_loading_torch
from lungseg_monai.cli.options import add_model, add_reading
from lungseg_monai.core.memory import share_one_heap
from lungseg_monai.core.text import format_table, printable

if TYPE_CHECKING:
    from lungseg_monai.cohort.job import Job
    from lungseg_monai.cohort.outcome import Outcome


def add_cohort_options(parser: argparse.ArgumentParser, *, bundle: str) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a DICOM folder or file, a NIfTI, NRRD or MetaImage file, a PNG or JPEG slice, or a folder or zip of many",
    )
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="the folder for the results")
    parser.add_argument("--force", action="store_true", help="also redo the cases that are finished")
    add_anonymous(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run the cases on this Dask scheduler's workers")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each stage's time, and tracebacks")
    add_reading(parser)
    add_model(parser, default=bundle)


def add_anonymous(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--anonymous", action="store_true", help="keep the patient out of the cases' names and all files but DICOM"
    )


def add_seg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--empty-frames", action="store_true", help="write the empty frames of seg.dcm too, which some viewers need"
    )
    parser.add_argument(
        "--compress-seg", action="store_true", help="deflate seg.dcm, which some programs then cannot read"
    )


def job_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fields that every job has."""
    return {name: getattr(args, name) for name in ("bundle", "trust", "device", "series", "window", "rescale")}


def import_cohort(args: argparse.Namespace) -> None:
    """Import what a run needs before its models, sooner than a plain import would."""
    if args.own_process:
        with importing(without=["requests"]):  # pydicom would take it, to download its example files.
            import_module("lungseg_monai.cohort.runner")


def take_over_process() -> None:
    """Settings of the whole process, which a caller's own Python session must not get."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A batch system's stop is as tidy as Ctrl-C.
    # Reading, inference and writing each take the GIL back thousands of times, and would wait 5 ms for it.
    sys.setswitchinterval(0.0002)
    gc.set_threshold(20_000)  # Headers and reports are many small objects. Arrays go without the collector.
    share_one_heap()


def run_job(job: Job, args: argparse.Namespace, columns: dict[str, str]) -> int:
    """Run a job and print its table, which has a column for each heading and key of ``report.json`` in ``columns``."""
    from lungseg_monai.cohort.runner import run_cohort

    if args.verbose:
        logging.basicConfig(format="%(message)s")
        logging.getLogger("lungseg_monai").setLevel(logging.INFO)
    if args.own_process:
        take_over_process()
        if args.scheduler is None:
            start_loading_torch()
    outcomes = run_cohort(
        replace(job, anonymous=args.anonymous),
        args.inputs,
        args.output,
        scheduler=args.scheduler,
        force=args.force,
        progress=not args.quiet,
        preload=import_monai if args.own_process and not args.trust else None,
    )
    _print_outcomes(outcomes, args.output, columns, anonymous=args.anonymous)
    return int(any(outcome.status == "failed" for outcome in outcomes))


def _print_outcomes(outcomes: list[Outcome], output: Path, columns: dict[str, str], *, anonymous: bool) -> None:
    """No file says which input an anonymous case is, so this table does."""
    rows, remarks = [], []
    for outcome in outcomes:
        report = outcome.report if outcome.folder else {}
        figures = (report.get(key) for key in columns.values())
        words = [outcome.name, *[outcome.input] * anonymous, outcome.status]
        rows.append([*words, *(f"{value:.1f}" if isinstance(value, float) else value for value in figures)])
        remarks += [f"{outcome.name}: {warning}" for warning in report.get("warnings", ())]
        if place := report.get("next_slice"):
            remarks.append(f"{outcome.name}: To improve it, outline slice {place['from_top']} from the top next.")
    folders = [outcome.folder for outcome in outcomes if outcome.folder]
    if folders:
        if failed := len(outcomes) - len(folders):
            where = "The lines above say" if anonymous else f"{output / 'cohort.csv'} says"
            remarks.append(f"{failed} of {len(outcomes)} cases failed. {where} why.")
        remarks.append(f"Results: {folders[0] if len(outcomes) == 1 else output}")
        header = ["case", *["input"] * anonymous, "status", *columns]
        print(format_table(header, rows, text_columns=2 + anonymous), end="\n\n")
        print(*map(printable, remarks), sep="\n")
