"""Options that several commands share."""

import argparse


def add_reading(parser: argparse.ArgumentParser) -> None:
    """``--series``, ``--window`` and ``--rescale``, as ``read_scan`` takes them."""
    group = parser.add_argument_group("reading")
    group.add_argument("--series", metavar="NUMBER|UID", help="the DICOM series to read; `lungseg series` lists them")
    values = group.add_mutually_exclusive_group()
    values.add_argument(
        "--window", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the HU that black and white stand for"
    )
    values.add_argument(
        "--rescale", nargs=2, type=float, metavar=("SLOPE", "INTERCEPT"), help="HU = SLOPE * value + INTERCEPT"
    )


def add_model(parser: argparse.ArgumentParser, *, default: str) -> None:
    """``--bundle``, ``--trust`` and ``--device``."""
    group = parser.add_argument_group("model")
    group.add_argument(
        "--bundle",
        default=default,
        metavar="NAME|PATH",
        help="a shipped bundle's name, or a bundle's folder or zip (default: %(default)s)",
    )
    group.add_argument("--trust", action="store_true", help="let a bundle from elsewhere run its own Python code")
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
