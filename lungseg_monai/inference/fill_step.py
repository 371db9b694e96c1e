"""The step of a few-shot bundle that fills in a scan from its own outlines."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.inferers import Inferer

from lungseg_monai.core.poses import UPRIGHT, between
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.filling import Filled, Planes, follow, refit, spacing
from lungseg_monai.inference.guides import Guide, Guides
from lungseg_monai.inference.outlines import Outlines
from lungseg_monai.inference.pipeline import Device
from lungseg_monai.inference.support_steps import with_guidance
from lungseg_monai.transforms.load import CaseTransform

_FAINT = -3.0  # logit


class FillOutlinesd(CaseTransform):
    """Adds to ``mask`` each class that ``LoadSupportsd`` has listed under ``to_fill``, and says how in ``facts``.

    Args:
        guided: whether a shipped model may guide a class that it matches.
        network, inferer: the bundle's own. Shown the outlines, they give a second opinion on infection.
    """

    def __init__(
        self,
        keys: KeysCollection = "mask",
        guided: bool = True,
        device: Device = None,
        network: torch.nn.Module | None = None,
        inferer: Inferer | None = None,
    ) -> None:
        super().__init__(keys)
        self.guided, self.device, self.network, self.inferer = guided, device, network, inferer

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        scan, mask, lungs = data["scan"], data[self.key], data["lungs"]
        if not data["to_fill"]:
            return dict(data)
        outlines = [support.outlines for support in data["own_supports"]]
        empty = {z for own in outlines for z in own.empty}
        guides, areas = Guides(scan, lungs, self.device), np.zeros(len(mask))
        total, best, labels = (np.zeros(mask.shape, np.uint8) for _ in range(3))
        warnings, methods = list(data["warnings"]), {}
        for value in data["to_fill"]:
            name, planes = data["classes"][value], _planes(outlines, value)
            guide = guides.matching(planes) if self.guided and len(planes) < len(mask) else None
            methods[name] = {"guide": guide and guide.name, "model": guide and guide.model and asdict(guide.model)}
            if len(planes) == len(mask):
                continue
            filled = refit(scan, planes, self._likely(guide, data, value), lungs) if guide else follow(scan, planes)
            logits = torch.from_numpy(filled.logits)
            for index, (plane,) in filled.frame.restore(logits[None], where=logits > _FAINT):
                if index[0] not in planes:
                    likely = 1 / (1 + np.exp(-plane))
                    areas[index[0]] += np.count_nonzero(plane > 0)
                    share = np.rint(255 * likely).astype(np.uint8)
                    labels[index][share > best[index]] = value
                    np.maximum(best[index], share, out=best[index])
                    total[index] += np.minimum(share, 255 - total[index])
            warnings += [] if guide else _warnings(name, filled, planes, empty)
        drawn = {z for own in outlines for z in own.planes}
        for z in range(len(mask)):
            found = (total[z] > 127) & (mask[z] == 0 if z in drawn else True)
            np.copyto(mask[z], labels[z], where=found)
        facts = {"filled": methods, "next_slice": _place(scan, next_slice(areas, spacing(scan)[0], drawn | empty))}
        return {**data, "warnings": warnings, "facts": data["facts"] | facts}

    def _likely(self, guide: Guide, case: Mapping[str, Any], value: int) -> np.ndarray:
        """The guide's probability on the whole scan. For infection, it is the mean of that and the network's."""
        likely, frame = guide.on(slice(None)), case["image_frame"]
        if guide.name != "infection" or self.network is None or self.inferer is None:
            return likely
        image = with_guidance(case["image"].as_tensor(), frame, case, [value])
        logits = self.inferer(image[None].to(self.device), self.network)[:, 1 + list(case["classes"]).index(value)]
        likely = likely // 2
        for index, (plane,) in frame.restore(logits.sigmoid()):
            likely[index] += np.rint(127 * plane).astype(np.uint8) * (case["lungs"][index] > 0)
        return likely


def _planes(outlines: Sequence[Outlines], value: int) -> dict[int, np.ndarray]:
    """A mask speaks only for the classes that it holds."""
    planes: dict[int, np.ndarray] = {}
    for own in (own for own in outlines if value in own.values):
        nothing = np.zeros(next(iter(own.planes.values())).shape, bool)
        for z in (*own.planes, *own.empty):
            planes[z] = planes.get(z, nothing) | (own.planes[z] == value if z in own.planes else nothing)
    return planes


def _warnings(name: str, filled: Filled, planes: Planes, empty: Collection[int]) -> list[str]:
    lines, first = [], min(z for z, plane in planes.items() if plane.any())
    if ends := ["feet" if z < first else "head" for z in filled.open_ends]:
        lines.append(
            f"Where {name} ends towards the {' and the '.join(ends)} is a guess, and so is its volume. "
            "Outline a slice further on, or mark one as holding none."
        )
    box, places, found = filled.frame.box[0], filled.frame.places, (filled.logits > 0).any(axis=(1, 2))
    lacking = (z for z, plane in planes.items() if z not in empty and box.start < z < box.stop - 1 and not plane.any())
    levels = (round(places[z - box.start]) for z in lacking)
    if any(found[level - 1] or found[level + 1] for level in levels):
        lines.append(
            f"A slice that is outlined for other classes alone counts as holding no {name}, which ends there. If it "
            "goes on, outline it on that slice too, or give each class a mask of its own."
        )
    return lines


def next_slice(areas: np.ndarray, heights: np.ndarray, known: Collection[int]) -> int | None:
    """The slice whose outline would bring the most of what was filled in nearer to one. None if nothing was."""
    apart = abs(heights[:, None] - heights)
    away = apart[:, sorted(known)].min(axis=1)
    gains = (np.sqrt(away) - np.sqrt(apart)).clip(0) @ areas
    return int(gains.argmax()) if gains.any() else None


def _place(scan: Scan, z: int | None) -> dict[str, Any] | None:
    """An upright slice, in the terms that viewers use."""
    if z is None:
        return None
    axis, direction = between(UPRIGHT, scan.grid.stored_pose)[0]
    from_top = len(scan.hu) - z
    return {"from_top": from_top, "axis": int(axis), "index": z if direction > 0 else from_top - 1}
