"""Calibrates a bundle for int8, and keeps the calibration only if the masks hardly change."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from isal import isal_zlib

from lungseg_monai.bundle.allowed import OWN_CALIBRATION
from lungseg_monai.bundle.formats import as_text, is_old, read_config, read_metadata
from lungseg_monai.bundle.loaded import Bundle, Case, infer
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.bundle.manifest import CALIBRATION, MANIFEST
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.inference.inferer import SlabInferer, VolumeInferer
from lungseg_monai.inference.int8.calibration import Calibration, fingerprint, measure, pooled
from lungseg_monai.inference.int8.layers import Unsupported
from lungseg_monai.inference.int8.runtime import Int8Trunk, onnx_runtime, own_trunk, trunk_layers, with_trunk
from lungseg_monai.scans.find import find_cases

LEAST_DICE, LEAST_CLASS_DICE = 0.99, 0.98


@dataclass(frozen=True)
class Agreement:
    """Dice between the int8 and float32 masks of all scans: of what they label, and counting only equal labels."""

    dice: float
    class_dice: float

    def __str__(self) -> str:
        return f"Dice {self.dice:.4f} against float32, or {self.class_dice:.4f} class by class"


def quantize(bundle: str | Path, scans: Sequence[str | Path], *, trust: bool = False, **reading: Any) -> Agreement:
    """Writes ``models/int8.json`` into a bundle's folder, from a few scans. They need no labels.

    ``reading`` may give ``series``, ``window`` and ``rescale``.
    """
    root = find_bundle(bundle, trust=trust)
    if (root / MANIFEST).is_file():
        raise InputError(f"{bundle}: is packed; quantize the folder that it was packed from, and pack that again.")
    if is_old(root):
        raise InputError(f"{bundle}: is of an earlier format; run `lungseg upgrade` on it first.")
    if "lungs" in read_metadata(root)["gives"]:
        raise InputError(
            f"{bundle}: finds the lungs, where one voxel more or less moves all that the next models see, so it is not "
            "run in int8; use it as it is."
        )
    if read_config(root, "inference").get("amp") is False:
        raise InputError(f"{bundle}: has amp set to false, so it would never run in int8; set that to true first.")
    if onnx_runtime() is None:
        raise InputError("ONNX Runtime cannot be loaded; install the onnxruntime package again.")
    sources = find_cases(scans, series=reading.get("series"))
    cases = [{"image": source, **reading} for source in sources]
    try:
        calibration, agreement = _calibrate(Bundle(root, "cpu", amp=False), cases)
    except Unsupported:
        raise InputError(f"{bundle}: its network or its inferer has no form in int8; use it as it is.") from None
    if agreement is None:
        raise InputError(f"{bundle}: finds nothing in these scans; give scans that show what it looks for.")
    if agreement.dice < LEAST_DICE or agreement.class_dice < LEAST_CLASS_DICE:
        raise InputError(
            f"{bundle}: in int8 it reaches only {agreement}, where {LEAST_DICE} and {LEAST_CLASS_DICE} are needed, so "
            "nothing was written; use it as it is, or give scans with larger findings."
        )
    calibration.save(root / CALIBRATION)
    _name_calibration(root)
    return agreement


def _calibrate(bundle: Bundle, cases: Sequence[Case]) -> tuple[Calibration, Agreement | None]:
    if not isinstance(bundle.parts["inferer"], SlabInferer | VolumeInferer):
        raise Unsupported
    network = bundle.parts["network"].eval()
    layers = trunk_layers(network)
    seen: list[list[np.ndarray]] = []

    def measuring(images: torch.Tensor) -> torch.Tensor:
        output, ranges = measure(layers, images)
        if not (seen or torch.allclose(output, own_trunk(network)(images), rtol=0.01, atol=0.01)):
            raise Unsupported
        seen.append(ranges)
        return output

    def mask(case: Case, trunk: Callable) -> np.ndarray:
        return infer(case, **{**bundle.parts, "network": with_trunk(network, trunk)})["mask"].ravel()

    exact = [isal_zlib.compress(mask(case, measuring).tobytes()) for case in cases]
    calibration = Calibration(weights=fingerprint(network), ranges=pooled(seen))
    int8, counts = Int8Trunk(network, calibration), np.zeros(3)
    for case, packed in zip(cases, exact, strict=True):
        one, other = mask(case, int8), np.frombuffer(isal_zlib.decompress(packed), np.uint8)
        both = (one > 0) & (other > 0)
        counts += both.sum(), (both & (one == other)).sum(), (np.count_nonzero(one) + np.count_nonzero(other)) / 2
    return calibration, Agreement(*(counts[:2] / counts[2])) if counts[2] else None


def _name_calibration(root: Path) -> None:
    """A bundle that was trained from one without a calibration does not tell its inferer of the file."""
    config = read_config(root, "inference")
    if isinstance(config["inferer"], dict) and config["inferer"].get("calibration") != OWN_CALIBRATION:
        config["inferer"]["calibration"] = OWN_CALIBRATION
        with replacing(root / "configs" / "inference.json") as partial:
            partial.write_text(as_text(config), encoding="utf-8")
