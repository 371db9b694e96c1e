"""Validation while training, on slices at the network's size."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedEvaluator
from monai.handlers import MeanDice
from torch import nn
from torch.utils.data import DataLoader

from lungseg_monai.training import targets


class SliceEvaluator(SupervisedEvaluator):
    """``val_dice`` is the foreground's mean Dice over the slices that hold any; each class has the same by its name.

    What no slice holds gets no figure.
    """

    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module,
        labels: Mapping[str, str],
        val_handlers: Sequence | None = None,
    ) -> None:
        self.classes = len(labels) + 1
        self.names = ["val_dice", *(f"val_dice_{name}" for name in labels.values())]

        def dice(channel: int) -> MeanDice:
            return MeanDice(output_transform=lambda out: [list(out[key][:, [channel]]) for key in ("pred", "label")])

        super().__init__(
            torch.device(device),
            val_data_loader,
            network,
            key_val_metric={self.names[0]: dice(0)},
            additional_metrics={name: dice(channel) for channel, name in enumerate(self.names[1:], 1)},
            val_handlers=val_handlers,
            decollate=False,
        )

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if not self.state.epoch_length:
            return
        held = torch.zeros(len(self.names))
        with self.add_event_handler(
            Events.ITERATION_COMPLETED, lambda: held.add_(self.state.output["label"].flatten(2).amax(dim=(0, 2)).cpu())
        ):
            super().run(global_epoch)
        for name, count in zip(self.names, held, strict=True):
            if not count:
                del self.state.metrics[name]

    @torch.no_grad()
    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict:
        batch = targets.soften(batchdata, self.classes, self.state.device)
        probabilities = self.network.eval()(batch["image"]).softmax(dim=1)
        found, classes = (probabilities[:, :1] < 0.5) & ~targets.ignored(batch["label"]), probabilities[:, 1:]
        pred = torch.cat([found, found & (classes == classes.amax(dim=1, keepdim=True))], dim=1)
        label = torch.cat([batch["label"][:, :-1].sum(dim=1, keepdim=True), batch["label"][:, :-2]], dim=1)
        return {"pred": pred.float(), "label": label}
