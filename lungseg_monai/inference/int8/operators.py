"""A trunk's layers as ONNX Runtime's integer operators, for an input of one size.

Tensors are (slices, rows, columns, channels). Its kernels are quick only in two dimensions, so a volume's slices are
the batch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lungseg_monai.inference.int8.layers import Layer
from lungseg_monai.inference.int8.onnx_graph import MICROSOFT, Graph
from lungseg_monai.inference.int8.rounding import Coding, Kernel

_FINE_LOGIT = 0.125
_GROUP = 4  # the input channels that the quick kernels take at a time


@dataclass(frozen=True)
class _Bytes:
    name: str
    shape: tuple[int, ...]
    coding: Coding

    def arguments(self, weight: float = 1) -> tuple[str, np.float32, np.uint8]:
        return self.name, np.float32(weight * self.coding.step), self.coding.zero


def onnx_model(codings: Mapping[Layer, Coding], kernels: Mapping[Layer, Kernel], shape: Sequence[int]) -> bytes:
    """Its input and output are in float32, and the input has had its layer's gain, shift and factors."""
    graph = Graph()
    made: dict[Layer, _Bytes] = {}
    for layer, coding in codings.items():
        inputs = [made[used] for used in layer.inputs]
        if layer.kind == "input":
            x = _Bytes(graph.add("QuantizeLinear", graph.input, coding.step, coding.zero), tuple(shape), coding)
        elif layer.kind == "conv":
            convolve = _conv(graph, inputs[0], kernels[layer], **layer.options)
            x = convolve(coding)
        elif layer.kind == "add":
            x = _add(graph, inputs[0], inputs[1], coding)
        elif layer.kind == "pool":
            x = _pool(graph, inputs[0], **layer.options)
        elif layer.kind == "relu":
            x = replace(inputs[0], name=graph.add("Clip", inputs[0].name, coding.zero))
        elif layer.options["mode"] == "bilinear":
            x = _bilinear(graph, inputs[0], inputs[1].shape)
        else:
            x = inputs[0]
            for axis in (2, 1, 0):
                x = _take(graph, x, axis, np.arange(2 * x.shape[axis]) // 2)
        made[layer] = x  # A rectified layer's range starts at zero, where its bytes are clipped.
    if layer.kind == "conv" and not layer.rectified and coding.step > 2 * _FINE_LOGIT:
        return graph.model(_refined(graph, x, convolve))
    return graph.model(graph.add("DequantizeLinear", *x.arguments()))


def _refined(graph: Graph, coarse: _Bytes, convolve: Callable[[Coding], _Bytes]) -> str:
    """Logits that reach into the hundreds leave a byte too few steps near zero, where classes compete.

    So the last layer runs again in finer steps, and the coarse logits add only what lies beyond the reach of those.
    """
    step, zero = coarse.coding.step, int(coarse.coding.zero)
    reach = max(round(_FINE_LOGIT * 127 / step), 1)
    fine = convolve(replace(coarse.coding, step=np.float32(step * reach / 127.5), zero=np.uint8(128)))
    limits = np.uint8(max(zero - reach, 0)), np.uint8(min(zero + reach, 255))
    within = replace(coarse, name=graph.add("Clip", coarse.name, *limits))
    beyond = _add(graph, coarse, within, coarse.coding, (1, -1))
    return graph.add("Add", *(graph.add("DequantizeLinear", *part.arguments()) for part in (fine, beyond)))


def _count(length: int, size: int, stride: int, padding: int) -> int:
    return (length + 2 * padding - size) // stride + 1


def _take(graph: Graph, x: _Bytes, axis: int, places: np.ndarray) -> _Bytes:
    shape = (*x.shape[:axis], len(places), *x.shape[axis + 1 :])
    return _Bytes(graph.add("Gather", x.name, places.astype(np.int64), axis=axis), shape, x.coding)


def _reshaped(graph: Graph, x: _Bytes, shape: tuple[int, ...]) -> _Bytes:
    return _Bytes(graph.add("Reshape", x.name, np.array(shape, np.int64)), shape, x.coding)


def _add(graph: Graph, x: _Bytes, y: _Bytes, coding: Coding, shares: tuple[float, float] = (1, 1)) -> _Bytes:
    arguments = *x.arguments(shares[0]), *y.arguments(shares[1]), coding.step, coding.zero
    return _Bytes(graph.add("QLinearAdd", *arguments, domain=MICROSOFT), x.shape, coding)


def _pool(graph: Graph, x: _Bytes, kernel_size: int, stride: int, padding: int) -> _Bytes:
    settings = {"kernel_shape": [kernel_size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
    shape = (x.shape[0], *(_count(length, kernel_size, stride, padding) for length in x.shape[1:3]), x.shape[3])
    return _Bytes(graph.add("NhwcMaxPool", x.name, domain=MICROSOFT, **settings), shape, x.coding)


def _bilinear(graph: Graph, x: _Bytes, shape: tuple[int, ...]) -> _Bytes:
    """``Resize`` takes three times as long, and rounds down, so it serves only where the size does not double."""
    if shape[1:3] != (2 * x.shape[1], 2 * x.shape[2]):
        name = graph.add("Resize", x.name, "", "", np.array(shape[1:3], np.int64), mode="linear", axes=[1, 2])
        return _Bytes(name, (*shape[:3], x.shape[3]), x.coding)
    for axis in (2, 1):
        fine = np.arange(shape[axis])
        near, far = fine // 2, (fine // 2 + fine % 2 * 2 - 1).clip(0, x.shape[axis] - 1)
        x = _add(graph, _take(graph, x, axis, near), _take(graph, x, axis, far), x.coding, (0.75, 0.25))
    return x


def _conv(graph: Graph, x: _Bytes, kernel: Kernel, stride: Sequence, padding: Sequence) -> Callable[[Coding], _Bytes]:
    """Prepares the input, and gives a function that adds the convolution for a coding of its output."""
    if kernel.weights.ndim == 5:
        x, kernel = _slices_as_channels(graph, x, kernel, stride[0], padding[0])
    strides, pads = list(stride[-2:]), [*padding[-2:]] * 2
    sides = map(_count, x.shape[1:3], kernel.weights.shape[2:], strides, pads, strict=False)
    shape = (x.shape[0], *sides, len(kernel.weights))
    if x.shape[3] % 2 and x.shape[2] % _GROUP == _GROUP % strides[1] == 0 and shape[2] * strides[1] == x.shape[2]:
        x = _reshaped(graph, x, (*x.shape[:2], x.shape[2] // _GROUP, x.shape[3] * _GROUP))
        kernel, pads[1], pads[3] = _columns_as_channels(kernel, strides[1], pads[1])
        strides[1] = 1

    def convolve(coding: Coding) -> _Bytes:
        arguments = *x.arguments(), kernel.weights, kernel.steps, np.int8(0), coding.step, coding.zero, kernel.bias
        name = graph.add("QLinearConv", *arguments, domain=MICROSOFT, channels_last=1, strides=strides, pads=pads)
        return _reshaped(graph, _Bytes(name, shape, coding), shape)

    return convolve


def _slices_as_channels(graph: Graph, x: _Bytes, kernel: Kernel, stride: int, padding: int) -> tuple[_Bytes, Kernel]:
    """Stacks the slices that a 3D kernel sees, and makes it a 2D one."""
    outputs, _, depth, *plane = kernel.weights.shape
    starts = stride * np.arange(_count(x.shape[0], depth, stride, padding))
    if padding:
        x = replace(x, name=graph.add("Pad", x.name, np.array([padding, 0, 0, 0] * 2, np.int64), x.coding.zero))
    name = graph.add("Concat", *(_take(graph, x, 0, starts + at).name for at in range(depth)), axis=3)
    stacked = _Bytes(name, (len(starts), *x.shape[1:3], depth * x.shape[3]), x.coding)
    return stacked, replace(kernel, weights=kernel.weights.swapaxes(1, 2).reshape(outputs, -1, *plane))


def _columns_as_channels(kernel: Kernel, stride: int, padding: int) -> tuple[Kernel, int, int]:
    """The kernel for an input whose columns are grouped as channels, and that input's padding on either side."""
    outputs, inputs, rows, columns = kernel.weights.shape
    count, before = _GROUP // stride, -(-padding // _GROUP)
    starts = _GROUP * before - padding + stride * np.arange(count)
    groups = -(-int(starts[-1] + columns) // _GROUP)
    wide = np.zeros((count, outputs, inputs, rows, groups * _GROUP), np.int8)
    for moved, start in zip(wide, starts, strict=True):
        moved[..., start : start + columns] = kernel.weights
    weights = np.moveaxis(wide.reshape(-1, inputs, rows, groups, _GROUP), -1, 1).reshape(
        len(wide) * outputs, -1, rows, groups
    )
    return Kernel(weights, np.tile(kernel.steps, count), np.tile(kernel.bias, count)), before, groups - 1 - before
