"""The steps of the `pose` bundle."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.config import KeysCollection
from monai.inferers import Inferer

from lungseg_monai.core.files import replacing
from lungseg_monai.core.poses import POSES, UPRIGHT, follow
from lungseg_monai.networks.pose_net import pose_votes
from lungseg_monai.transforms.load import CaseTransform
from lungseg_monai.transforms.posing import posed
from lungseg_monai.transforms.threads import for_each


class TurningInferer(Inferer):
    """Shows a ``PoseNet`` each cube in several poses, turns its answers back, and averages them."""

    def __init__(self, poses: Sequence[str] = (UPRIGHT,)) -> None:
        self.poses = poses

    def __call__(self, inputs: torch.Tensor, network: Callable, *args: Any, **kwargs: Any) -> torch.Tensor:
        answers = {}

        def ask(shown: str) -> None:
            channels = [0, *(1 + POSES.index(follow(pose, UPRIGHT, shown)) for pose in POSES)]
            answers[shown] = posed(network(posed(inputs, shown))[:, channels], UPRIGHT, start=shown)

        for_each(ask, self.poses)
        return torch.stack([answers[shown] for shown in self.poses]).mean(dim=0).log_softmax(dim=1)


class VotePosed(CaseTransform):
    """From ``pred``, adds ``poses``, the chance of each pose of the upright scan, and ``lung_share``.

    That is the lungs' share of each of the network's voxels, and ``mask`` is where it is over a half. Both fill the
    box of the ``frame``, and are too coarse to be put on the scan's grid.
    """

    def __init__(self, keys: KeysCollection = "pred") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        lungs, votes = pose_votes(data[self.key][None].cpu())
        share, chances = lungs[0].numpy(), votes[0].double().softmax(dim=0).tolist()
        poses = dict(zip(POSES, chances, strict=True))
        return {**data, "poses": poses, "lung_share": share, "mask": (share > 0.5).view("uint8")}


class SavePose:
    """Writes ``output_dir/<case>/pose.json``: where the file's axes run by its header, and by the anatomy."""

    def __init__(self, output_dir: str) -> None:
        self.output_dir = Path(output_dir)

    def attach(self, engine: Any) -> None:
        from ignite.engine import Events  # Here, so that `lungseg segment` does not wait for it.

        engine.add_event_handler(Events.ITERATION_COMPLETED, self._save)

    def _save(self, engine: Any) -> None:
        case = engine.state.output
        header, likeliest = case["scan"].grid.stored_pose, sorted(case["poses"].items(), key=lambda at: -at[1])[:4]
        anatomy = {follow(pose, UPRIGHT, header): round(chance, 4) for pose, chance in likeliest}
        with replacing(self.output_dir / case["name"] / "pose.json") as partial:
            partial.write_text(json.dumps({"format": 1, "header": header, "anatomy": anatomy}), encoding="utf-8")
