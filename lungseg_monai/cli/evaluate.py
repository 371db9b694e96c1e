"""Score a model, or a folder of masks, against labels.

Prints each figure's mean for each class, with an interval over patients. With -o, also writes every case's figures.
"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from lungseg_monai.cli.lean_import import import_monai
from lungseg_monai.cli.options import add_model, add_reading
from lungseg_monai.core.errors import InputError

if TYPE_CHECKING:
    from lungseg_monai.evaluation.run import ModelPredictions

_DEFAULT_BUNDLE = "infection"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DIR", help="a data set or, with --masks, just a folder of labels")
    parser.add_argument("-o", "--output", type=Path, metavar="OUT", help="a folder for cases.csv and summary.csv")
    parser.add_argument(
        "--split", choices=("all", "training", "validation", "test"), default="all", help="default: %(default)s"
    )
    parser.add_argument("--binary", action="store_true", help="take every value but 0 for foreground of no class")
    parser.add_argument("--tolerance", type=float, default=3.0, metavar="MM", help="for surface Dice (default: 3)")
    add_model(parser, default=_DEFAULT_BUNDLE)
    group = parser.add_argument_group("predictions in files, in place of a model")
    files = group.add_mutually_exclusive_group()
    files.add_argument("--masks", type=Path, metavar="DIR", help="masks named as the cases, or `segment`'s output")
    files.add_argument("--maps", type=Path, metavar="DIR", help="8-bit probability maps of infection, or of one class")
    meaning = group.add_mutually_exclusive_group()
    meaning.add_argument("--lungs", action="store_true", help="score lung masks, against the data set's lungs/")
    meaning.add_argument(
        "--class",
        dest="classes",
        action="append",
        type=_named_value,
        metavar="VALUE=NAME",
        help="a class to score; repeat for each (default: 1=ground-glass and 2=consolidation)",
    )
    add_reading(parser)


def run(args: argparse.Namespace) -> int:
    if args.own_process and not args.trust:
        import_monai()
    from lungseg_monai.core.result import LUNG_LABELS
    from lungseg_monai.evaluation.entries import list_entries
    from lungseg_monai.evaluation.folder import FolderOfPredictions
    from lungseg_monai.evaluation.run import score_entries
    from lungseg_monai.evaluation.sheet import ScoreSheet
    from lungseg_monai.evaluation.summary import summarise
    from lungseg_monai.evaluation.tables import format_summary, write_tables

    _check(args)
    folder = args.masks or args.maps
    model = None if folder else _model(args)
    labels = model.labels if model else _labels_of_files(args)
    entries = list_entries(args.data, args.split, "lungs" if labels == LUNG_LABELS else "labels")
    if model and "image" not in entries[0]:
        raise InputError(f"{args.data}: has no images/ for the model to segment. Add them, or give --masks.")
    predict = model or FolderOfPredictions(folder, entries, labels, maps=bool(args.maps))
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)

    sheet = ScoreSheet(labels, binary=args.binary, classes_predicted=not folder, tolerance_mm=args.tolerance)
    score_entries(entries, predict, sheet, {"series": args.series, "window": args.window, "rescale": args.rescale})
    scores = sheet.scores
    means = summarise(scores)
    print(format_summary(means, sheet.notes))
    if args.output:
        write_tables(args.output, scores, means, sheet.notes)
    return 0


def _check(args: argparse.Namespace) -> None:
    folder = args.masks or args.maps
    if folder and args.bundle != _DEFAULT_BUNDLE:
        raise InputError(f"{folder}: predictions in files need no model. Leave out --bundle.")
    if not folder and (args.lungs or args.classes):
        raise InputError("--lungs and --class describe files; a model names its own classes. Try --bundle lungs.")
    if args.maps and (args.lungs or len(args.classes or ()) > 1):
        raise InputError(f"{args.maps}: a probability map shows one class. Give one --class, or none for infection.")
    if not args.tolerance >= 0:
        raise InputError(f"--tolerance {args.tolerance}: is not a distance. Give 0 or more millimetres.")
    if any(len(set(column)) < len(column) for column in zip(*args.classes or (), strict=True)):
        raise InputError("--class: a value or a name is given twice. Give each class its own.")


def _model(args: argparse.Namespace) -> ModelPredictions:
    from lungseg_monai.bundle.locate import find_bundle

    root = find_bundle(args.bundle, trust=args.trust)
    from lungseg_monai.evaluation.run import ModelPredictions

    return ModelPredictions(root, args.device)


def _labels_of_files(args: argparse.Namespace) -> dict[int, str]:
    from lungseg_monai.core.result import INFECTION_LABELS, LUNG_LABELS

    if args.classes:
        return dict(args.classes)
    return LUNG_LABELS if args.lungs else {1: "infection"} if args.maps else INFECTION_LABELS


def _named_value(text: str) -> tuple[int, str]:
    value, _, name = text.partition("=")
    if not (value.isdecimal() and 0 < int(value) < 254 and name):
        raise argparse.ArgumentTypeError(f"expected a value from 1 to 253 and a name, as in 3=effusion; got {text!r}")
    return int(value), name
