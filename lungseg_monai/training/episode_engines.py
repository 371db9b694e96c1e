"""The shared trainer, evaluator and export, as episodes need them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.nn import functional as F

from lungseg_monai.networks.few_shot import FewShotNet
from lungseg_monai.training.episode_loss import EpisodeLoss
from lungseg_monai.training.export import ExportBundle
from lungseg_monai.training.targets import with_all_known
from lungseg_monai.training.trainer import SliceTrainer
from lungseg_monai.training.validation import SliceEvaluator


class EpisodeTrainer(SliceTrainer):
    """A ``SliceTrainer`` whose labels are a mask for each class of the episode, which may overlap."""

    def __init__(self, *, network: FewShotNet, loss_function: EpisodeLoss, **settings: Any) -> None:
        super().__init__(network=network, loss_function=loss_function, classes=2, **settings)
        loss_function.watch(network.get_submodule("hidden"))

    def prepare(self, batch: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        soft = {"image": batch["image"].to(self.state.device) / 255}
        if "label" in batch:
            missing = soft["image"].shape[1] - 2 - batch["label"].shape[1]
            masks = F.pad((batch["label"].to(self.state.device) > 0).float(), (0, 0, 0, 0, 0, missing))
            soft["label"] = with_all_known(masks)
        return self.weak(soft)


class EpisodeEvaluator(SliceEvaluator):
    """Scores ``ValidationEpisodes``. ``val_dice_lungs`` shows whether the network follows its support."""

    def __init__(self, labels: Mapping[str, str], **settings: Any) -> None:
        names = [*labels.values(), "lungs"]
        super().__init__(labels={str(channel): name for channel, name in enumerate(names, 1)}, **settings)

    @torch.no_grad()
    def _iteration(self, engine: Any, batchdata: dict[str, torch.Tensor]) -> dict:
        logits = self.network.eval()(batchdata["image"].to(self.state.device) / 255)
        return {"pred": (logits[:, 1:] > 0).float(), "label": batchdata["label"].to(self.state.device).float()}


class ExportFewShotBundle(ExportBundle):
    """The network's output is the support's class, whatever the data set's labels were."""

    def _describe(self, metadata: dict[str, Any], engine: SliceTrainer) -> None:
        pred = metadata["network_data_format"]["outputs"]["pred"]
        channels = pred["channel_def"]
        super()._describe(metadata, engine)
        pred["channel_def"] = channels
