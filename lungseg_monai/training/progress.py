"""What a run shows of itself: a log line, TensorBoard curves and sample overlays for each epoch."""

import logging
from statistics import fmean

import torch
from ignite.engine import Engine, Events
from torch.utils.tensorboard import SummaryWriter

from lungseg_monai.training.trainer import SliceTrainer

logger = logging.getLogger(__name__)
_COLOURS = torch.tensor([[0.34, 0.71, 0.91], [0.9, 0.62, 0.0], [0.0, 0.62, 0.45], [0.8, 0.47, 0.65]])


def _overlay(image: torch.Tensor, probabilities: torch.Tensor) -> torch.Tensor:
    """A row of slices, (3, rows, columns), with each class in its colour."""
    foreground = probabilities[:, 1:] / 2
    colours = torch.einsum("bchw,cr->brhw", foreground, _COLOURS[torch.arange(foreground.shape[1]) % len(_COLOURS)])
    return torch.cat(list(image[:, :1] * (1 - foreground.sum(dim=1, keepdim=True)) + colours), dim=2)


class Progress:
    """Logs each epoch, and runs ``validator`` every ``interval`` epochs and at the end."""

    def __init__(self, log_dir: str, validator: Engine, interval: int = 1) -> None:
        self.log_dir, self.validator, self.interval = log_dir, validator, interval
        self.losses: list[float] = []

    def attach(self, engine: SliceTrainer) -> None:
        self.writer = SummaryWriter(self.log_dir) if engine.state.rank == 0 else None
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self.losses.append(engine.state.output["loss"]))
        engine.add_event_handler(Events.EPOCH_COMPLETED | Events.COMPLETED, self._report)
        if self.writer is not None:
            engine.add_event_handler(Events.COMPLETED, self.writer.close)

    def _report(self, engine: SliceTrainer) -> None:
        if not self.losses:
            return
        state, figures = engine.state, {"loss": fmean(self.losses)}
        self.losses.clear()
        if state.epoch % self.interval == 0 or engine.progress >= 1:
            self.validator.run(state.epoch)
            figures |= self.validator.state.metrics
        state.metrics = figures
        if self.writer is None:
            return
        text = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        logger.info("Epoch %d, step %d, %.0f%%: %s", state.epoch, state.iteration, 100 * engine.progress, text)
        for name, value in (figures | {"learning_rate": engine.optimizer.param_groups[0]["lr"]}).items():
            self.writer.add_scalar(name, value, state.iteration)
        image, label, logits = (state.output[key][:4].cpu() for key in ("image", "label", "pred"))
        if image.ndim == 5:
            image, label, logits = (at[:, :, at.shape[2] // 2] for at in (image, label, logits))
        rows = [_overlay(image, label), _overlay(image, logits.softmax(dim=1))]
        self.writer.add_image("label above, prediction below", torch.cat(rows, dim=1), state.iteration)
        self.writer.flush()
