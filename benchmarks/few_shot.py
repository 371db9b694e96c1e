"""Few-shot's figures, through the bundle's own inference: on other patients' slices and scans, and in filling in.

python benchmarks/few_shot.py ../shared/data [--bundle PATH] [--split validation] [--parts slices effusion ...]
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from lungseg_monai.bundle.loaded import Bundle, Case, open_bundle
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.core.scan import Scan
from lungseg_monai.core.text import format_table
from lungseg_monai.evaluation.entries import list_entries
from lungseg_monai.evaluation.figures import overlap
from lungseg_monai.evaluation.sheet import Score
from lungseg_monai.evaluation.summary import summarise
from lungseg_monai.inference.appearance import signed_distance
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.inference.outlines import NONE_VALUE
from lungseg_monai.inference.pipeline import lungs_pipeline
from lungseg_monai.scans.masks import read_labels, read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.training.public_data import MEDSEG_VALIDATION

# What each task makes of the label values 0 to 3 (for the lungs, of the lung mask's), and what it is scored on.
INFECTION = ([0, 1, 1, 0], {"infection": [1]})
BOTH = ([0, 1, 2, 0], {"infection": [1, 2], "ground-glass": [1], "consolidation": [2]})
EFFUSION = ([0, 0, 0, 1], {"effusion": [1]})
LUNGS = ([0, 1, 1, 0], {"lungs": [1]})

# For each label, how many slices are outlined, and in which scans. `infection` has learnt none of the first four.
FILLED = {
    "infection": (3, ["radiopaedia-1", "radiopaedia-5", "coronacases-2", "coronacases-9"]),
    "effusion": (5, [f"plethora-{number}" for number in (1, 28, 8, 16, 24)]),
    "nodules": (1, ["lidc-7", "lidc-8", "lidc-3"]),
}
CLEAR = ["lctsc-3", "lctsc-4"]


def relabelled(entry: dict, task: tuple) -> np.ndarray:
    return np.array(task[0], np.uint8)[read_labels(entry["true_lungs" if task is LUNGS else "label"])[0]]


def _read_supports(bundle: Bundle, task: tuple, draws: list[list[dict]]) -> list[list]:
    reader = bundle.parser.get_parsed_content("support_reader")
    return [[reader({"image": at["image"], "mask": relabelled(at, task)}) for at in draw] for draw in draws]


def score_task(bundle: Bundle, task: tuple, draws: list[list[dict]], queries: list[dict]) -> list[list[str]]:
    """A row for each class. The spread is over the draws of supports, and the interval over the queries' patients."""
    supports = _read_supports(bundle, task, draws)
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


def _labelled(data: Path, held_out: bool) -> list[dict]:
    """The validation slices of the `protocol` data set, or its training slices."""
    known = [*list_entries(data / "medseg", "training"), *list_entries(data / "medseg", "validation")]
    return [entry for entry in known if (entry["patient"] in MEDSEG_VALIDATION) == held_out]


