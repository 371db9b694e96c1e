"""The figures of fss_ncov's model card, through the bundle's own inference path and with its own lung masks.

python benchmarks/few_shot.py ../shared/data [--bundle PATH] [--split validation] [--parts slices volumes]
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from lungseg_monai.bundle.loaded import Bundle, open_bundle
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.core.text import format_table
from lungseg_monai.evaluation.entries import list_entries
from lungseg_monai.evaluation.figures import overlap
from lungseg_monai.evaluation.sheet import Score
from lungseg_monai.evaluation.summary import summarise
from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training.public_data import MEDSEG_VALIDATION

# What each task makes of the label values 0 to 3 (for the lungs, of the lung mask's), and what it is scored on.
INFECTION = ([0, 1, 1, 0], {"infection": [1]})
BOTH = ([0, 1, 2, 0], {"infection": [1, 2], "ground-glass": [1], "consolidation": [2]})
EFFUSION = ([0, 0, 0, 1], {"effusion": [1]})
LUNGS = ([0, 1, 1, 0], {"lungs": [1]})


def relabelled(entry: dict, task: tuple) -> np.ndarray:
    return np.array(task[0], np.uint8)[read_labels(entry["true_lungs" if task is LUNGS else "label"])[0]]


def score_task(bundle: Bundle, task: tuple, draws: list[list[dict]], queries: list[dict]) -> list[list[str]]:
    """A row for each class. The spread is over the draws of supports, and the interval over the queries' patients."""
    reader = bundle.parser.get_parsed_content("support_reader")
    supports = [[reader({"image": at["image"], "mask": relabelled(at, task)}) for at in draw] for draw in draws]
    dice: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for number, query in enumerate(queries):
        truth = relabelled(query, task)[query["box"]]
        for support in supports if truth.any() else []:
            case = bundle.run({"image": query["scan"], "lungs": query["found"], "supports": support})
            mask = query["scan"].grid.take(case["mask"], case["scan"].grid)
            for name, values in task[1].items():
                if figures := overlap(np.isin(mask[query["box"]], values), np.isin(truth, values)):
                    dice[name][number] += [figures["dice"]] if "dice" in figures else []
    rows = []
    for name, by_query in dice.items():
        scored = {number: values for number, values in by_query.items() if values}
        by_draw = np.mean(list(scored.values()), axis=0)
        every, *new = summarise([_score(queries[number], name, values) for number, values in scored.items()])
        rows.append(
            [
                *(name, str(len(draws[0])), str(len(draws)), str(every.cases), f"{every.mean:.3f}"),
                f"{by_draw.std():.3f} ({by_draw.min():.3f} to {by_draw.max():.3f})",
                None if every.low is None else f"{every.low:.3f} to {every.high:.3f}",
                f"{new[0].mean:.3f} ({new[0].cases})" if new else None,
            ]
        )
    return rows


def _score(query: dict, name: str, dice: list[float]) -> Score:
    figures = {"dice": float(np.mean(dice))}
    return Score(case=query["name"], patient=query["patient"], label=name, figures=figures, seen=query["seen"])


def slices(data: Path, root: Path, split: str) -> None:
    """Supports are drawn at random from the slices that the model was trained on."""
    known = [*list_entries(data / "medseg", "training"), *list_entries(data / "medseg", "validation")]
    training = [entry for entry in known if entry["patient"] not in MEDSEG_VALIDATION]
    queries = list_entries(data / "medseg", "test") if split == "test" else [at for at in known if at not in training]
    for query in queries:
        query["scan"] = read_scan(query["image"])
        case = open_bundle("lungs").run({"image": query["scan"]})
        query["found"] = query["scan"].grid.take(case["mask"], case["scan"].grid)
    order = [training[at] for at in np.random.default_rng(0).permutation(len(training))]

    def draws(task: tuple, shots: int, most: int) -> list[list[dict]]:
        fit = [entry for entry in order if set(task[0]) == set(np.unique(relabelled(entry, task)))]
        return [fit[at * shots : (at + 1) * shots] for at in range(min(most, len(fit) // shots))]

    # Confined to the lungs that the lungs bundle found, the control would test that bundle instead.
    bundle, free = Bundle(root), Bundle(root, confine=None)
    rows = []
    for model, task, chosen in [
        *((bundle, task, draws(task, *size)) for task in (INFECTION, BOTH) for size in ((1, 10), (5, 4))),
        (free, LUNGS, draws(INFECTION, 1, 10)),
        *((bundle, EFFUSION, draws(EFFUSION, *size)) for size in ((1, 10), (5, 2))),
    ]:
        rows += [
            [" + ".join(map(str, sorted(set(task[0]) - {0}))), *row] for row in score_task(model, task, chosen, queries)
        ]
    header = [
        "values",
        "scored",
        "shots",
        "draws",
        "slices",
        "Dice",
        "SD (range) of draws",
        "95% interval",
        "new patients",
    ]
    print(format_table(header, rows, text_columns=2), end="\n\n")


def volumes(data: Path, root: Path) -> None:
    """The outlined slices are spread evenly over the infected ones. Copying fills every slice that holds lung."""
    bundle, rows = Bundle(root), []
    for folder in sorted(data.glob("volumes/radiopaedia-*")):
        scan = read_scan(folder / "image.nii.gz")
        truth = read_mask(folder / "infection.nii.gz", scan) > 0
        infected, indices = np.flatnonzero(truth.any(axis=(1, 2))), np.arange(len(truth))
        for count in (1, 3, 5):
            outlined = infected[((np.arange(count) + 0.5) / count * len(infected)).astype(int)]
            others = ~np.isin(indices, outlined)
            case = bundle.run({"image": scan, "supports": [{"mask": truth & ~others[:, None, None]}]})
            copied = truth[outlined[abs(indices[:, None] - outlined).argmin(axis=1)]]
            copied &= case["lungs"].any(axis=(1, 2), keepdims=True)
            dice = (overlap(mask[others], truth[others])["dice"] for mask in (case["mask"] > 0, copied))
            rows.append([folder.name, str(count), *(f"{value:.3f}" for value in dice)])
    print(format_table(["scan", "outlined", "few-shot", "copying"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bundle", default="fss_ncov")
    parser.add_argument("--split", choices=["test", "validation"], default="test")
    parser.add_argument("--parts", nargs="+", choices=["slices", "volumes"], default=["slices", "volumes"])
    args = parser.parse_args()
    if "slices" in args.parts:
        slices(args.data, find_bundle(args.bundle), args.split)
    if "volumes" in args.parts:
        volumes(args.data, find_bundle(args.bundle))
