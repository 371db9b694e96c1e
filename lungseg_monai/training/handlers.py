"""The handlers that MONAI has none for: resuming after a kill, and pictures of the classes over the CT."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from torch.utils.tensorboard import SummaryWriter

from lungseg_monai.bundle.weights import read_tensors
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.training.trainer import SliceTrainer

FORMAT = 3
logger = logging.getLogger(__name__)
_COLOURS = torch.tensor(
    [[0.34, 0.71, 0.91], [0.9, 0.62, 0.0], [0.0, 0.62, 0.45], [0.8, 0.47, 0.65], [0.94, 0.89, 0.26]]
)


class Resume:
    """Saves the whole state of training after each epoch, loads it at the start, and removes it at the end.

    MONAI's ``CheckpointSaver`` and ``CheckpointLoader`` work beside it, and can read its file. They do not replace it,
    as the one writes in place, so that a kill can leave half a file, and the other loads any run's checkpoint.
    """

    # So it overrules starting weights, saves a scheduler once that has stepped, and outlives the export.
    goes_last = True

    def __init__(self, path: str) -> None:
        self.path = Path(path)

    def attach(self, engine: SliceTrainer) -> None:
        engine.add_event_handler(Events.STARTED, self._load)
        if engine.state.rank == 0:
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._save)
            engine.add_event_handler(Events.COMPLETED, lambda: self.path.unlink(missing_ok=True))

    @staticmethod
    def _parts(engine: SliceTrainer) -> dict[str, Any]:
        parts = {name: getattr(engine, name) for name in ("network", "average", "optimizer", "pseudo_labels")}
        parts |= {f"scheduler_{number}": scheduler for number, scheduler in enumerate(engine.schedulers())}
        return {name: part for name, part in parts.items() if part is not None}

    def _identity(self, engine: SliceTrainer, version: int) -> str:
        """What must stay the same for a checkpoint of that format to belong to this run."""
        dataset, parts = engine.data_loader.dataset, self._parts(engine)  # type: ignore[union-attr]
        sources: list[Any] = getattr(dataset, "sources", [dataset])
        if version == 1:
            files = [name for source in sources for name in source.format_1_names()]
            parts["average"] = engine.average.module
        elif version == 2:
            files = [file.name for source in sources for file in source.files]
        else:
            files = [source.contents for source in sources]
        kinds = [type(part).__name__ for part in parts.values()]
        return hashlib.sha256(repr([files, kinds, engine.network, engine.rates, engine.seed]).encode()).hexdigest()

    def _save(self, engine: SliceTrainer) -> None:
        state = {name: part.state_dict() for name, part in (self._parts(engine) | {"trainer": engine}).items()}
        state |= {"format": FORMAT, "run": self.run, "epoch": engine.state.epoch}
        with replacing(self.path) as partial:
            torch.save(state, partial)

    def _load(self, engine: SliceTrainer) -> None:
        self.run = self._identity(engine, FORMAT)  # now, as the data may be edited while the run goes on
        if not self.path.exists():
            return
        state = read_tensors(self.path)
        if state.get("format") not in (1, 2, FORMAT) or state["run"] != self._identity(engine, state["format"]):
            raise InputError(
                f"{self.path}: belongs to an unfinished run with other data or settings; "
                "choose another output folder, or delete this file to start again."
            )
        if state["format"] == 1:
            state = _upgraded(state, engine)
        for name, part in self._parts(engine).items():
            part.load_state_dict(state[name])
        for name in engine.state_dict_user_keys:  # not the run's length, which the user may have changed
            setattr(engine.state, name, state["trainer"][name])
        engine.state.epoch, engine.state.iteration = state["epoch"], state["epoch"] * engine.state.epoch_length
        logger.info("Resuming after epoch %d", state["epoch"])


def _upgraded(state: dict[str, Any], engine: SliceTrainer) -> dict[str, Any]:
    """A checkpoint of format 1, whose average was a plain copy of the network."""
    average = {f"module.{name}": values for name, values in state["average"].items()}
    average["n_averaged"] = torch.tensor(state["epoch"] * engine.state.epoch_length)
    rate = state["optimizer"]["param_groups"][0]["lr"]
    trainer = {name: state[name] for name in ("seconds", "progress")}
    return state | {"average": average, "trainer": trainer | {"learning_rate": rate, "anneal": engine.state.anneal}}


class DrawOverlays:
    """Shows TensorBoard each epoch's last samples, with the classes in colour. It closes ``writer`` at the end."""

    def __init__(self, writer: SummaryWriter) -> None:
        self.writer = writer

    def attach(self, engine: SliceTrainer) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._draw)
        engine.add_event_handler(Events.COMPLETED, self.writer.close)

    def _draw(self, engine: SliceTrainer) -> None:
        samples = engine.state.output[:4]
        image, label, logits = (torch.stack([at[key] for at in samples]).cpu() for key in ("image", "label", "pred"))
        if image.ndim == 5:
            image, label, logits = (at[:, :, at.shape[2] // 2] for at in (image, label, logits))
        rows = [_overlay(image, label), _overlay(image, logits.softmax(dim=1))]
        self.writer.add_image("label above, prediction below", torch.cat(rows, dim=1), engine.state.epoch)


def _overlay(image: torch.Tensor, probabilities: torch.Tensor) -> torch.Tensor:
    """A row of slices, (3, rows, columns), with each class in its colour."""
    foreground = torch.nn.functional.interpolate(probabilities[:, 1:], size=image.shape[2:]) / 2
    colours = torch.einsum("bchw,cr->brhw", foreground, _COLOURS[torch.arange(foreground.shape[1]) % len(_COLOURS)])
    return torch.cat(list(image[:, :1] * (1 - foreground.sum(dim=1, keepdim=True)) + colours), dim=2)
