"""What is stored for int8: how large each layer's values get, and for which weights that was measured."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from isal.isal_zlib import crc32
from torch import nn

from lungseg_monai.core.files import replacing
from lungseg_monai.inference.int8.layers import Layer

logger = logging.getLogger(__name__)
FORMAT = 1


def fingerprint(network: nn.Module) -> int:
    """A checksum of the weights that are in the network now, quick enough to take for every scan."""
    total = 0
    for values in network.state_dict().values():
        if isinstance(values, torch.Tensor):
            total = crc32(values.cpu().contiguous().view(-1).view(torch.uint8).numpy(), total)
    return total


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """
    Args:
        weights: their ``fingerprint``.
        ranges: for each layer, (3, channels): each channel's least, greatest and mean value.
    """

    weights: int
    ranges: list[np.ndarray]

    def save(self, path: Path) -> None:
        ranges = [[[float(f"{value:.4g}") for value in row] for row in layer] for layer in self.ranges]
        with replacing(path) as partial:
            fields = {"format": FORMAT, "weights": self.weights, "ranges": ranges}
            partial.write_text(json.dumps(fields, separators=(",", ":")) + "\n", encoding="ascii")

    @classmethod
    def load(cls, path: Path) -> Calibration | None:
        """None if there is none that can be used, as the network can do without."""
        if not path.is_file():
            return None
        try:
            fields = json.loads(path.read_bytes())
            ranges = [np.array(layer, dtype=np.float32) for layer in fields["ranges"]]
            if fields["format"] == FORMAT and all(_is_range(layer) for layer in ranges):
                return cls(weights=fields["weights"], ranges=ranges)
        except OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError:
            pass
        logger.warning("%s is damaged, so the model runs without int8; make it again with `lungseg quantize`.", path)
        return None


def _is_range(layer: np.ndarray) -> bool:
    return layer.ndim == 2 and len(layer) == 3 and bool(np.isfinite(layer).all() and (layer[0] <= layer[1]).all())


@torch.no_grad()
def measure(layers: Sequence[Layer], image: torch.Tensor) -> tuple[torch.Tensor, list[np.ndarray]]:
    """Runs the layers in floating point, and gives their output and their ranges on this input."""
    uses = Counter(used for layer in layers for used in layer.inputs)
    values: dict[Layer, torch.Tensor] = {}
    ranges = []
    for layer in layers:
        values[layer] = output = layer(*([values[used] for used in layer.inputs] or [image]))
        flat = output.movedim(1, -1).flatten(0, -2)
        ranges.append(torch.stack([flat.amin(dim=0), flat.amax(dim=0), flat.mean(dim=0)]).numpy())
        uses.subtract(layer.inputs)
        values = {made: value for made, value in values.items() if uses[made]}
    return output, ranges


def pooled(measured: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """The ranges over several inputs."""
    layers = (np.stack(layer, axis=1) for layer in zip(*measured, strict=True))
    return [
        np.stack([low.min(axis=0), high.max(axis=0), mean.mean(axis=0, dtype=float)]).astype(np.float32)
        for low, high, mean in layers
    ]
