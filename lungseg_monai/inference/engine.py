"""Inference as a MONAI engine, for ``python -m monai.bundle run``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from monai.transforms import Compose

from lungseg_monai.bundle.loaded import Case, infer
from lungseg_monai.bundle.locate import read_metadata
from lungseg_monai.core.errors import InputError, exits_in_one_line
from lungseg_monai.core.result import LabelMap
from lungseg_monai.inference.locate import anatomy_stages
from lungseg_monai.inference.pipeline import Pipeline, Stage, split_mask
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.write import write_mask


@exits_in_one_line()
def cases_in(inputs: str | Sequence[str] | None) -> list[Case]:
    """The cases in one input or several, named as ``lungseg segment`` names them."""
    if not inputs:
        return []
    return [
        {"image": source, "name": source.name} for source in find_cases([inputs] if isinstance(inputs, str) else inputs)
    ]


class ScanEvaluator(SupervisedEvaluator):
    """Takes one whole case a step. Its output is that case, with ``scan`` and the upright ``mask``."""

    def __init__(
        self,
        device: torch.device | str,
        cases: Sequence[Case],
        network: torch.nn.Module,
        preprocessing: Compose,
        inferer: Any,
        postprocessing: Compose,
        val_handlers: Sequence | None = None,
    ) -> None:
        super().__init__(
            torch.device(device), cases, network, inferer=inferer, val_handlers=val_handlers, decollate=False
        )
        self.steps: dict[str, Any] = {"preprocessing": preprocessing, "postprocessing": postprocessing}

    @exits_in_one_line()
    def run(self, global_epoch: int = 1) -> None:  # type: ignore[override]
        if not self.state.epoch_length:
            raise InputError("There is nothing to segment; give --dataset_dir a scan, or a folder of them.")
        super().run(global_epoch)

    def _iteration(self, engine: Any, batchdata: Case) -> Case:
        return infer(batchdata, inferer=self.inferer, network=self.network, device=self.state.device, **self.steps)


class SaveMask:
    """Writes each case's mask as ``output_dir/<case>/<name>.nii.gz``, or ``.png`` for a picture."""

    def __init__(self, output_dir: str, name: str, labels: Mapping[str, str]) -> None:
        self.output_dir, self.name = Path(output_dir), name
        self.labels = {int(value): label for value, label in labels.items()}

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._save)

    def _masks(self, case: Case, device: torch.device) -> dict[str, LabelMap]:
        return {self.name: LabelMap(voxels=case["mask"], labels=case.get("classes", self.labels))}

    def _save(self, engine: Any) -> None:
        case = engine.state.output
        masks = self._masks(case, engine.state.device)
        folder = self.output_dir / case["name"]
        folder.mkdir(parents=True, exist_ok=True)
        for name, found in masks.items():
            write_mask(found.voxels, case["scan"].grid, folder / name, found.labels)


class SaveFewShot(SaveMask):
    """Writes each case's ``mask``, with the classes that its supports gave it."""

    def __init__(self, output_dir: str) -> None:
        super().__init__(output_dir, "mask", {})


class SaveAnatomy(SaveMask):
    """Writes each map that the bundle gives as a file of its own, and the lobes that follow from its lungs."""

    def __init__(self, output_dir: str, bundle_root: str, labels: Mapping[str, str]) -> None:
        super().__init__(output_dir, "", labels)
        self.gives = read_metadata(Path(bundle_root))["gives"]

    def _masks(self, case: Case, device: torch.device) -> dict[str, LabelMap]:
        rest = Pipeline([Stage(root, device) for root in anatomy_stages(trust=True)], [*self.gives, "lobes"])
        return dict(rest(case["scan"], split_mask(case["mask"].copy(), self.labels, self.gives)).maps)
