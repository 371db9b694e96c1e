"""The steps of a few-shot bundle that deal with supports."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor
from torch.nn import functional as F

from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.checks import check_case
from lungseg_monai.inference.few_shot_inferer import Guidance
from lungseg_monai.inference.supports import Shot, Support, SupportReader, class_names, heights
from lungseg_monai.transforms.frame import Frame
from lungseg_monai.transforms.load import CaseTransform

Entry = Support | Mapping[str, Any]

_NOTABLE_LOSS = 0.05


class LoadSupportsd(CaseTransform):
    """Makes ``supports`` a list of ``Support``, and adds ``classes``, their names by value.

    A case's own ``supports`` are ready ones, or entries for ``reader``; one with no ``image`` is of the case's scan.
    The supports that are of the case's scan are also listed as ``own_supports``.

    Args:
        supports: pairs of an image's and a mask's path, for cases that have none. They are read once.
        fill: the classes of own supports are listed as ``to_fill``, for ``FillOutlinesd``, and the network looks only
            for the others. A case's own ``fill`` goes first.
    """

    def __init__(
        self,
        keys: KeysCollection = "supports",
        *,
        reader: SupportReader,
        supports: Sequence[Sequence[str]] | None = None,
        fill: bool = False,
    ) -> None:
        super().__init__(keys)
        self.reader, self.pairs, self.fill = reader, supports or (), fill
        if any(isinstance(pair, str) or len(pair) != 2 for pair in self.pairs):
            raise InputError(f"supports: is {supports}; give pairs, as in \"[['slice.png','mask.png']]\".")

    @cached_property
    def _defaults(self) -> list[Support]:
        return [self.reader({"image": image, "mask": mask}) for image, mask in self.pairs]

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case, scan = check_case(data), data["scan"]
        entries: Sequence[Entry] = case.get(self.key) or self._defaults
        if not entries:
            raise InputError(f"{scan.name}: has no support; give at least one image with its mask.")
        supports = [at if isinstance(at, Support) else self.reader({"image": scan, **at}) for at in entries]
        own = [support for support in supports if support.is_of(case["scan"])]
        if own and "lungs" not in case:
            case["lungs"] = own[0].lungs().voxels
        to_fill = sorted({value for support in own for value in support.drawn} if case.get("fill", self.fill) else ())
        case |= {"supports": supports, "own_supports": own, "classes": class_names(supports), "to_fill": to_fill}
        return case | {"warnings": _unseen(supports, to_fill)}


def _unseen(supports: Sequence[Support], to_fill: Sequence[int]) -> list[str]:
    """Warns of outlines that the network cannot see, and refuses a class of which it sees nothing."""
    warnings = []
    for support in supports:
        for value in sorted(support.drawn.keys() - to_fill):
            if not support.in_box[value]:
                raise InputError(
                    f"{support.outlines.name}: label {value} lies outside the box around the lungs, which is all that "
                    "the model sees of another scan; remove it, or outline it on the scan that is to be filled in."
                )
            if (lost := 1 - support.in_box[value] / support.drawn[value]) > _NOTABLE_LOSS:
                warnings.append(
                    f"{lost:.0%} of a support's label {value} lies outside the lungs' box, where nothing is looked for."
                )
    return list(dict.fromkeys(warnings))


class PairSupportsd(CaseTransform):
    """Attaches the shots to ``image``, with the rule that pairs them with its slabs, for ``FewShotInferer``."""

    def __init__(self, keys: KeysCollection = "image") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        wanted = data["classes"].keys() - data["to_fill"]
        return {**data, self.key: with_guidance(data[self.key], data["frame"], data, wanted)}


def with_guidance(image: torch.Tensor, frame: Frame, case: Mapping[str, Any], wanted: Collection[int]) -> MetaTensor:
    """The slabs of a ``frame``, ready for ``FewShotInferer`` to look for the ``wanted`` ones of the case's classes."""
    shots = [shot for support in case["supports"] for shot in support.shots]
    levels = heights(case["scan"], frame.box)
    pair = partial(pair_shots, image[0], None if levels is None else frame.weights @ levels)
    guidance = Guidance(shots=shots, values=list(case["classes"]), wanted=wanted, pair=pair)
    return MetaTensor(image, meta={"guidance": guidance})


