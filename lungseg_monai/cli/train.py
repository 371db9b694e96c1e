"""Train a new bundle on your own scans.

Checks the data, splits it by patient, runs the starting bundle's train config, and writes a complete bundle with a
model card. Run it again after a kill, and it goes on from the last epoch.
"""

import argparse
import json
import logging
import math
from pathlib import Path
from typing import Any

from lungseg_monai.cli.options import add_reading


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DIR", help="images/ and labels/, a Decathlon or an nnU-Net folder")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="BUNDLE", help="a new folder")
    group = parser.add_argument_group("model")
    group.add_argument(
        "--from",
        dest="source",
        default="infection",
        metavar="NAME|PATH",
        help="the bundle to start from (default: %(default)s)",
    )
    group.add_argument("--scratch", action="store_true", help="take its network and config, but random weights")
    group.add_argument("--labels", nargs="+", metavar="NAME", help="the names of the label values 1, 2, ...")
    group.add_argument("--trust", action="store_true", help="let a bundle from elsewhere run its own Python code")
    group = parser.add_argument_group("training")
    group.add_argument("--epochs", type=_count, metavar="N")
    group.add_argument("--steps", type=_count, metavar="N", help="batches in an epoch")
    group.add_argument("--minutes", type=_minutes, metavar="N", help="a time budget; the learning rate falls to fit it")
    group.add_argument("--tune", type=_count, default=0, metavar="N", help="first search the settings in N short runs")
    group.add_argument(
        "--folds", type=_folds, default=0, metavar="N", help="cross-validate by patient, then train on all patients"
    )
    group.add_argument("--device", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    group.add_argument(
        "--set", action="append", default=[], type=_setting, metavar="NAME=JSON", help="any setting of the train config"
    )
    add_reading(parser)


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.bundle.locate import find_bundle

    source = find_bundle(args.source, trust=args.trust)
    from lungseg_monai.training.own_data import train

    logger = logging.getLogger("lungseg_monai")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]
    logging.getLogger("ignite").setLevel(logging.CRITICAL)  # it would repeat each error
    given = vars(args)
    table = train(
        args.data,
        args.output,
        source,
        scratch=args.scratch,
        labels=args.labels,
        trials=args.tune,
        folds=args.folds,
        settings=dict(args.set)
        | {name: given[name] for name in ("epochs", "steps", "minutes", "device") if given[name]},
        reading={name: given[name] for name in ("series", "window", "rescale")},
    )
    print(f"{table}\n\nThe bundle is {args.output}; its model card is docs/README.md.")
    return 0


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0; got {text!r}")
    return int(text)


def _folds(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise argparse.ArgumentTypeError(f"expected a whole number of 2 or more; got {text!r}")
    return int(text)


def _minutes(text: str) -> float:
    try:
        minutes = float(text)
    except ValueError:
        minutes = math.nan
    if not 0 < minutes < math.inf:
        raise argparse.ArgumentTypeError(f"expected a number above 0, as in 20 or 0.5; got {text!r}")
    return minutes


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    try:
        return name, json.loads(value)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected NAME=JSON, as in learning_rate=1e-4 or weights='\"text\"'; got {text!r}"
        ) from None
