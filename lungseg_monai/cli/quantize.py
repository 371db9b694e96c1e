"""Make a trained model quicker on CPUs, by calibrating it for int8.

It runs the model on a few scans, which need no labels, and adds models/int8.json to its folder if the masks hardly
change.
"""

import argparse

from lungseg_monai.cli.options import add_reading
from lungseg_monai.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder")
    parser.add_argument("scans", nargs="+", metavar="INPUT", help="about five scans like those that it will be used on")
    parser.add_argument("--trust", action="store_true", help="let a bundle from elsewhere run its own Python code")
    add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.scans.hounsfield import check_options

    check_options(args.window, args.rescale)
    from lungseg_monai.inference.quantize import quantize

    reading = {"series": args.series, "window": args.window, "rescale": args.rescale}
    agreement = quantize(args.bundle, args.scans, trust=args.trust, **reading)
    print(printable(f"{args.bundle} now runs in int8 on CPUs. On these scans it has {agreement}."))
    return 0
