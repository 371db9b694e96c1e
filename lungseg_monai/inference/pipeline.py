"""A scan's way through the models. Each stage is a bundle that adds label maps to a result."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection

from lungseg_monai.bundle.loaded import Bundle, Case, open_bundle
from lungseg_monai.bundle.locate import read_metadata
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.memory import release_memory
from lungseg_monai.core.result import LabelMap, Result
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.agreement import reconcile
from lungseg_monai.inference.checks import check_case, check_with_maps
from lungseg_monai.inference.locate import anatomy_stages
from lungseg_monai.inference.plausibility import check_lungs
from lungseg_monai.inference.uncertainty import probability_maps, with_uncertainty
from lungseg_monai.transforms.load import CaseTransform
from lungseg_monai.transforms.threads import for_each

Device = torch.device | str | None


def split_mask(
    mask: np.ndarray, labels: Mapping[int, str], gives: Mapping[str, Sequence[int] | None]
) -> dict[str, LabelMap]:
    """A network's mask as the maps that it gives. Each takes some of the values, renumbered from 1, or all of them.

    The first map takes over the mask's memory, unless another needs the mask as it is.
    """
    parts = {name: values for name, values in gives.items() if values is not None}
    voxels = {name: np.zeros(mask.shape, mask.dtype) for name in parts}
    if len(parts) == len(gives):
        voxels[next(iter(parts))] = mask

    def split(z: int) -> None:
        plane = mask[z].copy()
        for name, values in parts.items():
            result = sum((plane == old).view(np.uint8) * new for new, old in enumerate(values, 1))
            if (voxels[name][z] != result).any():  # A slice that is never written takes no memory.
                voxels[name][z] = result

    for_each(split, range(len(mask)) if parts else ())
    return {
        name: LabelMap(
            voxels=voxels.get(name, mask),
            labels=dict(labels) if values is None else {new: labels[old] for new, old in enumerate(values, 1)},
        )
        for name, values in gives.items()
    }


@dataclass
class Stage:
    """A bundle, whose metadata says which maps it ``needs`` and ``gives``. It is loaded when it is first used.

    Args:
        settings: overrides of its inference config.
        inputs: what it needs besides maps, such as ``supports``.
        probabilities, uncertainty: whether its map should carry these.
    """

    root: Path
    device: Device = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    probabilities: bool = False
    uncertainty: bool = False
    _bundle: Bundle | None = None

    def __post_init__(self) -> None:
        metadata = read_metadata(self.root)
        self.needs, self.gives = metadata["needs"], metadata["gives"]
        self.least_height, self.most_step = metadata.get("least_height_mm"), metadata.get("most_step_mm", np.inf)

    @property
    def bundle(self) -> Bundle:
        if self._bundle is None:
            self._bundle = open_bundle(self.root, self.device, **self.settings)
        return self._bundle

    def suits(self, scan: Scan) -> bool:
        """A network that sees in three dimensions needs slices of known spacing, close together, and enough of them."""
        if self.least_height is None:
            return True
        steps = scan.grid.widths(0)
        return bool(scan.grid.measured and steps.sum() >= self.least_height and np.median(steps) <= self.most_step)

    def __call__(self, result: Result) -> Result:
        """The result with those of this stage's maps that it lacked."""
        given = {name: result.maps[name].voxels for name in self.needs if name in result.maps}
        case = self.bundle.run({"image": result.scan, **given, **self.inputs})
        made = split_mask(case["mask"], case.get("classes", self.bundle.labels), self.gives)
        maps = {name: self._describe(name, found, case) for name, found in made.items() if name not in result.maps}
        return result.with_maps(**maps).with_warnings(*case.get("warnings", ()))

    def _describe(self, name: str, found: LabelMap, case: Case) -> LabelMap:
        found = replace(found, model=self.bundle.info, facts=case.get("facts", {}))
        if not (self.probabilities or self.uncertainty):
            return found
        maps = probability_maps(case, found.labels)
        if self.uncertainty:
            found = with_uncertainty(found, name, maps, case["scan"].grid)
        return replace(found, probabilities=maps) if self.probabilities else found


class Pipeline:
    """Runs, in order, each stage that suits a scan and gives a ``wanted`` map that is still missing."""

    def __init__(self, stages: Sequence[Stage], wanted: Collection[str]) -> None:
        self.stages, self.wanted = stages, wanted

    def __call__(self, scan: Scan, given: Mapping[str, LabelMap] | None = None) -> Result:
        """``given`` maps stand in for their models. The result's own scan is the checked one, which may be turned."""
        scan, maps = check_with_maps(scan, given or {})
        result = reconcile(Result(scan=scan, maps=maps))
        if "lungs" in result.maps and not result.lungs.any():
            raise InputError(f"{scan.name}: its lung mask is empty; correct or remove the mask.")
        for stage in self.stages:
            missing = [name for name in stage.gives if name in self.wanted and name not in result.maps]
            if missing and stage.suits(result.scan):
                result = stage(result)
                release_memory()
                if "lungs" in missing:
                    check_lungs(result.scan, result.lungs)
                result = reconcile(result)
        return replace(result, maps={name: result.maps[name] for name in self.wanted if name in result.maps})


def lungs_pipeline(lungs_bundle: str | Path | None = None, device: Device = None) -> Pipeline:
    """Gives the lungs alone, by a bundle that the caller has accepted or by the shipped ones."""
    return Pipeline([Stage(root, device) for root in anatomy_stages(lungs_bundle, trust=True)], ["lungs"])


class FindLungsd(CaseTransform):
    """Checks ``scan`` and adds the upright mask of its lungs, if the case lacks it. A ``cropped`` case is left alone.

    A pipeline hands each stage the maps that it needs, so there this does nothing. It is for the programs that run one
    bundle's preprocessing and know of no other bundle: MONAI's command line, MONAI Label and MONAI Deploy.

    Args:
        bundle: a lungs model, in place of the shipped ones.
    """

    def __init__(self, keys: KeysCollection = "lungs", bundle: str | None = None, device: Device = None) -> None:
        super().__init__(keys)
        self.bundle, self.device = bundle, device

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        if data.get("cropped"):
            return dict(data)
        data = check_case(data)
        if self.key not in data:
            return {**data, self.key: lungs_pipeline(self.bundle, self.device)(data["scan"]).lungs}
        if not data[self.key].any():
            raise InputError(f"{data['scan'].name}: its lung mask is empty; correct or remove the mask.")
        return dict(data)


class PredictLabeld(CaseTransform):
    """Gives a case its ``lungs``, even if it is ``cropped``, and the label that a teacher's bundle predicts."""

    def __init__(
        self, keys: KeysCollection = "label", *, bundle: str, lungs_bundle: str = "lungs", device: Device = None
    ) -> None:
        super().__init__(keys)
        self.bundle, self.lungs_bundle, self.device = bundle, lungs_bundle, device

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case = check_case(data)
        case["image"] = case["scan"]
        if "lungs" not in case:
            case["lungs"] = open_bundle(self.lungs_bundle or "lungs", self.device).run(case)["mask"]
        return {**case, self.key: open_bundle(self.bundle, self.device).run(case)["mask"]}
