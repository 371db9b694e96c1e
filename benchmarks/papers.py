"""Trains both papers' own networks and their main ablations, and prints the tables of the docs.

    python -m lungseg_monai.training.public_data ../shared/data data
    python benchmarks/papers.py data/protocol -o runs/papers [--test ../shared/data/medseg]

The `-paper` and `-wide` rows train once, on the data set's own split. The other rows train on each of three folds by
patient. Each run is one `python -m monai.bundle run training`, which leaves a record in OUT/ROW.FOLD.json, and its
overlay and log in OUT/work. A run that has a record is not repeated, one that was stopped goes on from its last epoch,
and the tables show whatever has finished.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
FOLDS = 3
ENCODER = "resnet34.a1_in1k"
STEPS = {"dbfnet-paper": 3000, "fss-paper": 3000, "fss-wide": 1200, "dbfnet": 800, "fss": 1600, "fss-fine": 800}
# What makes each group of rows small enough for two cores.
SMALLER: dict[str, dict[str, Any]] = {
    "dbfnet-paper": {"size": [224, 288], "network_def#channels": [16, 32, 64, 128, 256], "network_def#stem_stride": 2},
    "fss-paper": {"size": [192, 256], "learning_rate": 0.005},  # a fifth of the paper's steps at five times its rate
    "fss-wide": {"size": [192, 256], "batch_size": 2},
    "dbfnet": {"size": [160, 224], "batch_size": 4},
    "fss": {
        "size": [192, 256],
        "batch_size": 2,
        "learning_rate": 0.002,
        "network_def#widths": [16, 32, 48, 64],
        "network_def#blocks": [1, 1, 1, 1],
        "network_def#decoder": [48, 32, 24, 16],
    },
}
SMALLER["fss-fine"] = SMALLER["fss"] | {"size": [384, 512]}
_SMOKE_STEPS = 20
_UNLABELLED = 1600


@dataclass(frozen=True)
class Row:
    """``group`` is a key of ``STEPS``, and ``share`` the part of those steps that the row gets."""

    group: str
    bundle: str
    overlays: tuple[str, ...]
    share: float = 1

    @property
    def headline(self) -> bool:
        return self.group.endswith(("paper", "wide"))


def _dbfnet(*names: str, share: float = 1, labelled_only: bool = True) -> Row:
    overlays = (f"dbfnet/{name}" for name in (*names, *["no_pseudo_labels"] * labelled_only))
    return Row("dbfnet", "dbfnet", ("dbfnet/paper", "shipped/ablation_budget", *overlays), share)


def _fss(*names: str, group: str = "fss", share: float = 1, labelled_only: bool = True) -> Row:
    names = ("paper", "resnet34", "ablation_budget", *names, *["no_unlabelled"] * labelled_only)
    return Row(group, "fss_ncov", tuple(f"fss_ncov/{name}" for name in names), share)


# The most important come first.
ROWS = {
    "dbfnet-paper": Row("dbfnet-paper", "dbfnet", ("dbfnet/paper",)),
    "fss-paper": Row("fss-paper", "fss_ncov", ("fss_ncov/paper", "fss_ncov/resnet34")),
    "fss-wide": _fss(group="fss-wide"),
    "dbfnet": _dbfnet(),
    "fss": _fss(),
    "dbfnet-pseudo-labels": _dbfnet(labelled_only=False),
    "fss-unlabelled": _fss(labelled_only=False),
    "dbfnet-unet": _dbfnet("unet"),
    "fss-skips": _fss("skips_both"),
    "dbfnet-no-enhancement": _dbfnet("no_enhancement"),
    "fss-no-context": _fss("no_sac", "no_mpp"),
    "dbfnet-half": _dbfnet(share=0.5),
    "fss-half": _fss(share=0.5),
    "fss-fine": _fss(group="fss-fine"),
    "dbfnet-unet-fefp": _dbfnet("unet_fefp"),
    "dbfnet-unet-fefp-ldc": _dbfnet("unet_fefp_ldc"),
    "fss-no-pretraining": _fss("no_pretraining"),
    "fss-recombination": _fss("blk_11"),
    "dbfnet-pyconv": _dbfnet("pyconv"),
    "fss-segse": _fss("blk_10"),
    "dbfnet-coupled-decay": _dbfnet("coupled_decay"),
}
# For each paper: a change, the row that has it, the row that lacks it, and the gain that the paper reports.
CLAIMS = {
    "dbfnet": {
        "DBF-Net against U-Net": ("dbfnet", "dbfnet-unet", "A gain"),
        "FEFP, added to U-Net": ("dbfnet-unet-fefp", "dbfnet-unet", "Up to 15.2%"),
        "LDC, added to that": ("dbfnet-unet-fefp-ldc", "dbfnet-unet-fefp", "Up to 10.4%"),
        "The second branch, AFF and ASPP, added to that": ("dbfnet-no-enhancement", "dbfnet-unet-fefp-ldc", ""),
        "The enhanced copy, added to that": ("dbfnet", "dbfnet-no-enhancement", "3.5%"),
        "FEFP against PyConv": ("dbfnet", "dbfnet-pyconv", "At least 4.9%"),
        "Pseudo-labels": ("dbfnet-pseudo-labels", "dbfnet", "A gain"),
        "Weight decay apart from the gradient": ("dbfnet", "dbfnet-coupled-decay", ""),
        "All the steps against half as many": ("dbfnet", "dbfnet-half", ""),
    },
    "fss": {
        "RR against SegSE": ("fss", "fss-segse", "+.065"),
        "RR against recombination": ("fss", "fss-recombination", "+.028"),
        "No skips against skips in both paths": ("fss", "fss-skips", "+.046"),
        "Pretraining": ("fss", "fss-no-pretraining", "+.022"),
        "SAC and MPP": ("fss", "fss-no-context", "+.133"),
        "Unlabelled slices": ("fss-unlabelled", "fss", "+.119"),
        "All the steps against half as many": ("fss", "fss-half", ""),
        "Twice the rows and columns": ("fss-fine", "fss-half", ""),
    },
}
# Each paper's own result, on a split that it did not publish.
PUBLISHED = {
    "dbfnet": {"infection": {"dice": 0.687, "sensitivity": 0.706, "specificity": 0.928, "precision": 0.675}},
    "fss": {
        "infection": {"dice": 0.798, "sensitivity": 0.803, "specificity": 0.986}
        | {"s_alpha": 0.834, "e_phi": 0.908, "mae": 0.065},
        "ground-glass": {"dice": 0.679},
        "consolidation": {"dice": 0.529},
    },
}


@dataclass(frozen=True)
class Run:
    """Fold 0 is the data set's own split."""

    name: str
    fold: int
    args: argparse.Namespace

    @property
    def record(self) -> Path:
        return self.args.output / f"{self.name}.{self.fold}.json"

    @property
    def work(self) -> Path:
        return self.args.output / "work" / self.record.stem

    @property
    def settings(self) -> dict[str, Any]:
        """All by which the run departs from its row's overlays. Its record keeps them."""
        row, args = ROWS[self.name], self.args
        epochs = 2 if args.smoke else 20 if row.headline else 10
        total = args.smoke or args.steps[row.group] * args.scale * row.share
        settings = {"epochs": epochs, "steps": max(round(total / epochs), 1), "val_interval": 1, "amp": True}
        settings |= {} if args.full_size else SMALLER[row.group]
        if self.fold:
            settings |= {"cases#folds": FOLDS, "cases#fold": self.fold, "cases#seed": 0}
        if not row.overlays[-1].endswith(("no_pseudo_labels", "no_unlabelled")):
            # Rounds of the paper's size, so often that the second half of the run gets through the unlabelled slices.
            count = 8 if row.bundle == "dbfnet" else 5
            settings["pseudo_labels#interval"] = max(int(total / 2 / (_UNLABELLED / count)), 1)
        return settings | dict(args.set)

    def overlay(self) -> dict[str, Any]:
        row, args, work = ROWS[self.name], self.args, self.work
        overlay = {"dataset_dir": str(args.data), "output_dir": str(work), "cache_dir": str(args.cache)}
        if args.encoders and row.bundle == "fss_ncov" and "fss_ncov/no_pretraining" not in row.overlays:
            overlay["initial_weights"] = str(args.encoders / ENCODER)
        validate = {"_target_": "ValidationHandler", "interval": 1, "validator": "@validate#evaluator"}
        record = {
            "_target_": "paper_record.Record",
            "path": str(self.record),
            "run": {"row": self.name, "fold": self.fold, "settings": json.dumps(self.settings).replace("#", "::")},
            "evaluator": "@validate#evaluator",
            "so_far": str(work / "so_far.pt"),
            "test": str(args.test) if args.test and row.headline else None,
        }
        resume = {"_target_": "lungseg_monai.training.Resume", "path": str(work / "checkpoint.pt")}
        handlers = [validate, {"_target_": "StatsHandler", "iteration_log": False}, record, resume]
        return overlay | self.settings | {"train#handlers": handlers}

    def read(self) -> dict[str, Any] | None:
        return json.loads(self.record.read_text(encoding="utf-8")) if self.record.exists() else None

    def began_with(self) -> dict[str, Any] | None:
        """The settings of a run that has finished, or that has a checkpoint to go on from."""
        run = self.read()
        if not run and (self.work / "checkpoint.pt").exists():
            handlers = json.loads((self.work / "overlay.json").read_text(encoding="utf-8"))["train#handlers"]
            run = next(handler["run"] for handler in handlers if "run" in handler)
        return json.loads(run["settings"].replace("::", "#")) if run else None

    def train(self, deadline: float | None) -> bool:
        """Whether it finished. It prints a line, and the end of the log if it failed."""
        start, row, work = time.monotonic(), ROWS[self.name], self.work
        seconds = None if deadline is None else deadline - start
        if seconds is not None and seconds < 20:
            return False
        work.mkdir(parents=True, exist_ok=True)
        (work / "overlay.json").write_text(json.dumps(self.overlay(), indent=1), encoding="utf-8")
        configs = [f"bundles/{row.bundle}/configs/train.json", *(f"configs/{name}.json" for name in row.overlays)]
        command = [sys.executable, "-m", "monai.bundle", "run", "training"]
        command += ["--config_file", repr([*configs, str(work / "overlay.json")])]
        path = os.pathsep.join(filter(None, [str(ROOT), str(ROOT / "benchmarks"), os.environ.get("PYTHONPATH")]))
        threads = str(max((os.cpu_count() or 1) // self.args.jobs, 1))
        environment = {"OMP_NUM_THREADS": threads, **os.environ, "PYTHONPATH": path}
        with (work / "log.txt").open("w", encoding="utf-8") as log:
            try:
                subprocess.run(command, cwd=ROOT, env=environment, stdout=log, stderr=log, timeout=seconds, check=False)
            except subprocess.TimeoutExpired:
                log.write("The time was up.\n")
        if record := self.read():
            outcome = f"{record['steps_done']} steps, {record['ms_per_step']:.0f} ms a step"
            outcome += f", validation Dice {record['curve'][-1]['dice']:.3f}"
        else:
            end = (work / "log.txt").read_text(encoding="utf-8", errors="replace").splitlines()[-4:]
            outcome = "\n    ".join([f"NOT FINISHED; {work / 'log.txt'} ends:", *(line[:200] for line in end)])
        print(f"{self.record.stem}, {time.monotonic() - start:.0f} s: {outcome}", file=sys.stderr, flush=True)
        return bool(record)


def tables(runs: list[Run]) -> str:
    import paper_tables  # here, so that the runs do not wait for torch

    records: dict[str, dict[int, Any]] = {}
    for run in runs:
        if record := run.read():
            records.setdefault(run.name, {})[run.fold] = record
    parts = []
    for paper, claims in CLAIMS.items():
        own = {name: records[name] for name in sorted(records) if name.startswith(paper)}
        ablations = {name: folds for name, folds in own.items() if not ROWS[name].headline}
        parts += [paper_tables.headline(own[name][0], PUBLISHED[paper]) for name in own if name not in ablations]
        parts += [paper_tables.rows(ablations), paper_tables.gains(ablations, claims), paper_tables.curves(own)]
    return "\n\n".join(filter(None, parts))


def _setting(text: str) -> tuple[str, Any]:
    name, _, value = text.partition("=")
    return name, json.loads(value)


def _path(text: str) -> Path:
    return Path(text).resolve()


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("data", type=_path, help="the `protocol` data set")
    add("-o", "--output", type=_path, required=True, metavar="OUT")
    add("--test", type=_path, metavar="DIR", help="score the `-paper` and `-wide` rows on this data set's test slices")
    add("--encoders", type=_path, metavar="DIR", help=f"holds {ENCODER}/model.safetensors, in place of a download")
    add("--only", nargs="+", default=["*"], metavar="ROW", help="train these rows alone; `*` matches any text")
    add("--skip", nargs="+", default=[], metavar="ROW", help="do not train these rows")
    add("--jobs", type=int, default=1, metavar="N", help="runs at a time")
    add("--minutes", type=float, help="stop then; the same command goes on")
    add("--full-size", action="store_true", help="keep the overlays' own sizes, which need a GPU")
    add("--steps", nargs="+", type=_setting, default=[], metavar="GROUP=N", help=f"in place of {STEPS}")
    add("--scale", type=float, default=1, help="multiplies all steps")
    add("--set", action="append", type=_setting, default=[], metavar="NAME=JSON", help="any setting of the configs")
    add("--smoke", nargs="?", type=int, const=_SMOKE_STEPS, metavar="STEPS", help="one short run a row, in OUT/smoke")
    add("--tables", action="store_true", help="train nothing")
    args = parser.parse_args()
    args.steps, args.cache = STEPS | dict(args.steps), args.output / "work" / "cache"
    if args.steps.keys() - STEPS.keys():
        parser.error(f"--steps: the groups are {', '.join(STEPS)}")
    if not all(any(fnmatch(name, pattern) for name in ROWS) for pattern in args.only + args.skip):
        parser.error(f"the rows are {', '.join(ROWS)}")
    needed = [args.data, args.test, args.encoders and args.encoders / ENCODER / "model.safetensors"]
    if not args.tables and (missing := [path for path in needed if path and not path.exists()]):
        parser.error(f"{missing[0]}: does not exist")
    if args.smoke:
        args.output /= "smoke"
    return args


def main() -> int:
    args = _arguments()
    deadline = time.monotonic() + 60 * args.minutes if args.minutes else None
    folds = [1] if args.smoke else range(1, FOLDS + 1)
    runs = [Run(name, fold, args) for name, row in ROWS.items() for fold in ([0] if row.headline else folds)]
    if args.full_size:  # where `fss-fine` has no size of its own, and would only repeat `fss-half`
        runs = [run for run in runs if run.name != "fss-fine"]
    wanted = [
        run
        for run in runs
        if not args.tables
        and any(fnmatch(run.name, pattern) for pattern in args.only)
        and not any(fnmatch(run.name, pattern) for pattern in args.skip)
    ]
    groups = {ROWS[run.name].group for run in wanted}
    for run in runs:  # rows that are compared must have had one budget
        if ROWS[run.name].group not in groups:
            continue
        if (began := run.began_with()) not in (None, run.settings):
            sys.exit(f"{run.record}: was begun with {json.dumps(began)}; give those, or another folder.")
        if args.test and ROWS[run.name].headline and (record := run.read()) and "test" not in record:
            sys.exit(f"{run.record}: was trained without --test, and its weights are gone; give another folder.")
    with ThreadPoolExecutor(args.jobs) as pool:
        finished = list(pool.map(lambda run: run.train(deadline), [run for run in wanted if not run.record.exists()]))
    if unfinished := finished.count(False):
        print(f"{unfinished} runs did not finish; the same command takes them up.", file=sys.stderr)
    print(tables(runs))
    return int(bool(unfinished))


if __name__ == "__main__":
    sys.exit(main())
