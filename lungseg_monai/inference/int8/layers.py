"""A network's trunk as a list of plain layers, found by passing a stand-in for a tensor through its own code.

``torch.fx`` does the same by patching every module of the process, which would break a network in another thread.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch.nn import functional as F


class Unsupported(Exception):
    """The network does something that has no form in int8 here."""


@dataclass(eq=False)
class Layer:
    """
    Args:
        options: the keyword arguments of torch's function.
        gain, shift: for each channel, applied to the result. Only the input and convolutions keep them.
        rectified: whether a ReLU follows.
    """

    kind: Literal["input", "conv", "add", "pool", "resize", "norm", "relu"]
    inputs: list[Layer] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    weight: torch.Tensor = field(default_factory=lambda: torch.empty(0))
    gain: torch.Tensor = field(default_factory=lambda: torch.ones(1))
    shift: torch.Tensor = field(default_factory=lambda: torch.zeros(1))
    rectified: bool = False

    @property
    def sources(self) -> list[Layer]:
        """The inputs whose values it takes. Of its second, a resize takes only the size."""
        return self.inputs[:1] if self.kind == "resize" else self.inputs

    def __call__(self, *inputs: torch.Tensor) -> torch.Tensor:
        """The layer in floating point."""
        x = inputs[0]
        flat = x.ndim == 4
        if self.kind == "conv":
            x = (F.conv2d if flat else F.conv3d)(x, self.weight, **self.options)
        elif self.kind == "add":
            x = x + inputs[1]
        elif self.kind == "pool":
            x = F.max_pool2d(x, **self.options)
        elif self.kind == "resize":
            x = F.interpolate(x, size=inputs[1].shape[2:] if inputs[1:] else None, **self.options)
        if self.kind in ("input", "conv"):
            x = (x.movedim(1, -1) * self.gain + self.shift).movedim(-1, 1)
        return x.relu() if self.rectified else x


@dataclass
class _SizeOf:
    layer: Layer

    def __getitem__(self, axes: slice) -> _SizeOf:
        if axes != slice(2, None):
            raise Unsupported
        return self


class _Value:
    """Stands for a tensor, and remembers the layer that made it."""

    def __init__(self, layer: Layer, made: list[Layer], ndim: int) -> None:
        self.layer, self.made, self.ndim = layer, made, ndim
        made.append(layer)

    def dim(self) -> int:
        return self.ndim

    @property
    def shape(self) -> _SizeOf:
        return _SizeOf(self.layer)

    def then(self, kind: Any, *others: Layer, inplace: bool = False, **fields: Any) -> _Value:
        value = _Value(Layer(kind, [self.layer, *others], **fields), self.made, self.ndim)
        if inplace:
            self.layer = value.layer
        return self if inplace else value

    def __add__(self, other: _Value) -> _Value:
        return self.then("add", other.layer)

    def __iadd__(self, other: _Value) -> _Value:
        return self.then("add", other.layer, inplace=True)

    def __sub__(self, number: float) -> _Value:
        return self.then("norm", shift=torch.tensor([-float(number)]))

    def __mul__(self, number: float) -> _Value:
        return self.then("norm", gain=torch.tensor([float(number)]))

    @classmethod
    def __torch_function__(cls, function: Callable, _: Any, args: Sequence = (), kwargs: Any = None) -> _Value:
        return _RULES[function](*args, **kwargs or {})


# Each rule takes the arguments of torch's function.
def _conv(x: _Value, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int) -> _Value:
    if groups > 1 or max(dilation) > 1 or isinstance(padding, str):
        raise Unsupported
    shift = torch.zeros(len(weight)) if bias is None else bias.detach()
    return x.then("conv", options={"stride": stride, "padding": padding}, weight=weight.detach(), shift=shift)


def _norm(x: _Value, mean: Any, variance: Any, *, weight: Any, bias: Any, eps: float, **_: Any) -> _Value:
    gain = weight.detach() / torch.from_numpy(np.sqrt(variance.numpy() + eps))  # NumPy's root is the same on every CPU.
    return x.then("norm", gain=gain, shift=bias.detach() - mean * gain)


def _pool(x: _Value, kernel_size: int, *, stride: int, padding: int, dilation: int, **others: Any) -> _Value:
    if dilation > 1 or any(others.values()):
        raise Unsupported
    return x.then("pool", options={"kernel_size": kernel_size, "stride": stride, "padding": padding})


def _resize(x: _Value, *, size: Any, scale_factor: Any, mode: str, **others: Any) -> _Value:
    if not any(others.values()) and mode == "bilinear":
        return x.then("resize", size.layer, options={"mode": mode})
    if not any(others.values()) and mode == "nearest" and scale_factor == 2 and x.ndim == 5:
        return x.then("resize", options={"mode": mode, "scale_factor": 2.0})
    raise Unsupported


_RULES: dict[Callable, Callable[..., _Value]] = {
    F.conv2d: _conv,
    F.conv3d: _conv,
    F.batch_norm: _norm,
    F.max_pool2d: _pool,
    F.interpolate: _resize,
    F.relu: lambda x, inplace: x.then("relu", inplace=inplace, rectified=True),
    F.dropout2d: lambda x, **_: x,
    F.dropout3d: lambda x, **_: x,
}


def trace(trunk: Callable, ndim: int) -> list[Layer]:
    """The layers from input to output, with every norm, and each ReLU that can be, folded into the layer before it.

    ``trunk`` is of a network in evaluation mode, and takes tensors of ``ndim`` axes.
    """
    made: list[Layer] = []
    try:
        is_last = trunk(_Value(Layer("input"), made, ndim)).layer is made[-1]
    except (AttributeError, KeyError, TypeError) as error:
        raise Unsupported from error
    if not is_last:
        raise Unsupported
    uses = Counter(used for layer in made for used in layer.sources)
    folded: dict[Layer, Layer] = {}
    for layer in made:
        layer.inputs = [folded.get(used, used) for used in layer.inputs]
        if layer.kind == "norm":
            _fold(layer.inputs[0], layer.gain, layer.shift, uses)
        elif layer.kind == "relu" and uses[layer.inputs[0]] == 1 and layer.inputs[0].kind in ("conv", "add"):
            layer.inputs[0].rectified = True
        else:
            continue
        folded[layer], uses[layer.inputs[0]] = layer.inputs[0], uses[layer]
    return [layer for layer in made if layer not in folded]


def _fold(layer: Layer, gain: torch.Tensor, shift: torch.Tensor, uses: Counter) -> None:
    if uses[layer] > 1 or layer.rectified or layer.kind == "pool":
        raise Unsupported
    if layer.kind in ("input", "conv"):
        layer.gain, layer.shift = layer.gain * gain, layer.shift * gain + shift
        return
    _fold(layer.inputs[0], gain, shift, uses)
    if layer.kind == "add":
        _fold(layer.inputs[1], gain, torch.zeros(1), uses)
