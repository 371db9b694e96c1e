"""The engines that train every bundle."""

import logging
import math
import multiprocessing
import time
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents, SupervisedTrainer
from monai.handlers import LrScheduleHandler, StatsHandler, ValidationHandler
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader

from lungseg_monai.core.errors import InputError, exits_in_one_line
from lungseg_monai.core.memory import keeping_freed_memory
from lungseg_monai.inference.precision import autocast
from lungseg_monai.training import ranks, targets
from lungseg_monai.training.losses import EpisodeLoss
from lungseg_monai.training.start import knows_classes

if TYPE_CHECKING:
    from lungseg_monai.training.pseudo_labels import PseudoLabels

_WARM_UP = 0.03


class SliceTrainer(SupervisedTrainer):
    """Trains on batches of slices or volumes that are augmented on the device, and averages the weights as it goes.

    It fires MONAI's iteration events, and its output is MONAI's: ``image``, ``label``, ``pred`` and ``loss`` for each
    sample. A step's randomness depends only on the seed, the step and the rank, so a resumed run repeats an unbroken
    one. ``state`` also holds ``learning_rate``, the ``seconds`` of training, and ``progress``, which goes from 0 to 1.

    Args:
        train_data_loader: gives uint8 ``image`` and ``label``; its sampler has ``set_epoch``.
        loss_function: takes logits and target probabilities.
        average: receives the running average of ``network``. It is the result of training.
        classes: the number of classes, background included.
        weak: batch transforms that a teacher sees too: geometry.
        strong: batch transforms that only the student sees.
        pseudo_labels: adds unlabelled samples to each batch.
        minutes: ends the run, schedule and all, after this much training time, if the epochs do not end it first.
        average_decay: of the running average, for each step. With 0 or None, it is just the latest weights.
        clip_norm: the gradient is scaled down to this norm. With 0 or None, it is left as it is.
        anneal: the learning rate warms up, then falls along a cosine. Any other scheduler takes the place of this.
        amp: bfloat16 where the device is fast at it.
        train_handlers: are attached in order, but for those whose ``goes_last`` is true. A ``ValidationHandler``
            among them also runs at the end, if it was not due then.

    ``inferer``, ``postprocessing``, ``key_train_metric`` and ``additional_metrics`` are MONAI's.
    """

    @exits_in_one_line()
    def __init__(
        self,
        *,
        device: torch.device | str,
        max_epochs: int,
        train_data_loader: DataLoader,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable,
        average: AveragedModel,
        classes: int,
        weak: Sequence[Callable] = (),
        strong: Sequence[Callable] = (),
        pseudo_labels: "PseudoLabels | None" = None,  # noqa: UP037  # `inspect.signature` would evaluate it
        minutes: float | None = None,
        average_decay: float | None = 0.995,
        clip_norm: float | None = 5.0,
        anneal: bool = True,
        amp: bool = True,
        seed: int = 0,
        train_handlers: Sequence | None = None,
        inferer: Inferer | None = None,
        postprocessing: Any = None,
        key_train_metric: dict | None = None,
        additional_metrics: dict | None = None,
    ) -> None:
        super().__init__(
            *(device, max_epochs, train_data_loader, network, optimizer, loss_function),
            iteration_update=self.step,
            inferer=inferer,
            postprocessing=postprocessing,
            key_train_metric=key_train_metric,
            additional_metrics=additional_metrics,
        )
        self.average = average.requires_grad_(False).eval()
        average.multi_avg_fn = _running_average(average_decay or 0)
        layout = torch.channels_last_3d if any(p.ndim == 5 for p in network.parameters()) else torch.channels_last
        for module in (network, average):
            module.to(self.state.device, memory_format=layout)  # type: ignore[call-overload]
        self.student = DistributedDataParallel(network) if torch.distributed.is_initialized() else network
        self.classes, self.weak, self.strong = classes, Compose(weak), Compose(strong)
        self.pseudo_labels = pseudo_labels if pseudo_labels is not None and len(pseudo_labels.dataset) else None
        self.minutes, self.clip_norm, self.mixed, self.seed = minutes, clip_norm, amp, seed
        self.handlers = sorted(train_handlers or (), key=lambda handler: getattr(handler, "goes_last", False))
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self._losses: list[float] = []
        self._clock = 0.0

        self.state.seconds = self.state.progress = 0.0
        self.state.learning_rate = self.rates[0]
        self.state.anneal = anneal and not self.schedulers()
        self.state_dict_user_keys.extend(["seconds", "progress", "learning_rate", "anneal"])
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._end_epoch)
        self.add_event_handler(Events.COMPLETED, self._validate_the_result)
        attach_all(self.handlers, self)

    @exits_in_one_line()
    def run(self) -> None:  # type: ignore[override]
        dataset: Any = self.data_loader.dataset  # type: ignore[union-attr]
        if not len(dataset):
            raise InputError("There are no labelled cases to train on; give --dataset_dir a folder with some.")
        if self.classes > 2 and getattr(dataset, "classless", False) and not knows_classes(self.network):
            raise InputError(
                "labels: neither the training masks nor the initial weights tell these classes apart; give each "
                'class its own value in the masks, or set `labels` to one class, as in {"1": "infection"}.'
            )
        if "forkserver" in multiprocessing.get_all_start_methods():  # or each worker imports MONAI, in every epoch
            multiprocessing.set_forkserver_preload(["__main__", "lungseg_monai.training.episodes"])
        with keeping_freed_memory():
            super().run()

    def schedulers(self) -> list[Any]:
        """Those of the ``LrScheduleHandler``s among this engine's handlers and its validators'."""
        validators = (handler.validator for handler in self.handlers if isinstance(handler, ValidationHandler))
        handlers = [*self.handlers, *(at for validator in validators for at in getattr(validator, "handlers", ()))]
        return [handler.lr_scheduler for handler in handlers if isinstance(handler, LrScheduleHandler)]

    def _start_epoch(self) -> None:
        self.data_loader.sampler.set_epoch(self.state.epoch)  # type: ignore[union-attr]
        self.set_data(self.data_loader)
        self._clock = time.monotonic()
        if not self.state.iteration:  # only now have all handlers loaded their starting weights
            self.average.module.load_state_dict(self.network.state_dict())

    def _end_epoch(self) -> None:
        self.state.metrics["loss"] = fmean(self._losses)
        self._losses.clear()
        if self.state.progress >= 1 and self.state.epoch < self.state.max_epochs:
            self.terminate()

    def _validate_the_result(self) -> None:
        for handler in self.handlers:
            if isinstance(handler, ValidationHandler) and (validator := handler.validator) is not None:
                count = self.state.epoch if handler.epoch_level else self.state.iteration
                if count % handler.interval or not validator.state.metrics:
                    handler(self)
                self.state.metrics |= validator.state.metrics

    def prepare(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """A data set's batch on the device, with soft labels, after the weak transforms."""
        return self.weak(targets.soften(batch, self.classes, self.state.device))

    def predict(self, network: nn.Module, image: torch.Tensor) -> torch.Tensor:
        """Logits in float32."""
        image = image.contiguous(memory_format=torch.channels_last) if image.ndim == 4 else image
        with autocast(self.state.device, enabled=self.mixed):
            return self.inferer(image, network).float().contiguous()

    def step(self, engine: Engine, batchdata: dict[str, torch.Tensor]) -> Any:
        random = np.random.default_rng([self.seed, self.state.iteration, self.state.rank, 1])
        torch.manual_seed(random.integers(2**31))
        for transforms in (self.weak, self.strong):
            transforms.set_random_state(seed=int(random.integers(2**31)))
        batch = self.prepare(batchdata)
        if self.pseudo_labels is not None:
            with torch.no_grad():
                batch = self.pseudo_labels.extend(batch, self, random)
        batch = self.strong(batch)

        self._advance()
        self.student.train()
        self.optimizer.zero_grad()
        logits = self.predict(self.student, batch["image"])
        scored, target = targets.for_loss(logits, batch["label"])
        self.state.output = output = {"image": batch["image"], "label": target, "pred": logits}
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        output["loss"] = self.loss_function(scored, target)
        self.fire_event(IterationEvents.LOSS_COMPLETED)
        if not output["loss"].isfinite():
            raise InputError(f"The loss is not finite at step {self.state.iteration}; lower `learning_rate`.")
        output["loss"].backward()
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)
        if self.clip_norm:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.clip_norm)
        self.optimizer.step()
        self.average.update_parameters(self.network)
        self._losses.append(output["loss"].item())
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        if self.state.progress >= 1 and self.state.iteration % self.state.epoch_length:
            self.terminate_epoch()
        return self.state.output

    def _advance(self) -> None:
        """Moves ``progress`` on by steps or by time, whichever is further, and sets the learning rate."""
        state, groups, now = self.state, self.optimizer.param_groups, time.monotonic()
        state.seconds, self._clock = state.seconds + now - self._clock, now
        before = state.progress
        state.progress = state.iteration / (state.max_epochs * state.epoch_length)
        if self.minutes:
            state.progress = ranks.agree(max(state.progress, state.seconds / 60 / self.minutes), state.device)
        # torch's schedulers leave `initial_lr` in the optimiser. Any other shows itself by changing the rate.
        if "initial_lr" in groups[0] or groups[0]["lr"] != state.learning_rate:
            state.anneal = False
        if state.anneal:
            factor = min(state.progress / _WARM_UP, 0.5 + 0.5 * math.cos(math.pi * min(before, 1)))
            for group, rate in zip(groups, self.rates, strict=True):
                group["lr"] = rate * factor
        state.learning_rate = groups[0]["lr"]


