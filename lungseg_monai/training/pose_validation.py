"""Validation of the `pose` bundle while it trains."""

from collections.abc import Sequence
from typing import Any

import torch
from ignite.metrics import Accuracy
from monai.engines import SupervisedEvaluator
from torch import nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from lungseg_monai.core.poses import POSES
from lungseg_monai.networks.pose_net import pose_votes
from lungseg_monai.training.trainer import attach_all
from lungseg_monai.transforms.posing import posed


class PoseEvaluator(SupervisedEvaluator):
    """``val_accuracy`` is the share of poses that are told rightly, of each upright case in each of the 48."""

    def __init__(
        self,
        device: torch.device | str,
        val_data_loader: DataLoader,
        network: nn.Module,
        size: int,
        val_handlers: Sequence = (),
    ) -> None:
        metrics: dict[str, Any] = {"val_accuracy": Accuracy(lambda out: (out["pred"], out["label"]))}
        super().__init__(torch.device(device), val_data_loader, network, key_val_metric=metrics, decollate=False)
        self.size = size
        attach_all(val_handlers, self)

    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if self.state.epoch_length:
            super().run(global_epoch)

    @torch.no_grad()
    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict:
        cubes = F.interpolate(batchdata["image"].to(self.state.device) / 255, size=self.size, mode="trilinear")
        _, votes = pose_votes(self.network.eval()(torch.cat([posed(cubes, pose) for pose in POSES])))
        return {"pred": votes.cpu(), "label": torch.arange(len(POSES)).repeat_interleave(len(cubes))}
