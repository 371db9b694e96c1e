"""A synthetic scan and what a bundle made of it, to show that the bundle does the same on another machine.

The network's output is compared within a tolerance. Postprocessing then gets the stored output, not the new one, so
that the mask can be held to a tight limit even for a model that is undecided over much of the scan.
"""

import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lungseg_monai.bundle.archive import check_size
from lungseg_monai.bundle.loaded import Bundle, infer, own_errors
from lungseg_monai.bundle.manifest import SELF_TEST_RESULT, SELF_TEST_SCAN
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.inferer import QuickInferer, SlabInferer
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest

_SHAPE = (4, 192, 192)
_MOVED = 0.1  # a change in a class's probability


@dataclass(frozen=True, kw_only=True)
class Difference:
    """How far a run is from the expected one, as shares.

    Args:
        logits: the norm of their change, over their norm.
        pixels: those at which a class's probability moved by more than 0.1.
        mask: the voxels that differ, over those that either mask labels.
    """

    logits: float
    pixels: float
    mask: float

    def is_tolerable(self) -> bool:
        return self.logits <= 0.05 and self.pixels <= 0.01 and self.mask <= 0.01

    def __str__(self) -> str:
        return f"logits differ by {self.logits:.2%}, {self.pixels:.2%} of pixels moved, masks differ by {self.mask:.2%}"


def write_self_test(root: Path) -> None:
    """Adds the scan and its result to a bundle. The result is made on the CPU, in float32 and in any int8."""
    chest = synthetic_chest(shape=_SHAPE)
    (root / SELF_TEST_SCAN).parent.mkdir()
    chest.save(root / SELF_TEST_SCAN)
    outlined = np.zeros_like(chest.infection)
    widest = np.count_nonzero(chest.infection, axis=(1, 2)).argmax()
    outlined[widest] = chest.infection[widest]
    given = {"lungs": chest.lungs, "outlined": outlined}
    logits, mask = _run(Bundle(root, "cpu", amp=False), given, lambda logits: logits.half().float())
    results: dict[str, Any] = {"logits": logits.half(), "mask": mask}
    quick = Bundle(root, "cpu")
    if runs_in_int8(quick):
        results["int8"] = _run(quick, given, lambda logits: logits)[0].half()
    np.savez(root / SELF_TEST_RESULT, **given, **results)


def runs_in_int8(bundle: Bundle) -> bool:
    """Whether the bundle runs whole scans in int8 here."""
    inferer, device = bundle.parts["inferer"], torch.device(bundle.parts["device"])
    if not isinstance(inferer, QuickInferer):
        return False
    with torch.no_grad():
        return inferer.int8(bundle.parts["network"].eval(), device) is not None


def run_self_test(bundle: Bundle, shown: str) -> Difference:
    """Runs a packed bundle's self-test as the bundle would run any scan here."""
    stored = _read_result(bundle.root, shown)
    expected = torch.from_numpy(stored["logits"]).float()
    logits, mask = _run(bundle, stored, lambda logits: expected if logits.shape == expected.shape else logits)
    if "int8" in stored and runs_in_int8(bundle):  # Integers round alike on every CPU.
        expected = torch.from_numpy(stored["int8"]).float()
    if logits.shape != expected.shape or mask.shape != stored["mask"].shape:
        return Difference(logits=1, pixels=1, mask=1)
    moved = (logits.softmax(dim=1) - expected.softmax(dim=1)).abs().amax(dim=1) > _MOVED
    return Difference(
        logits=float((logits - expected).norm() / expected.norm().clamp(min=1e-6)),
        pixels=float(moved.float().mean()),
        mask=np.count_nonzero(mask != stored["mask"]) / max(int(np.count_nonzero(mask | stored["mask"])), 1),
    )


def _read_result(root: Path, shown: str) -> dict[str, np.ndarray]:
    kinds = {"lungs": np.uint8, "outlined": np.uint8, "mask": np.uint8, "logits": np.float16}
    try:
        with np.load(root / SELF_TEST_RESULT) as arrays:
            check_size(arrays.zip.infolist(), shown)
            kinds |= {"int8": np.float16} if "int8" in arrays else {}
            return {name: arrays[name].astype(kind, casting="equiv") for name, kind in kinds.items()}
    except ValueError, KeyError, TypeError, EOFError, MemoryError, zipfile.BadZipFile:
        raise InputError(f"{shown}: {SELF_TEST_RESULT} cannot be read; ask for it to be packed again.") from None


def _run(
    bundle: Bundle, given: dict[str, np.ndarray], replace: Callable[[torch.Tensor], torch.Tensor]
) -> tuple[torch.Tensor, np.ndarray]:
    """The network's logits, and the mask that postprocessing makes of what ``replace`` gives for them.

    The true lungs are given, so that the result does not depend on the installed lungs model. One outlined
    slice is the support of a few-shot bundle; the others ignore it. Filling in is off, as it would pass the network by.
    """
    outputs = []
    if isinstance(bundle.parts["inferer"], SlabInferer) and runs_in_int8(bundle):
        bundle.parts["inferer"].least_slabs = 0  # These few slices must go the way of a whole scan.

    def inferer(*arguments: Any, **options: Any) -> torch.Tensor:
        outputs.append(bundle.parts["inferer"](*arguments, **options).cpu())
        return replace(outputs[0]).clone()

    case = {"image": read_scan(bundle.root / SELF_TEST_SCAN), "lungs": given["lungs"], "fill": False}
    case["supports"] = [{"mask": given["outlined"], "lungs": given["lungs"]}]
    with own_errors(bundle.root / "configs" / "inference.json"):
        mask = infer(case, **{**bundle.parts, "inferer": inferer})["mask"]
    return outputs[0], mask