def _draws(data: Path, task: tuple, shots: int, most: int) -> list[list[dict]]:
    """Supports, drawn at random from the training slices that hold all of the task's classes."""
    training = _labelled(data, held_out=False)
    order = [training[at] for at in np.random.default_rng(0).permutation(len(training))]
    fit = [entry for entry in order if set(task[0]) == set(np.unique(relabelled(entry, task)))]
    return [fit[at * shots : (at + 1) * shots] for at in range(min(most, len(fit) // shots))]


def slices(data: Path, root: Path, split: str) -> None:
    queries = list_entries(data / "medseg", "test") if split == "test" else _labelled(data, held_out=True)
    for query in queries:
        query["scan"] = read_scan(query["image"])
        case = open_bundle("lungs").run({"image": query["scan"]})
        query["found"] = query["scan"].grid.take(case["mask"], case["scan"].grid)
    draws = partial(_draws, data)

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


def scans(data: Path, root: Path) -> None:
    """Whole scans, from other patients' slices: Dice, or the share of clear lungs that is called infected."""
    bundle, rows = Bundle(root), []
    supports = [_read_supports(bundle, INFECTION, _draws(data, INFECTION, *size)) for size in ((1, 3), (5, 1))]
    for name in [*FILLED["infection"][1], *CLEAR]:
        folder, scan, lungs = _whole_scan(data, name)
        truth = None if name in CLEAR else read_mask(folder / "infection.nii.gz", scan) > 0
        row = [name]
        for draws in supports:
            masks = (bundle.run({"image": scan, "lungs": lungs, "supports": draw})["mask"] > 0 for draw in draws)
            if truth is None:
                row.append(f"{np.mean([mask[lungs > 0].mean() for mask in masks]):.1%}")
            else:
                row.append(f"{np.mean([overlap(mask, truth)['dice'] for mask in masks]):.3f}")
        rows.append(row)
    print(format_table(["whole scan", "1 shot, 3 draws", "5 shots"], rows), end="\n\n", flush=True)


def _whole_scan(data: Path, name: str) -> tuple[Path, Scan, np.ndarray]:
    """Its folder, the scan and its lungs."""
    (folder,) = data.glob(f"*/{name}")
    scan = check_scan(read_scan(folder / "image.nii.gz"))
    return folder, scan, lungs_pipeline()(scan).lungs


def _tasks(data: Path, kind: str) -> Iterator[tuple[str, Scan, np.ndarray, np.ndarray]]:
    """Each case's name, scan, lungs and label. A nodule is a case."""
    for name in FILLED[kind][1]:
        folder, scan, lungs = _whole_scan(data, name)
        truth = read_mask(folder / f"{kind}.nii.gz", scan) > 0
        if kind != "nodules":
            yield name, scan, lungs, truth
            continue
        nodules, found = ndimage.label(truth, np.ones((3, 3, 3)))
        for number in range(1, found + 1):
            if (nodules == number).any(axis=(1, 2)).sum() > 1:
                yield f"{name} #{number}", scan, lungs, nodules == number


def _interpolated(truth: np.ndarray, outlined: list[int]) -> np.ndarray:
    """Signed distances, blended between outlines. The outermost are copied as far as the label truly goes."""
    distances = np.array([signed_distance(truth[z], 1) for z in outlined])
    shares = np.array([np.interp(range(len(truth)), outlined, row) for row in np.eye(len(outlined))], np.float32)
    return (np.tensordot(shares, distances, (0, 0)) > 0) & truth.any(axis=(1, 2), keepdims=True)


def _score_filling(
    bundle: Bundle, kind: str, scan: Scan, lungs: np.ndarray, truth: np.ndarray, count: int
) -> tuple[str, list[float]]:
    def run(outlined: list[int], **settings: bool) -> Case:
        mask = np.zeros(truth.shape, np.uint8)
        for z in outlined:
            mask[z] = truth[z] if truth[z].any() else NONE_VALUE
        return bundle.run({"image": scan, "lungs": lungs, "supports": [{"mask": mask, "lungs": lungs}], **settings})

    def dice(mask: np.ndarray, outlined: list[int]) -> float:
        return overlap(*(np.delete(array, outlined, axis=0) for array in (mask > 0, truth))).get("dice", np.nan)

    holding = np.flatnonzero(truth.any(axis=(1, 2)))
    outlined = holding[((np.arange(count) + 0.5) / count * len(holding)).astype(int)].tolist()
    case = run(outlined)
    guide = case["facts"]["filled"]["label 1"]["guide"]
    assert kind == "infection" or guide is None, "A model that may know the class took part."
    masks = [case["mask"], run(outlined, fill=False)["mask"], _interpolated(truth, outlined)]
    figures = [dice(mask, outlined) for mask in masks] + [np.nan] * 3
    if kind == "infection":
        figures[3] = dice(open_bundle("infection").run({"image": scan, "lungs": lungs})["mask"], outlined)
    if kind != "nodules":
        widest = int(np.diff(outlined).argmax())
        added = len(truth) - case["facts"]["next_slice"]["from_top"], sum(outlined[widest : widest + 2]) // 2
        figures[4:] = (dice(run([*outlined, z])["mask"], [*outlined, z]) for z in added)
    return guide or "none", figures


def filling(data: Path, root: Path, kind: str) -> None:
    """The outlined slices are spread evenly over those that hold the class, and Dice is over all other slices."""
    bundle, count = Bundle(root), FILLED[kind][0]
    scores = {name: _score_filling(bundle, kind, *case, count) for name, *case in _tasks(data, kind)}
    scores["mean"] = "", np.mean([figures for _, figures in scores.values()], axis=0).tolist()
    rows = [
        [name, guide, *(None if np.isnan(value) else f"{value:.3f}" for value in figures)]
        for name, (guide, figures) in scores.items()
    ]
    header = ["guide", "filled in", "network", "interpolated", "segment", "+ suggested", "+ midway"]
    print(format_table([f"{kind} from {count}", *header], rows, text_columns=2), end="\n\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bundle", default="fss_ncov")
    held_out = "validation suits a model that was trained on `protocol`; the shipped one has learnt those slices"
    parser.add_argument("--split", choices=["test", "validation"], default="test", help=held_out)
    parser.add_argument(
        "--parts", nargs="+", choices=["slices", "scans", *FILLED], default=["slices", "scans", *FILLED]
    )
    args = parser.parse_args()
    if "slices" in args.parts:
        slices(args.data, find_bundle(args.bundle), args.split)
    if "scans" in args.parts:
        scans(args.data, find_bundle(args.bundle))
    for kind in (part for part in args.parts if part in FILLED):
        filling(args.data, find_bundle(args.bundle), kind)
