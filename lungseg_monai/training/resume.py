"""Checkpoints, so that a killed run goes on where it was."""

import hashlib
import logging
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from lungseg_monai.bundle.weights import read_tensors
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.training.trainer import SliceTrainer

FORMAT = 1
logger = logging.getLogger(__name__)


class Resume:
    """Saves the whole state of training after each epoch, loads it at the start, and removes it at the end.

    It goes last among the handlers, so that it overrules starting weights and outlives the export.
    """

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
        return {name: part for name, part in parts.items() if part is not None}

    def _identity(self, engine: SliceTrainer) -> str:
        """What must stay the same for a checkpoint to belong to this run."""
        files = [file.name for file in engine.data_loader.dataset.files]  # type: ignore[union-attr]
        kinds = [type(part).__name__ for part in self._parts(engine).values()]
        return hashlib.sha256(repr([files, kinds, engine.network, engine.rates, engine.seed]).encode()).hexdigest()

    def _save(self, engine: SliceTrainer) -> None:
        state = {name: part.state_dict() for name, part in self._parts(engine).items()}
        state |= {"format": FORMAT, "run": self._identity(engine), "epoch": engine.state.epoch}
        with replacing(self.path) as partial:
            torch.save(state | {"seconds": engine.seconds, "progress": engine.progress}, partial)

    def _load(self, engine: SliceTrainer) -> None:
        if not self.path.exists():
            return
        state = read_tensors(self.path)
        if state.get("format") != FORMAT or state["run"] != self._identity(engine):
            raise InputError(
                f"{self.path}: belongs to an unfinished run with other data or settings; "
                "choose another output folder, or delete this file to start again."
            )
        for name, part in self._parts(engine).items():
            part.load_state_dict(state[name])
        engine.seconds, engine.progress = state["seconds"], state["progress"]
        engine.state.epoch, engine.state.iteration = state["epoch"], state["epoch"] * engine.state.epoch_length
        logger.info("Resuming after epoch %d", state["epoch"])
