"""The engine that trains every bundle."""

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.transforms import Compose
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.precision import autocast
from lungseg_monai.training import ranks, targets
from lungseg_monai.training.start import knows_classes

if TYPE_CHECKING:
    from lungseg_monai.training.pseudo_labels import PseudoLabels

_WARM_UP = 0.03


class SliceTrainer(SupervisedTrainer):
    """Trains on batches that are augmented on the device, and keeps a running average of the weights.

    A step's randomness depends only on the seed, the step and the rank, so a resumed run repeats an unbroken one.
    The learning rate warms up and then falls along a cosine as ``progress`` goes from 0 to 1.

    Args:
        train_data_loader: gives uint8 ``image`` and ``label``; its sampler has ``set_epoch``.
        loss_function: takes logits and target probabilities.
        average: a network like ``network`` that receives the averaged weights. It is the result of training.
        classes: the number of classes, background included.
        weak: batch transforms that a teacher sees too: geometry.
        strong: batch transforms that only the student sees.
        pseudo_labels: adds unlabelled slices to each batch.
        minutes: ends the run, schedule and all, after this much training time, if the epochs do not end it first.
        average_decay: of the running average, for each step.
        anneal: False keeps the learning rate constant.
        amp: bfloat16 where the device is fast at it.
    """

    def __init__(
        self,
        *,
        device: torch.device | str,
        max_epochs: int,
        train_data_loader: DataLoader,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable,
        average: nn.Module,
        classes: int,
        weak: Sequence[Callable] = (),
        strong: Sequence[Callable] = (),
        pseudo_labels: "PseudoLabels | None" = None,
        minutes: float | None = None,
        average_decay: float = 0.995,
        anneal: bool = True,
        amp: bool = True,
        seed: int = 0,
        train_handlers: Sequence | None = None,
    ) -> None:
        if not len(train_data_loader.dataset):  # type: ignore[arg-type]
            raise InputError("There are no labelled cases to train on; give --dataset_dir a folder with some.")
        if classes > 2 and getattr(train_data_loader.dataset, "classless", False) and not knows_classes(network):
            raise InputError(
                "labels: neither the training masks nor the initial weights tell these classes apart; give each "
                'class its own value in the masks, or set `labels` to one class, as in {"1": "infection"}.'
            )
        super().__init__(device, max_epochs, train_data_loader, network, optimizer, loss_function, decollate=False)
        self.average = average.requires_grad_(False).eval()
        for module in (network, average):
            module.to(
                self.state.device,
                memory_format=torch.channels_last_3d
                if any(p.ndim == 5 for p in module.parameters())
                else torch.channels_last,
            )  # type: ignore[call-overload]
        self.student = DistributedDataParallel(network) if torch.distributed.is_initialized() else network
        self.classes, self.weak, self.strong = classes, Compose(weak), Compose(strong)
        self.pseudo_labels = pseudo_labels if pseudo_labels is not None and len(pseudo_labels.dataset) else None
        self.minutes, self.average_decay, self.anneal, self.mixed, self.seed = minutes, average_decay, anneal, amp, seed
        self.rates = [group["lr"] for group in optimizer.param_groups]
        self.seconds = self.progress = self._clock = 0.0
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self._register_handlers(train_handlers or ())

    def _start_epoch(self) -> None:
        self.data_loader.sampler.set_epoch(self.state.epoch)  # type: ignore[union-attr]
        self.set_data(self.data_loader)
        self._clock = time.monotonic()
        if not self.state.iteration:  # only now have all handlers loaded their starting weights
            self.average.load_state_dict(self.network.state_dict())

    def prepare(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """A data set's batch on the device, with soft labels, after the weak transforms."""
        return self.weak(targets.soften(batch, self.classes, self.state.device))

    def predict(self, network: nn.Module, image: torch.Tensor) -> torch.Tensor:
        """Logits in float32."""
        with autocast(self.state.device, enabled=self.mixed):
            return (
                network(image.contiguous(memory_format=torch.channels_last) if image.ndim == 4 else image)
                .float()
                .contiguous()
            )

    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict:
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
        logits = self.predict(self.student, batch["image"])
        scored, target = targets.for_loss(logits, batch["label"])
        loss = self.loss_function(scored, target)
        if not loss.isfinite():
            raise InputError(f"The loss is not finite at step {self.state.iteration}; lower `learning_rate`.")
        self.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 5.0)
        self.optimizer.step()
        self._update_average()
        if self.progress >= 1 and self.state.iteration < self.state.max_epochs * self.state.epoch_length:
            self.terminate()
        return {"image": batch["image"], "label": target, "pred": logits.detach(), "loss": loss.item()}

    def _advance(self) -> None:
        """Moves ``progress`` on by steps or by time, whichever is further, and sets the learning rate."""
        now = time.monotonic()
        self.seconds, self._clock = self.seconds + now - self._clock, now
        before = self.progress
        self.progress = self.state.iteration / (self.state.max_epochs * self.state.epoch_length)
        if self.minutes:
            self.progress = ranks.agree(max(self.progress, self.seconds / 60 / self.minutes), self.state.device)
        factor = min(self.progress / _WARM_UP, 0.5 + 0.5 * math.cos(math.pi * min(before, 1))) if self.anneal else 1
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor

    @torch.no_grad()
    def _update_average(self) -> None:
        # The average looks back over at most a tenth of the steps so far, so that short runs are not held back.
        weight = max(1 - self.average_decay, 10 / (9 + self.state.iteration))
        for kept, new in zip(self.average.state_dict().values(), self.network.state_dict().values(), strict=True):
            kept.lerp_(new, weight) if kept.is_floating_point() else kept.copy_(new)
