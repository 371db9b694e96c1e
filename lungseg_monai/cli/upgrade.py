"""Rewrite a bundle or an overlay of an earlier release for MONAI's own commands.

`lungseg` itself opens old bundles as they are. Nothing in the bundle is run, and its weights do not change.
"""

import argparse
from pathlib import Path

from lungseg_monai.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", type=Path, metavar="BUNDLE", help="a bundle's folder or zip, or an overlay file")
    parser.add_argument("-o", "--output", type=Path, metavar="PATH", help="write a new copy (default: in place)")


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.sharing.upgrade import upgrade

    print(printable(upgrade(args.source, args.output)))
    return 0
