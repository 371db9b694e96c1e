"""Find the lungs and the infection in chest CT scans, and write masks and reports.

Each case gets a folder in OUT, and a row in OUT/cohort.csv and OUT/index.html. A bad case does not stop the rest. A
second run skips what is finished, and takes up any mask that you have corrected in a case's folder. The exit status is
0 only if every case was done.
"""

import argparse
from typing import Any

from lungseg_monai.cli.cohort_run import add_cohort_options, add_seg_options, import_cohort, job_options, run_job

_COLUMNS = {
    "lung ml": "lung_ml",
    "ground-glass ml": "ground_glass_ml",
    "consolidation ml": "consolidation_ml",
    "infection ml": "infection_ml",
    "infection %": "infection_percent",
    "score": "severity_score",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cohort_options(parser, bundle="infection")
    for name in ("lungs", "lobes", "infection"):
        parser.add_argument(
            f"--{name}",
            metavar="MASK",
            help=f"use this mask of the {name} and not the model's: a file, or a folder of files named as the cases",
        )
    add_result_options(parser)


def add_result_options(parser: argparse.ArgumentParser) -> None:
    """The options that `serve` takes too."""
    parser.add_argument("--lungs-bundle", metavar="PATH", help="a lungs model of your own, as a folder or zip")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="P",
        help="the probability, between 0 and 1, above which a voxel is infected (default: the bundle's own)",
    )
    parser.add_argument("--probabilities", action="store_true", help="also write a probability map for each class")
    parser.add_argument(
        "--uncertainty", action="store_true", help="also write an uncertainty map, and a range for each volume"
    )
    add_seg_options(parser)


def result_options(args: argparse.Namespace) -> dict[str, Any]:
    """The job's fields for those options."""
    names = ("lungs_bundle", "threshold", "probabilities", "uncertainty", "empty_frames", "compress_seg")
    return {name: getattr(args, name) for name in names}


def run(args: argparse.Namespace) -> int:
    import_cohort(args)
    from lungseg_monai.cohort.job import Job

    job = Job(**job_options(args), **result_options(args), lungs=args.lungs, lobes=args.lobes, infection=args.infection)
    return run_job(job, args, _COLUMNS)
