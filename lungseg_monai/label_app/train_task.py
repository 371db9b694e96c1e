"""Training on the submitted labels, by the bundle's own train config."""

import logging
import shutil
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events
from monailabel.interfaces.tasks.train import TrainTask

from lungseg_monai.bundle.loaded import literal
from lungseg_monai.bundle.manifest import WEIGHTS
from lungseg_monai.bundle.workflow import run_config
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.evaluation.case import values_in
from lungseg_monai.evaluation.figures import overlap
from lungseg_monai.label_app.notes import read_note, write_note
from lungseg_monai.label_app.options import number
from lungseg_monai.label_app.segments import is_binary
from lungseg_monai.label_app.served import Served
from lungseg_monai.label_app.studies import FINAL, Studies
from lungseg_monai.scans.masks import read_labels, read_mask

logger = logging.getLogger(__name__)


class ReportEpochs:
    """Leaves the figures that 3D Slicer's progress bar reads."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED | Events.EPOCH_COMPLETED, self._report)

    def _report(self, engine: Engine) -> None:
        write_note(self.path, {"epoch": engine.state.epoch, "total_epochs": engine.state.max_epochs, "ts": time.time()})


class BundleTraining(TrainTask):
    """Goes on from the weights in use. The result replaces them only when it is whole."""

    def __init__(self, model: Served) -> None:
        super().__init__(model.description)
        self.model, self.stats_file = model, model.note("training.json")

    def config(self) -> dict[str, Any]:
        return {"max_epochs": 5, "steps": 20, "batch_size": 4, "learning_rate": 0.0002, "start_over": False}

    def stats(self) -> dict[str, Any]:
        return read_note(self.stats_file)

    def check(self, request: dict[str, Any], studies: Studies) -> None:
        """Raises what a run would, as far as that is quick to tell."""
        self._settings(request)
        if not studies.unfiled():
            self._labels(studies)

    def _labels(self, studies: Studies) -> dict[str, Path]:
        if not (labels := studies.labelled(self.model.tag)):
            names = " or ".join(self.model.labels.values())
            raise InputError(f"{self.model.name}: has no label to learn from; submit one that holds {names}.")
        return labels

    def _settings(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request as overrides of the train config."""
        defaults = self.config()
        settings = {
            "epochs": number(request, "max_epochs", defaults["max_epochs"], least=1),
            "steps": number(request, "steps", defaults["steps"], least=1),
            "batch_size": number(request, "batch_size", defaults["batch_size"], least=1),
            "learning_rate": number(request, "learning_rate", defaults["learning_rate"], least=1e-8),
        }
        start_over = request.get("start_over", False)
        if not isinstance(start_over, bool):
            raise InputError(f"start_over: cannot be {start_over!r}; give true or false.")
        weights = (self.model.source if start_over else self.model.root()) / WEIGHTS
        return settings | {"initial_weights": str(weights)}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any]:
        started = time.time()
        settings = self._settings(request)
        datastore.file_the_rest()
        cases = self._cases(datastore, Path(settings["initial_weights"]))
        before = self._dice(cases[-1])
        work = self.model.note("unfinished")
        shutil.rmtree(work, ignore_errors=True)  # of a run that was stopped; the labels may have changed since
        report = {"_target_": f"{__name__}.{ReportEpochs.__name__}", "path": literal(str(self.stats_file))}
        settings |= {
            "train#dataset#data": cases,
            "train#handlers": [*self.model.config("train")["train"]["handlers"], report],
            "output_dir": str(work / "bundle"),
            "cache_dir": str(work / "cache"),
            **({"device": self.model.device} if self.model.device else {}),
        }
        try:
            run_config(self.model.source, ["train"], settings, engine="train#trainer")
            self._put_in_use(work / "bundle")
        finally:
            shutil.rmtree(work, ignore_errors=True)
        after = self._dice(cases[-1])
        logger.info("Dice on the scan labelled last: %.3f before, %.3f after; it was trained on", before, after)
        stats = self.stats() | {"scans": len(cases), "dice_before": before, "dice_after": after, "best_metric": after}
        stats["total_time"] = time.time() - started
        write_note(self.stats_file, stats)
        return stats

    def _cases(self, studies: Studies, weights: Path) -> list[dict[str, Any]]:
        """Oldest label first. Those that the weights have not learnt from get at least half of the draws."""
        labels = sorted(self._labels(studies).items(), key=lambda item: item[1].stat().st_mtime)
        new = [image for image, label in labels if label.stat().st_mtime > weights.stat().st_mtime]
        return [
            {"image": studies.scan_path(image), "label": str(label), **self.model.reading}
            | {"label_map": self._label_map(studies, image, label)}
            | {"weight": max(len(labels) / len(new) - 1, 1) if image in new else 1}
            for image, label in labels
        ]

    def _label_map(self, studies: Studies, image: str, label: Path) -> dict[str, int]:
        """A label is in the model's own values, unless it is a binary mask that was copied into the tag's folder."""
        named = studies.get_label_info(image, FINAL).get("label_info")
        if not named and is_binary(read_labels(label)[0], self.model.tag):
            return {"1": UNKNOWN_CLASS}
        return {str(value): value for value in self.model.labels}

    def _dice(self, case: dict[str, Any]) -> float:
        """Of the model in use: the mean over the label's classes or, if some are unknown, the foreground's."""
        result = self.model.run(case["image"])
        mask, label = result["mask"], read_mask(case["label"], result["scan"])
        values = values_in(label)
        if not values:
            return float(not mask.any())
        if UNKNOWN_CLASS in {*values, *case["label_map"].values()}:
            return float(overlap(mask > 0, label > 0)["dice"])
        return fmean(overlap(mask == value, label == value)["dice"] for value in values)

    def _put_in_use(self, bundle: Path) -> None:
        trained = self.model.trained
        if trained.is_dir():
            previous = trained.with_name(f"{trained.name}.previous")
            shutil.rmtree(previous, ignore_errors=True)
            trained.rename(previous)
        bundle.rename(trained)
