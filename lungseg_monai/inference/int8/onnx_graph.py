"""Writes an ONNX model. The ``onnx`` package takes half a second to import, as long as a network takes for a scan.

The numbers of the fields are those of ``onnx.proto``, which ONNX never changes.
"""

from typing import Any

import numpy as np

_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
_IR_VERSION, _OPSET = 9, 19
MICROSOFT = "com.microsoft"
"""The domain of ONNX Runtime's own operators."""


def _number(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _number(value >> 7)


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Protocol Buffers' encoding of numbered fields, each a count, a text or another message."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_number(number << 3), _number(value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_number(number << 3 | 2), _number(len(content)), content]
    return b"".join(parts)


def _attribute(name: str, value: Any) -> bytes:
    if isinstance(value, str):
        return _message((1, name), (4, value), (20, 3))
    if isinstance(value, int):
        return _message((1, name), (3, value), (20, 2))
    return _message((1, name), *((8, item) for item in value), (20, 7))


def _floats(name: str) -> bytes:
    """Declares a float32 tensor of any shape."""
    return _message((1, name), (2, _message((1, _message((1, _TYPES["float32"]))))))


class Graph:
    """A model from one float32 tensor, called ``input``, to another."""

    input = "input"

    def __init__(self) -> None:
        self._fields: list[tuple[int, bytes]] = []

    def add(self, operator: str, *inputs: Any, domain: str = "", **attributes: Any) -> str:
        """Adds a node, and returns its output's name. An input is such a name, or a NumPy constant."""
        names = [(1, value if isinstance(value, str) else self._constant(np.asarray(value))) for value in inputs]
        output = f"{operator}_{len(self._fields)}"
        settings = [(5, _attribute(name, value)) for name, value in attributes.items()]
        self._fields.append((1, _message(*names, (2, output), (3, output), (4, operator), *settings, (7, domain))))
        return output

    def _constant(self, values: np.ndarray) -> str:
        name, shape = f"constant_{len(self._fields)}", [(1, size) for size in values.shape]
        self._fields.append((5, _message(*shape, (2, _TYPES[values.dtype.name]), (8, name), (9, values.tobytes()))))
        return name

    def model(self, output: str) -> bytes:
        graph = _message(*self._fields, (2, "trunk"), (11, _floats(self.input)), (12, _floats(output)))
        opsets = [(8, _message((1, domain), (2, version))) for domain, version in (("", _OPSET), (MICROSOFT, 1))]
        return _message((1, _IR_VERSION), (7, graph), *opsets)
