"""`lungseg train`: a data set becomes a complete bundle, through the source bundle's own configs."""

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from lungseg_monai.bundle.allowed import from_model
from lungseg_monai.bundle.formats import read_config, read_metadata
from lungseg_monai.bundle.locate import check_inside, model_info
from lungseg_monai.bundle.workflow import run_config
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import INFECTION_LABELS
from lungseg_monai.datasets.datalist import load_datalist
from lungseg_monai.inference.pipeline import FindLungsd
from lungseg_monai.scans.masks import tells_classes_apart
from lungseg_monai.training.card import OWN_LICENCE, figures_table, model_card, verdict
from lungseg_monai.training.check import check_data_set
from lungseg_monai.training.tune import tune
from lungseg_monai.transforms.load import LoadLabeld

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
    settings: Mapping[str, Any],
    reading: Mapping[str, Any],
) -> str:
    """Trains, and returns the table of validation figures with its verdict. The same call resumes a killed run.

    Args:
        source: the folder of the bundle whose configs and, unless ``scratch``, whose weights to start from.
        labels: the names of the label values 1, 2 and so on, if they are not the source's.
        trials: how many short runs search the settings first.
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
    settings["labels"], cases = _read_cases(data, source, config, labels, reading)
    settings |= {
        "train#dataset#data": cases["training"],
        "validate#dataset#data": cases["validation"],
        "unlabelled#data": cases["unlabelled"],
        "cache_dir": str(work / "cache"),
    }

    def fit(folder: Path, changes: Mapping[str, Any]) -> dict[str, float]:
        return run_config(source, ["train"], {**settings, **changes, "output_dir": str(folder)}, engine="train#trainer")

    def score(number: int, changes: Mapping[str, Any]) -> float:
        short = {"epochs": max(config["epochs"] // 4, 1), "minutes": config["minutes"] and config["minutes"] / 4}
        dice = fit(work / f"trial-{number}", {**changes, **short})["val_dice"]
        shutil.rmtree(work / f"trial-{number}")
        return dice

    best = tune(score, config, trials, work / "trials.log") if trials else {}
    fit(work / "bundle", best)
    models = {"This model": work / "bundle", **({} if scratch else {"Started from": source})}
    table = _validate(models, cases, work, settings)
    (work / "bundle" / "docs").mkdir(exist_ok=True)
    card = model_card(
        source=model_info(source),
        scratch=scratch,
        labels=settings["labels"],
        cases=cases,
        settings={name: value for name, value in (config | best).items() if name in _RECORDED and value is not None},
        trials=trials,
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


def _read_cases(
    data: Path, source: Path, config: Mapping[str, Any], names: Sequence[str] | None, reading: Mapping[str, Any]
) -> tuple[dict[str, str], dict[str, list]]:
    """The classes to learn and the checked cases by section. Masks with one value make a model with one class."""
    labels = {str(value): name for value, name in enumerate(names, 1)} if names else dict(config["labels"])
    if names and (len(set(names)) < len(names) or not all(re.fullmatch(r"\w[\w -]*", name) for name in names)):
        raise InputError("--labels: give each class a name of its own, of letters, digits, spaces and hyphens.")
    metadata = read_metadata(source)
    gives = list(metadata["gives"])
    finding = gives in (["infection"], ["mask"])
    if names and not finding:
        classes = ", ".join(f"{value} {name}" for value, name in config["labels"].items())
        raise InputError(f"--labels: a model of the {' and '.join(gives)} always has {classes}; leave it out.")
    kind = "lungs" if gives == ["lungs"] else "labels"
    # An infection model marks nothing outside the lungs. Infection itself lies in them by its nature.
    confined = (
        gives == ["infection"] and "lungs" in metadata["needs"] and {*labels.values()} - {*INFECTION_LABELS.values()}
    )
    device = config["device"] if isinstance(config["device"], str) else None
    load_label = LoadLabeld(labels=labels, label_map=config["label_map"])
    find_lungs = FindLungsd(bundle=config["lungs_bundle"], device=device) if confined else None
    found = check_data_set(data, label=kind, load_label=load_label, reading=reading, find_lungs=find_lungs)
    extra = {key: value for key, value in reading.items() if value}
    if len(labels) > 1 and not tells_classes_apart(found, load_label.labels):
        if finding and not names:
            labels = {"1": "infection"}
        elif names or not config["initial_weights"]:
            raise InputError(
                f"{data}: the masks do not tell {' from '.join(labels.values())}; give each its own value."
            )
    options = {"label": kind, "validation_fraction": config["validation_fraction"], "seed": config["seed"]}
    cases = {
        section: [extra | entry for entry in load_datalist(data, section, **options)]
        for section in ("training", "validation", "unlabelled")
    }
    if not cases["validation"]:
        raise InputError(f"{data}: no case is left for validation; set validation_fraction above 0.")
    return labels, cases


def _validate(models: Mapping[str, Path], cases: Mapping[str, list], work: Path, settings: Mapping[str, Any]) -> str:
    """Scores each model by its evaluate config. One whose classes are not the data's is scored on all foreground."""
    summaries = {}
    for number, (title, bundle) in enumerate(models.items()):
        folder = work / f"scores-{number}"
        # A data set's own lung masks must not help the model, but they are what percentages are measured against.
        scored = [{key.replace("lungs", "true_lungs"): case[key] for key in case} for case in cases["validation"]]
        changes: dict[str, Any] = {"dataset": scored, "output_dir": str(folder)}
        if "device" in settings:
            changes["device"] = settings["device"]
        if "supports" in read_metadata(bundle)["needs"]:  # it takes its classes from them
            changes |= {"pool": cases["training"], "labels": settings["labels"]}
        elif read_config(bundle, "inference")["labels"] != settings["labels"]:
            changes["handlers#0#binary"] = True
        with redirect_stdout(None):
            run_config(bundle, ["inference", "evaluate"], changes, engine="evaluator")
        summaries[title] = folder / "summary.csv"
    return "\n\n".join(filter(None, [figures_table(summaries), verdict(*summaries.values())]))