class FollowSupportsd(CaseTransform):
    """Gives a restored ``mask`` the supports' label values, and puts back the slices of this scan that were outlined.

    It adds ``facts``. It renames ``frame`` to ``image_frame``, or other steps would take channels for values.

    Args:
        confine: a class that has this share of its outlines in the lungs is looked for only there. None frees all.
    """

    def __init__(self, keys: KeysCollection = "mask", confine: float | None = 0.9) -> None:
        super().__init__(keys)
        self.confine = confine

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        case, mask, supports = dict(data), data[self.key], data["supports"]
        drawn = sum((support.drawn for support in supports), Counter[int]())
        in_lungs = sum((support.in_lungs for support in supports), Counter[int]())
        inside = np.array([0, *case["classes"]], np.uint8)
        outside = inside * [self.confine is None or in_lungs[at] < self.confine * drawn[at] for at in inside.tolist()]
        for plane, lungs in zip(mask, case["lungs"], strict=True):
            found = plane > 0
            plane[found] = np.where(lungs[found], inside[plane[found]], outside[plane[found]])
        outlined = [item for support in case["own_supports"] for item in support.outlines.planes.items()]
        empty = {z for support in case["own_supports"] for z in support.outlines.empty}
        mask[[*empty, *(z for z, _ in outlined)]] = 0
        for z, plane in outlined:
            np.copyto(mask[z], plane, where=plane > 0)
        case["image_frame"] = case.pop("frame")
        case["warnings"] = case["warnings"] + [
            f"The model has not learnt {case['classes'][value]} from the supports, so its volume may be far too small. "
            "Add a slice with a typical example, or outline it on this scan, which is then filled in."
            for value in sorted(case["image"].meta["guidance"].unlearnt)
        ]
        shown, own = sum(len(support.outlines.planes) for support in supports), len({z for z, _ in outlined})
        return {**case, "facts": {"support_slices": shown, "own_slices": own, "empty_slices": len(empty)}}


_ALIKE_FOR_A_SLICE = 10
_ALIKE_FOR_A_STACK = 2  # keeps a scan's time flat in the number of supports


def pair_shots(slabs: torch.Tensor, heights: np.ndarray | None, shots: Sequence[Shot]) -> np.ndarray:
    """Each shot's weight in each slab, (slabs, shots); a row adds up to 1.

    A slab takes the nearest shot below and the nearest above in relative height, each by its nearness. Where either
    side has no height, it takes those that look most like it.
    """
    weights = np.zeros((len(slabs), len(shots)))
    levels = np.array([np.nan if heights is None or shot.height is None else shot.height for shot in shots])
    placed, loose = np.flatnonzero(~np.isnan(levels)), np.flatnonzero(np.isnan(levels))
    if heights is not None and placed.size:
        steps, step_of, sharing = np.unique(levels[placed], return_inverse=True, return_counts=True)
        nearness = np.stack([np.interp(heights, steps, row) for row in np.eye(len(steps))], axis=1)
        weights[:, placed] = (nearness / sharing)[:, step_of]
    if loose.size:
        shown = torch.stack([shots[at].planes[0] for at in loose])
        queries, supports = (F.adaptive_avg_pool2d(images, 12).flatten(1) for images in (slabs, shown))
        distances = torch.cdist(queries, supports, p=1)
        alike = distances.argsort(dim=1, stable=True)[
            :, : _ALIKE_FOR_A_SLICE if len(slabs) == 1 else _ALIKE_FOR_A_STACK
        ]
        np.put_along_axis(weights, loose[alike.numpy()], 1 / alike.shape[1], axis=1)
    return weights / weights.sum(axis=1, keepdims=True)
