"""Outline a slice or a few, and get the same classes in whole scans.

A support is a slice with its mask, or a scan with a mask on a few axial slices; it may be the INPUT itself. Each case
gets a mask with the supports' own label values, and a report.json. The reading options apply to the supports too.
"""

import argparse

from lungseg_monai.cli.cohort_run import add_cohort_options, import_cohort, job_options, run_job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_cohort_options(parser, bundle="fss_ncov")
    parser.add_argument(
        "--support",
        nargs=2,
        action="append",
        required=True,
        metavar=("IMAGE", "MASK"),
        help="a slice or a scan, and a mask on its grid; give the option again for more",
    )


def run(args: argparse.Namespace) -> int:
    import_cohort(args)
    from lungseg_monai.cohort.calls import support_paths
    from lungseg_monai.cohort.job import Job

    return run_job(Job(**job_options(args), supports=support_paths(args.support)), args, {"mask ml": "mask_ml"})
