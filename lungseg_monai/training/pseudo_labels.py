"""Learning from unlabelled slices. Each scheme adds predicted labels to the trainer's batches."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.utils.data import default_collate

from lungseg_monai.training import targets
from lungseg_monai.training.dataset import padded
from lungseg_monai.training.trainer import SliceTrainer

Batch = dict[str, torch.Tensor]


def _batch(samples: list[Batch]) -> Batch:
    return default_collate(padded(samples))


def _join(first: Batch, second: Batch) -> Batch:
    return {key: torch.cat([first[key], second[key]]) for key in ("image", "label")}


class PseudoLabels(ABC):
    """
    Args:
        dataset: the unlabelled slices or episodes; it has ``draw``.
        start: the share of training that uses labelled slices alone.
    """

    def __init__(self, dataset: Any, start: float) -> None:
        self.dataset, self.start = dataset, start

    @abstractmethod
    def extend(self, batch: Batch, trainer: SliceTrainer, random: np.random.Generator) -> Batch:
        """The batch to train on, from a labelled one that has been through ``trainer.prepare``."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


class TeacherLabels(PseudoLabels):
    """Weak-to-strong consistency: a teacher labels the weak view of ``count`` slices, and the student sees the strong.

    Args:
        teacher: a trained network, or several, which take turns: the student learns their mean, at the cost of one.
            Without one, the teacher is the running average of the student (a mean teacher).
        temperature: under 1, it sharpens the teacher's labels.
    """

    def __init__(
        self,
        dataset: Any,
        count: int,
        start: float = 0.25,
        teacher: nn.Module | list[nn.Module] | None = None,
        temperature: float = 0.5,
    ) -> None:
        super().__init__(dataset, start)
        self.count, self.temperature = count, temperature
        self.teachers = [teacher] if isinstance(teacher, nn.Module) else teacher or []

    def extend(self, batch: Batch, trainer: SliceTrainer, random: np.random.Generator) -> Batch:
        if trainer.state.progress < self.start:
            return batch
        drawn = trainer.prepare(_batch([self.dataset[self.dataset.draw(random)] for _ in range(self.count)]))
        teachers = self.teachers or [trainer.average]
        teacher = teachers[trainer.state.iteration % len(teachers)].to(trainer.state.device).eval()
        logits = trainer.predict(teacher, drawn["image"])
        drawn["label"] = targets.predicted_label(logits, self.temperature)
        return _join(batch, drawn)


class ProgressiveLabels(PseudoLabels):
    """The papers' scheme: every ``interval`` steps, label ``count`` more random slices and train on them too.

    The batch keeps its size; each place in it goes to an added slice by their share of the whole training set.

    Args:
        labelled: the places that always keep a labelled slice, as a loss needs that compares the two kinds.
    """

    def __init__(
        self, dataset: Any, count: int = 8, interval: int = 10, start: float = 0.25, labelled: int = 0
    ) -> None:
        super().__init__(dataset, start)
        self.count, self.interval, self.labelled = count, interval, labelled
        self.labels: dict[int, torch.Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def _label_more(self, trainer: SliceTrainer) -> None:
        # Every process takes the same slices, so the first one's checkpoint serves them all.
        order = np.random.default_rng(trainer.seed).permutation(len(self.dataset))
        images = {at: self.dataset[at]["image"] for at in order[len(self.labels) :][: self.count].tolist()}
        for shape in dict.fromkeys(image.shape for image in images.values()):
            alike = {at: image for at, image in images.items() if image.shape == shape}
            logits = trainer.predict(trainer.average, torch.stack([*alike.values()]).to(trainer.state.device) / 255)
            self.labels.update(zip(alike, logits.argmax(dim=1, keepdim=True).to(torch.uint8).cpu(), strict=True))

    def extend(self, batch: Batch, trainer: SliceTrainer, random: np.random.Generator) -> Batch:
        if trainer.state.progress >= self.start and trainer.state.iteration % self.interval == 0:
            self._label_more(trainer)
        labelled = len(trainer.data_loader.dataset)  # type: ignore[union-attr, arg-type]
        places = max(len(batch["image"]) - self.labelled, 0)
        count = random.binomial(places, len(self.labels) / (len(self.labels) + labelled))
        if not count:
            return batch
        chosen = random.choice(list(self.labels), count).tolist()
        added = trainer.prepare(_batch([{**self.dataset[at], "label": self.labels[at]} for at in chosen]))
        return _join({key: values[count:] for key, values in batch.items()}, added)
