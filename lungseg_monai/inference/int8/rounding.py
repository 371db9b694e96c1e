"""How activations and weights become integers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from lungseg_monai.inference.int8.layers import Layer, Unsupported

_ALIKE = 0.6  # the correlation that is assumed between neighbouring pixels of a channel
_LEAST_SHARE = 0.05  # of the largest channel's range. A channel that was quieter may only have lacked its stimulus.
_MOST, _MOST_BIAS = 126, 2**30  # Rounding may add 1 to each of two weights.


@dataclass(frozen=True, eq=False)
class Coding:
    """A byte stands for ``(byte - zero) * step * factors[channel]``. ONNX knows only of the step and the zero."""

    step: np.float32
    zero: np.uint8
    factors: np.ndarray


def codings(ranges: Mapping[Layer, np.ndarray]) -> dict[Layer, Coding]:
    """The factors spread small channels over more of the byte, which the next convolution's weights undo.

    Only a convolution can change them, so the layers that others join share theirs. The output has none.
    """
    joined = {layer: {layer} for layer in ranges}
    for layer, seen in ranges.items():
        if layer.kind == "conv":
            fits = (seen.shape[1], ranges[layer.inputs[0]].shape[1]) == layer.weight.shape[:2]
        else:
            fits = all(ranges[used].shape == seen.shape for used in layer.sources)
            group = joined[layer].union(*(joined[used] for used in layer.sources))
            joined |= dict.fromkeys(group, group)
        if not fits:
            raise Unsupported
    made: dict[Layer, Coding] = {}
    sizes = {layer: abs(seen[:2]).max(axis=0) + 1e-9 for layer, seen in ranges.items()}
    shares, last = {layer: size / size.max() for layer, size in sizes.items()}, list(ranges)[-1]
    for layer, (low, high, _) in ranges.items():
        if layer.kind in ("pool", "resize", "relu"):
            made[layer] = made[layer.inputs[0]]
            continue
        factors = np.sqrt(np.max([shares[member] for member in joined[layer]], axis=0).clip(_LEAST_SHARE))
        if last in joined[layer]:
            factors = np.ones_like(factors)
        least, most = 0 if layer.rectified else min((low / factors).min(), 0), max((high / factors).max(), 1e-6)
        step = np.float32((most - least) / 255)
        made[layer] = Coding(step, np.uint8(round(-least / step)), factors)
    return made


@dataclass(frozen=True, eq=False)
class Kernel:
    """A convolution in integers: int8 weights, each output channel's step, and an int32 bias."""

    weights: np.ndarray
    steps: np.ndarray
    bias: np.ndarray


def kernel(layer: Layer, before: Coding, after: Coding, means: np.ndarray) -> Kernel:
    """The bias makes up for what rounding does to an input with those ``means``."""
    outputs, inputs, *size = layer.weight.shape
    taps = np.multiply(layer.weight.flatten(2).permute(2, 0, 1).numpy(), before.factors, order="C")
    gain, shift = layer.gain.numpy() / after.factors, layer.shift.numpy() / after.factors / before.step
    steps = np.maximum(_largest(taps) * abs(gain) / _MOST, abs(shift) / _MOST_BIAS).clip(1e-12)
    taps *= (gain / steps)[:, None]
    lost = (_round(taps, tuple(size)).sum(axis=0) * (means / before.factors / before.step)).sum(axis=1)
    weights = taps.astype(np.int8).transpose(1, 2, 0).reshape(outputs, inputs, *size)
    return Kernel(weights, steps, np.rint(shift / steps + lost).astype(np.int32))


def _largest(taps: np.ndarray) -> np.ndarray:
    """For each output channel of (taps, outputs, inputs), the largest weight, or sum of two that meet in the CPU.

    Without VNNI, x86 adds the products of two neighbouring input channels in 16 bits, and clips the sum. Two weights
    that add up to at most 128 cannot reach that limit, so every CPU gives the same result.
    """
    single = np.maximum(taps.max(axis=0), -taps.min(axis=0)).max(axis=1)
    if taps.shape[2] % 2:  # Other weights than these pairs then meet.
        return 2 * single
    pairs = taps[..., ::2] + taps[..., 1::2]
    return np.maximum(single, np.abs(pairs, out=pairs).max(axis=0).max(axis=1))


def _round(taps: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Rounds each weight in place, up or down so as to cancel the errors of the taps before it. Returns the errors."""
    errors = np.empty_like(taps)
    for at, (tap, shares) in enumerate(zip(taps, _carried(size), strict=True)):
        wanted, below = tap.copy(), np.floor(tap)
        for earlier in np.flatnonzero(abs(shares[:at]) > 0.01):
            wanted += shares[earlier] * errors[earlier]
        wanted -= below
        below += wanted > 0.5
        np.subtract(tap, below, out=errors[at])
        tap[:] = below
    return errors


@cache
def _carried(size: tuple[int, ...]) -> np.ndarray:
    """The share of each tap's error that each later tap takes on, as in GPTQ (Frantar et al., 2023)."""
    covariance = reduce(np.kron, (_ALIKE ** abs(np.subtract.outer(range(side), range(side))) for side in size))
    upper = np.linalg.cholesky(covariance)[::-1, ::-1]
    return (upper / upper.diagonal()).T.astype(np.float32)
