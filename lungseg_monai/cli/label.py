"""Start a MONAI Label server, to correct results in 3D Slicer and train on the corrections.

It listens on this machine only, and needs no network once `lungseg label --install` has run. Labels and trained
models are kept in the studies folder; the shipped models are never changed.
"""

import argparse
from pathlib import Path

from lungseg_monai.cli.options import add_reading
from lungseg_monai.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    job = parser.add_mutually_exclusive_group(required=True)
    job.add_argument("--studies", type=Path, metavar="DIR", help="a folder of volume files or DICOM folders")
    job.add_argument("--install", action="store_true", help="fetch MONAI Label with pip, apart from other packages")
    parser.add_argument("--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--stock", action="store_true", help="run MONAI Label's own monaibundle app: inference only")
    group = parser.add_argument_group("models")
    group.add_argument(
        "--bundle",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME|PATH",
        help="bundles' folders or zips, to offer before the shipped ones",
    )
    group.add_argument("--trust", action="store_true", help="let a bundle from elsewhere run its own Python code")
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.label_app.choice import choose_models
    from lungseg_monai.label_app.install import PREFIX, install
    from lungseg_monai.label_app.serve import serve
    from lungseg_monai.scans.hounsfield import check_options

    if args.install:
        install()
        print(f"MONAI Label is ready in {PREFIX}.")
        return 0
    if not args.studies.is_dir():
        raise InputError(f"{args.studies}: is no folder; give --studies the folder that holds the scans.")
    check_options(args.window, args.rescale)
    reading = {name: value for name in ("series", "window", "rescale") if (value := getattr(args, name))}
    if args.stock and (reading or args.device):
        raise InputError("--stock: that app takes no --series, --window, --rescale or --device; leave them out.")
    studies = args.studies.resolve()
    models = choose_models(args.bundle, studies, trust=args.trust)
    serve(
        studies, args.port, models, {"device": args.device, "trust": args.trust, "reading": reading}, stock=args.stock
    )
    return 0
