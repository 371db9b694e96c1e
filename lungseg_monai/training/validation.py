"""Validation while training, on slices or volumes at the network's size."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents, SupervisedEvaluator
from monai.handlers import MeanDice
from monai.inferers import Inferer
from torch import nn
from torch.utils.data import DataLoader

from lungseg_monai.core.errors import exits_in_one_line
from lungseg_monai.training import targets
from lungseg_monai.training.trainer import attach_all


class SliceEvaluator(SupervisedEvaluator):
    """``val_dice`` is the foreground's mean Dice over the samples that hold any; each class has the same by its name.

    What no sample holds gets no figure. The output's ``pred`` and ``label`` are masks of 0 and 1: the whole foreground,
    and then each class. ``val_handlers``, ``inferer`` and ``additional_metrics`` are MONAI's.
    """

    @exits_in_one_line()
    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module,
        labels: Mapping[str, str],
        val_handlers: Sequence | None = None,
        inferer: Inferer | None = None,
        additional_metrics: dict | None = None,
    ) -> None:
        self.classes = len(labels) + 1
        self.names = ["val_dice", *(f"val_dice_{name}" for name in labels.values())]
        self.held = torch.zeros(len(self.names))

        def dice(channel: int) -> MeanDice:
            return MeanDice(
                output_transform=lambda out: [[at[key][[channel]] for at in out] for key in ("pred", "label")]
            )

        by_class = {name: dice(channel) for channel, name in enumerate(self.names[1:], 1)}
        super().__init__(
            torch.device(device),
            val_data_loader,
            network,
            iteration_update=self.step,
            inferer=inferer,
            key_val_metric={self.names[0]: dice(0)},
            additional_metrics=by_class | (additional_metrics or {}),
        )
        self.add_event_handler(Events.EPOCH_COMPLETED, self._drop_what_is_absent)
        self.handlers = list(val_handlers or ())
        attach_all(self.handlers, self)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if self.state.epoch_length:
            self.held.zero_()
            super().run(global_epoch)

    def _drop_what_is_absent(self) -> None:
        for name, count in zip(self.names, self.held, strict=True):
            if not count:
                del self.state.metrics[name]

    @torch.no_grad()
    def step(self, engine: Engine, batchdata: dict[str, torch.Tensor]) -> Any:
        self.state.output = self.masks(batchdata)
        self.held += self.state.output["label"].flatten(2).amax(dim=(0, 2)).cpu()
        self.fire_event(IterationEvents.FORWARD_COMPLETED)
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return self.state.output

    def masks(self, batchdata: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        batch = targets.soften(batchdata, self.classes, self.state.device)
        probabilities = self.inferer(batch["image"], self.network.eval()).softmax(dim=1)
        found, classes = (probabilities[:, :1] < 0.5) & ~targets.ignored(batch["label"]), probabilities[:, 1:]
        pred = torch.cat([found, found & (classes == classes.amax(dim=1, keepdim=True))], dim=1)
        label = torch.cat([batch["label"][:, :-1].sum(dim=1, keepdim=True), batch["label"][:, :-2]], dim=1)
        return {"image": batch["image"], "pred": pred.float(), "label": label}


class EpisodeEvaluator(SliceEvaluator):
    """Scores ``ValidationEpisodes``. ``val_dice_lungs`` shows whether the network follows its support."""

    def __init__(self, labels: Mapping[str, str], **settings: Any) -> None:
        names = [*labels.values(), "lungs"]
        super().__init__(labels={str(channel): name for channel, name in enumerate(names, 1)}, **settings)

    def masks(self, batchdata: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        image = batchdata["image"].to(self.state.device) / 255
        logits = self.inferer(image, self.network.eval())
        return {"image": image, "pred": (logits[:, 1:] > 0).float(), "label": batchdata["label"].to(image)}
