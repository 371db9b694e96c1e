"""The handler through which a run of `papers.py` leaves its record: the validation curve, and each slice's scores."""

import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import torch
from ignite.engine import Events

from lungseg_monai.bundle.loaded import apply
from lungseg_monai.core.files import replacing
from lungseg_monai.core.result import INFECTION_LABELS
from lungseg_monai.evaluation.entries import list_entries
from lungseg_monai.evaluation.figures import overlap, stretch, structure, sweep
from lungseg_monai.training.dataset import ScanDataset
from lungseg_monai.training.episodes import Episodes
from lungseg_monai.training.trainer import SliceTrainer
from lungseg_monai.training.validation import SliceEvaluator
from lungseg_monai.transforms.restore import decide

SUPPORTS = 3
_LEAST_SHARE = 0.005  # of a support, for each class
_CLASSES = {"infection": [*INFECTION_LABELS], **{name: [value] for value, name in INFECTION_LABELS.items()}}


class Record:
    """Scores the network alone: its output at 0.5 on the slice's own pixels, with none of a bundle's postprocessing.

    The data set's lung masks give the box that the network sees, and nothing else. A few-shot network gets one shot,
    and its figures are means over ``SUPPORTS`` training slices.

    Args:
        run: what the record says of the run.
        so_far: a file for the curve and the best weights, from which a resumed run goes on.
        test: a data set whose test slices are scored, with the last weights and with those that validated best.
    """

    def __init__(
        self, path: str, run: dict[str, Any], evaluator: SliceEvaluator, so_far: str, test: str | None = None
    ) -> None:
        self.path, self.run, self.evaluator, self.test = Path(path), run, evaluator, test
        self.curve: list[dict[str, float]] = []
        self.times: list[float] = []
        self.best: dict[str, torch.Tensor] = {}
        self.best_step, self.so_far = 0, Path(so_far)
        if self.so_far.exists():
            self.curve, self.times, self.best, self.best_step = torch.load(self.so_far)

    def attach(self, trainer: SliceTrainer) -> None:
        self.trainer = trainer
        trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.times.append(time.time()))
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._note)
        trainer.add_event_handler(Events.COMPLETED, self._write)

    def _note(self) -> None:
        state, dice = self.trainer.state, self.evaluator.state.metrics["val_dice"]
        self.curve = [point for point in self.curve if point["step"] < state.iteration]
        if self.test and all(dice > point["dice"] for point in self.curve):
            self.best = {name: values.clone() for name, values in self.trainer.average.state_dict().items()}
            self.best_step = state.iteration
        added = len(getattr(self.trainer.pseudo_labels, "labels", ()))
        self.curve.append(
            {"step": state.iteration, "dice": dice, "loss": state.metrics["loss"], "pseudo_labels": added}
        )
        with replacing(self.so_far) as partial:
            torch.save([self.curve, self.times, self.best, self.best_step], partial)

    def _write(self) -> None:
        state, validation = self.trainer.state, self.evaluator.data_loader.dataset
        validation = getattr(validation, "slices", validation)
        record = self.run | {
            "steps_done": state.iteration,
            "seconds": state.seconds,
            "ms_per_step": 1000 * median(np.diff(self.times)),
            "device": torch.cuda.get_device_name(state.device) if state.device.type == "cuda" else "CPU",
            "parameters": sum(weight.numel() for weight in self.trainer.network.parameters()),
            "curve": self.curve,
            "validation": self._scores(validation, validation.data),
        }
        if self.test:
            cases = [case | {"lungs": case["true_lungs"]} for case in list_entries(self.test, "test")]
            record["test"] = self._scores(validation, cases, maps=True)
            self.trainer.average.load_state_dict(self.best)
            record |= {"best_step": self.best_step, "test_best": self._scores(validation, cases, maps=True)}
        self._save(record)
        self.so_far.unlink()

    def _save(self, record: dict[str, Any]) -> None:
        rounded = json.loads(json.dumps(record), parse_float=lambda text: float(f"{float(text):.5g}"))
        with replacing(self.path) as partial:
            partial.write_text(json.dumps(rounded | self.run), encoding="utf-8")

    def _supports(self) -> list[torch.Tensor]:
        """Slices of different patients, each with a mask of all infection and one of each class."""
        episodes = self.trainer.data_loader.dataset
        if not isinstance(episodes, Episodes):
            return []
        found = {}
        for index in np.random.default_rng(0).permutation(len(episodes.slices)):
            source = episodes.slices.read(index)
            masks = [np.isin(source.label, values) for values in _CLASSES.values()]
            if min(mask.mean() for mask in masks) > _LEAST_SHARE:
                found.setdefault(source.patient, torch.from_numpy(np.stack([source.image / 255, *masks])).float())
        if not found:
            raise ValueError("No training slice holds both classes, so none can be a support.")
        return [*found.values()][:SUPPORTS]

    @torch.no_grad()
    def _probabilities(self, image: torch.Tensor, supports: list[torch.Tensor]) -> torch.Tensor:
        """(draws, classes, rows, columns), with all infection as the first class."""
        network, device = self.trainer.average, self.trainer.state.device
        if supports:
            episodes = torch.stack([torch.cat([image, support]) for support in supports])
            return network(episodes.to(device))[:, 1:].sigmoid().cpu()
        classes = network(image[None].to(device)).softmax(dim=1)[:, 1:].cpu()
        return torch.cat([classes.sum(dim=1, keepdim=True), classes], dim=1)

    def _scores(self, dataset: ScanDataset, cases: list[dict], maps: bool = False) -> list[dict[str, Any]]:
        """The fields of a ``Score`` for each slice and class. ``maps`` adds Inf-Net's figures for all infection."""
        supports, scores = self._supports(), []
        load_scan, load_label, *_ = dataset.transform.transforms
        for case in cases:
            prepared, label = apply(dataset.transform, case), load_label(load_scan(case))["label"]
            box = case.get("box", prepared["frame"].box)
            truths = {name: np.isin(label[box][0], values) for name, values in _CLASSES.items()}
            figures: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in truths}
            for draw in self._probabilities(prepared["image"][:, 0], supports):
                restored = np.zeros((len(draw), *label.shape), np.float32)
                for index, planes in prepared["frame"].restore(draw[:, None].contiguous()):
                    restored[(slice(None), *index)] = planes
                whole, *classes = restored[(slice(None), *box)][:, 0].clip(0, 1)
                mask = decide(np.stack(classes), 0.5, independent=bool(supports))
                for name, truth in truths.items():
                    found = overlap(whole > 0.5 if name == "infection" else mask == _CLASSES[name][0], truth)
                    if maps and name == "infection":
                        stretched = stretch((255 * whole).round().astype(np.uint8))
                        found |= structure(stretched, truth) | sweep(stretched, truth)
                    for figure, value in found.items():
                        figures[name][figure].append(value)
            about = {"case": Path(case["image"]).stem, "patient": case["patient"], "seen": case.get("seen", False)}
            scores += [
                about | {"label": name, "figures": {figure: fmean(draws) for figure, draws in values.items()}}
                for name, values in figures.items()
            ]
        return scores
