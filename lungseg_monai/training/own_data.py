"""`lungseg train`: a data set becomes a complete bundle, through the source bundle's own configs."""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from lungseg_monai.bundle.allowed import from_model
from lungseg_monai.bundle.formats import read_config, read_metadata
from lungseg_monai.bundle.locate import bundle_digest, check_inside, model_info
from lungseg_monai.bundle.workflow import run_config
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS
from lungseg_monai.datasets.datalist import load_datalist
from lungseg_monai.inference.pipeline import FindLungsd
from lungseg_monai.scans.masks import tells_classes_apart
from lungseg_monai.training.card import OWN_LICENCE, figures_table, model_card, verdict
from lungseg_monai.training.check import check_data_set
from lungseg_monai.training.dataset import cache_name
from lungseg_monai.training.folds import Summaries, folds_table, out_of_fold
from lungseg_monai.training.tune import tune
from lungseg_monai.transforms.load import LoadLabeld

logger = logging.getLogger(__name__)
Split = dict[str, list]
_WORK = "unfinished"
_RECORDED = ("epochs", "steps", "minutes", "batch_size", "learning_rate", "weight_decay", "seed")


def train(
    data: Path,
    output: Path,
    source: Path,
    *,
    scratch: bool = False,
    labels: Sequence[str] | None = None,
    trials: int = 0,
    folds: int = 0,
    settings: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> str:
    """Trains, and returns the table of validation figures with its verdict. The same call resumes a killed run.

    Args:
        source: the folder of the bundle whose configs and, unless ``scratch``, whose weights to start from.
        labels: the names of the label values 1, 2 and so on, if they are not the source's.
        trials: how many short runs search the settings first.
        folds: the figures come from a run for each of this many folds, and the bundle then learns from all patients.
        settings: overrides of the train config.
        reading: ``series``, ``window`` and ``rescale`` for every case.
    """
    work = output / _WORK
    if output.exists() and not work.is_dir() and (not output.is_dir() or any(output.iterdir())):
        raise InputError(f"{output}: is not empty; choose a new folder for the bundle.")
    model = read_config(source, "inference")
    config = {name: model[name] if at == from_model(name) else at for name, at in read_config(source, "train").items()}
    licences = [] if scratch else [path.relative_to(source).as_posix() for path in source.glob("docs/data_license*")]
    check_inside(source, licences, str(source))
    if unknown := [name for name in settings if name.partition("#")[0] not in config]:
        raise InputError(f"{unknown[0]}: is no setting of the train config, whose settings are {', '.join(config)}.")
    settings = {**settings, **({"initial_weights": None} if scratch else {})}
    settings.setdefault("initial_weights", str(source / "models" / "model.pt"))
    config |= settings
    settings["labels"] = _read_labels(data, source, config, labels, reading)
    settings["cache_dir"] = str(work / "cache")
    cases, held_out = _splits(data, source, config, reading, folds)

    def fit(folder: Path, split: Split, changes: Mapping[str, Any]) -> dict[str, float]:
        ids = {"train#dataset#data": "training", "validate#dataset#data": "validation", "unlabelled#data": "unlabelled"}
        given = {**settings, **changes, "output_dir": str(folder)} | {key: split[name] for key, name in ids.items()}
        return run_config(source, ["train"], given, engine="train#trainer")

    def score(number: int, changes: Mapping[str, Any]) -> float:
        short = {"epochs": max(config["epochs"] // 4, 1), "minutes": config["minutes"] and config["minutes"] / 4}
        dice = fit(work / f"trial-{number}", held_out[0], {**changes, **short})["val_dice"]
        shutil.rmtree(work / f"trial-{number}")
        return dice

    def models(folder: Path) -> dict[str, Path]:
        return {"This model": folder / "bundle", **({} if scratch else {"Started from": source})}

    def run_fold(number: int, split: Split) -> Summaries:
        folder = work / f"fold-{number}-{_digest(split, source, settings | best)}"
        summaries = _summaries(models(folder), folder)
        done = all(path.exists() for path in summaries.values())
        logger.info("Fold %d of %d%s", number, folds, " is done already" * done)
        if not done:
            fit(folder / "bundle", split, best)
            _validate(models(folder), split, folder, settings)
            shutil.rmtree(folder / "bundle")
        return summaries

    best = tune(score, config, trials, work / "trials.log") if trials else {}
    by_fold = [run_fold(number, split) for number, split in enumerate(held_out, 1)] if folds else []
    fit(work / "bundle", cases, best)
    summaries = out_of_fold(by_fold, work / "scores") if folds else _validate(models(work), cases, work, settings)
    parts = [folds_table(by_fold, [split["validation"] for split in held_out])] if folds else []
    table = "\n\n".join(filter(None, [*parts, figures_table(summaries), verdict(*summaries.values())]))
    (work / "bundle" / "docs").mkdir(exist_ok=True)
    card = model_card(
        source=model_info(source),
        scratch=scratch,
        labels=settings["labels"],
        cases=cases,
        settings={name: value for name, value in (config | best).items() if name in _RECORDED and value is not None},
        trials=trials,
        folds=folds,
        table=table,
    )
    (work / "bundle" / "docs" / "README.md").write_text(card, encoding="utf-8")
    if scratch:
        (work / "bundle" / "LICENSE").write_text(OWN_LICENCE, encoding="utf-8")
    for name in licences:
        shutil.copyfile(source / name, work / "bundle" / name)
    for part in sorted((work / "bundle").iterdir(), key=lambda path: path.name == "models"):  # the weights come last
        shutil.copytree(part, output / part.name, dirs_exist_ok=True) if part.is_dir() else shutil.copy(part, output)
    shutil.rmtree(work)
    return table


def _read_labels(
    data: Path, source: Path, config: Mapping[str, Any], names: Sequence[str] | None, reading: Mapping[str, Any]
) -> dict[str, str]:
    """The classes to learn, once every case is checked. Masks with one value make a model with one class."""
    labels = {str(value): name for value, name in enumerate(names, 1)} if names else dict(config["labels"])
    if names and (len(set(names)) < len(names) or not all(re.fullmatch(r"\w[\w -]*", name) for name in names)):
        raise InputError("--labels: give each class a name of its own, of letters, digits, spaces and hyphens.")
    metadata = read_metadata(source)
    gives = list(metadata["gives"])
    finding = gives in (["infection"], ["mask"])
    if names and not finding:
        classes = ", ".join(f"{value} {name}" for value, name in config["labels"].items())
        raise InputError(f"--labels: a model of the {' and '.join(gives)} always has {classes}; leave it out.")
    # An infection model marks nothing outside the lungs. Infection itself lies in them by its nature.
    confined = (
        gives == ["infection"] and "lungs" in metadata["needs"] and {*labels.values()} - {*INFECTION_LABELS.values()}
    )
    device = config["device"] if isinstance(config["device"], str) else None
    load_label = LoadLabeld(labels=labels, label_map=config["label_map"])
    find_lungs = FindLungsd(bundle=config["lungs_bundle"], device=device) if confined else None
    found = check_data_set(data, label=_kind(source), load_label=load_label, reading=reading, find_lungs=find_lungs)
    if len(labels) > 1 and not tells_classes_apart(found, load_label.labels):
        if finding and not names:
            labels = {"1": "infection"}
        elif names or not config["initial_weights"]:
            raise InputError(
                f"{data}: the masks do not tell {' from '.join(labels.values())}; give each its own value."
            )
    return labels


def _kind(source: Path) -> str:
    """Which of a data set's masks the bundle learns."""
    return "lungs" if list(read_metadata(source)["gives"]) == ["lungs"] else "labels"


def _splits(
    data: Path, source: Path, config: Mapping[str, Any], reading: Mapping[str, Any], folds: int
) -> tuple[Split, list[Split]]:
    """The cases of the bundle's own run, and those of the runs that are scored: the same one, or one for each fold."""
    extra = {key: value for key, value in reading.items() if value}

    def split(**options: Any) -> Split:
        options |= {"label": _kind(source), "seed": config["seed"]}
        return {
            section: [extra | entry for entry in load_datalist(data, section, **options)]
            for section in ("training", "validation", "unlabelled")
        }

    if folds:
        held_out = [split(folds=folds, fold=fold) for fold in range(1, folds + 1)]
        everyone = [case for fold in held_out for case in fold["validation"]]
        return split(validation_fraction=0) | {"training": everyone, "validation": []}, held_out
    cases = split(validation_fraction=config["validation_fraction"])
    if not cases["validation"]:
        raise InputError(f"{data}: no case is left for validation; set validation_fraction above 0.")
    return cases, [cases]


def _digest(split: Split, source: Path, settings: Mapping[str, Any]) -> str:
    """Changes with all that decides a fold's figures, so that a resumed run mixes none from other data or settings."""
    files = {section: [cache_name(case, None) for case in cases] for section, cases in split.items()}
    deciding = {name: value for name, value in settings.items() if name not in ("cache_dir", "device")}
    return hashlib.sha256(json.dumps([files, bundle_digest(source), deciding], sort_keys=True).encode()).hexdigest()[
        :12
    ]


def _summaries(models: Mapping[str, Path], work: Path) -> Summaries:
    return {title: work / f"scores-{number}" / "summary.csv" for number, title in enumerate(models)}


def _validate(models: Mapping[str, Path], cases: Split, work: Path, settings: Mapping[str, Any]) -> Summaries:
    """Scores each model by its evaluate config. One whose classes are not the data's is scored on all foreground."""
    summaries = _summaries(models, work)
    for title, bundle in models.items():
        # A data set's own lung masks must not help the model, but they are what percentages are measured against.
        scored = [{key.replace("lungs", "true_lungs"): case[key] for key in case} for case in cases["validation"]]
        changes: dict[str, Any] = {"dataset": scored, "output_dir": str(summaries[title].parent)}
        if "device" in settings:
            changes["device"] = settings["device"]
        if "supports" in read_metadata(bundle)["needs"]:  # it takes its classes from them
            changes |= {"pool": cases["training"], "labels": settings["labels"]}
        elif read_config(bundle, "inference")["labels"] != settings["labels"]:
            changes["handlers#0#binary"] = True
        with redirect_stdout(None):
            run_config(bundle, ["inference", "evaluate"], changes, engine="evaluator")
    return summaries
