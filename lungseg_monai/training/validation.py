"""Validation while training, on slices at the network's size."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from monai.engines import SupervisedEvaluator
from monai.handlers import MeanDice
from torch import nn
from torch.utils.data import DataLoader

from lungseg_monai.training import targets


class SliceEvaluator(SupervisedEvaluator):
    """``val_dice`` is the foreground's mean Dice over the slices that hold any; each class has the same by its name."""

    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module,
        labels: Mapping[str, str],
        val_handlers: Sequence | None = None,
    ) -> None:
        self.classes = len(labels) + 1

        def dice(channel: int) -> MeanDice:
            return MeanDice(output_transform=lambda out: [list(out[key][:, [channel]]) for key in ("pred", "label")])

        super().__init__(
            torch.device(device),
            val_data_loader,
            network,
            key_val_metric={"val_dice": dice(0)},
            additional_metrics={f"val_dice_{name}": dice(int(value)) for value, name in labels.items()},
            val_handlers=val_handlers,
            decollate=False,
        )

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if self.state.epoch_length:
            super().run(global_epoch)

    @torch.no_grad()
    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict:
        batch = targets.soften(batchdata, self.classes, self.state.device)
        probabilities = self.network.eval()(batch["image"]).softmax(dim=1)
        found, classes = probabilities[:, :1] < 0.5, probabilities[:, 1:]
        pred = torch.cat([found, found & (classes == classes.amax(dim=1, keepdim=True))], dim=1)
        label = torch.cat([batch["label"].sum(dim=1, keepdim=True), batch["label"][:, :-1]], dim=1)
        return {"pred": pred.float(), "label": label}
