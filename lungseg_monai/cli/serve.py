"""Run a DICOM node: receive CT studies, segment them, and send the results to a PACS.

Each study gets a folder in OUT, as from `lungseg segment`. The node listens on this machine only, unless --host and
--allow say otherwise. `lungseg status OUT` shows its work. Ctrl-C or SIGTERM stops it, and a restart goes on.
"""

import argparse
import logging
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from lungseg_monai.cli.cohort_run import add_anonymous, job_options, take_over_process
from lungseg_monai.cli.lean_import import import_monai
from lungseg_monai.cli.options import add_model, add_reading
from lungseg_monai.cli.segment import add_result_options, result_options
from lungseg_monai.cli.send import DESTINATION, add_identity, identity
from lungseg_monai.node.settings import Caller, Settings

_LIMITS = {
    "quiet_time": (float, "SECONDS", "a study is complete once no image of it has come for this long"),
    "keep_days": (float, "DAYS", "delete a study's received images this long after the last came"),
    "max_associations": (int, "N", "how many callers may be connected at once"),
    "max_image_mb": (float, "MB", "the largest object that is taken"),
    "max_study_mb": (float, "MB", "the most that is taken of one study"),
    "min_free_mb": (float, "MB", "refuse images while the disk has less than this free"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT", help="the folder for the results")
    parser.add_argument(
        "--port", type=int, default=Settings.port, metavar="N", help="0 takes a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--host", default=Settings.host, metavar="ADDRESS", help="where to listen (default: %(default)s)"
    )
    for option, metavar, help in (
        ("--allow", "[AE@]ADDRESS[/BITS]", "who may send, which any --host but loopback needs"),
        (
            "--send",
            DESTINATION,
            "where the DICOM results go: DICOM peers, with tls:// before for TLS, or DICOMweb URLs",
        ),
    ):
        parser.add_argument(option, nargs="+", action="extend", default=[], metavar=metavar, help=help)
    parser.add_argument("-v", "--verbose", action="store_true", help="also log each stage's time, and tracebacks")
    group = parser.add_argument_group("times and limits")
    for name, (kind, metavar, help) in _LIMITS.items():
        option, default = f"--{name.replace('_', '-')}", getattr(Settings, name)
        group.add_argument(option, type=kind, default=default, metavar=metavar, help=f"{help} (default: {default})")
    add_identity(parser)
    add_reading(parser)
    add_model(parser, default="infection")
    add_result_options(parser)
    add_anonymous(parser)


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.cohort.job import Job
    from lungseg_monai.node.destinations import parse_destination
    from lungseg_monai.node.service import running, warm_up

    us = identity(args)
    given: dict[str, Any] = vars(args) | {"tls": us["tls"], "allow": tuple(map(Caller.parse, args.allow))}
    settings = Settings(**{field.name: given[field.name] for field in fields(Settings)})
    destinations = [parse_destination(text, **us) for text in args.send]
    job = Job(**job_options(args), **result_options(args), anonymous=args.anonymous)

    def prepare(job: Job) -> None:
        if args.own_process and not args.trust:
            import_monai()
        warm_up(job)

    if args.own_process:
        take_over_process()
        _start_log(verbose=args.verbose)
    with running(job, settings, destinations, prepare=prepare) as node, suppress(KeyboardInterrupt):
        while not node.broken.wait(1):  # On Windows, a wait without end does not hear Ctrl-C.
            pass
    return int(node.broken.is_set())


def _start_log(*, verbose: bool) -> None:
    """Only our own lines. The DICOM libraries' may quote a patient's tags."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log = logging.getLogger("lungseg_monai" if verbose else "lungseg_monai.node")
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    log.propagate = False
