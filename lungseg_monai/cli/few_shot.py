"""Outline a slice or a few, and get the same classes in whole scans.

A support is a slice with its mask, or a scan with a mask on a few axial slices; if it is the INPUT itself, that
scan is filled in. Mark a slice as holding nothing with a segment called "none", or with the value 253. Each case gets
a mask with the supports' own label values, a page, a report.json and, from DICOM, a seg.dcm. The reading options
apply to the supports too.
"""

import argparse

from lungseg_monai.cli.cohort_run import add_cohort_options, add_seg_options, import_cohort, job_options, run_job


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
    add_seg_options(parser)


def run(args: argparse.Namespace) -> int:
    import_cohort(args)
    from lungseg_monai.cohort.calls import support_paths
    from lungseg_monai.cohort.job import Job

    seg = {"empty_frames": args.empty_frames, "compress_seg": args.compress_seg}
    job = Job(**job_options(args), **seg, supports=support_paths(args.support))
    return run_job(job, args, {"mask ml": "mask_ml"})