class EpisodeTrainer(SliceTrainer):
    """A ``SliceTrainer`` whose labels are a mask for each class of the episode, which may overlap."""

    def __init__(self, *, network: nn.Module, loss_function: EpisodeLoss, **settings: Any) -> None:
        super().__init__(network=network, loss_function=loss_function, classes=2, **settings)
        loss_function.watch(network.get_submodule("hidden"))

    def prepare(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        soft = {"image": batch["image"].to(self.state.device) / 255}
        if "label" in batch:
            missing = soft["image"].shape[1] - 2 - batch["label"].shape[1]
            masks = F.pad((batch["label"].to(self.state.device) > 0).float(), (0, 0, 0, 0, 0, missing))
            soft["label"] = targets.with_all_known(masks)
        return self.weak(soft)


def _running_average(decay: float) -> Callable:
    def update(averaged: Sequence[torch.Tensor], latest: Sequence[torch.Tensor], count: torch.Tensor) -> None:
        # The average looks back over at most a tenth of the steps so far, so that short runs are not held back.
        kept = min(decay, 1 - 10 / (10 + int(count))) if averaged[0].is_floating_point() else 0
        get_ema_multi_avg_fn(kept)(averaged, latest, count)

    return update


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


def attach_all(handlers: Sequence, engine: Engine) -> None:
    for handler in handlers:
        handler.attach(engine)
        if isinstance(handler, StatsHandler):  # It logs each error with a traceback, and then raises it anyway.
            handler.logger.addFilter(_has_no_traceback)
