"""A bundle's network as an ONNX file, for programs that have neither this package nor torch."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from lungseg_monai.bundle.formats import read_metadata
from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.inference.int8.runtime import onnx_runtime

logger = logging.getLogger(__name__)
_SIDES = (32, 21)  # of an axis of any size: in the export, and in its check


def onnx_file(bundle: Bundle) -> bytes | None:
    """The network in float32, from ``image`` to ``logits``. None, with a warning, unless ONNX Runtime reproduces it."""
    form = read_metadata(bundle.root)["network_data_format"]["inputs"]["image"]
    network, runtime = bundle.parts["network"].eval(), onnx_runtime()
    if runtime is None:
        return None
    free = {0: "batch"} | {
        at: f"side_{at - 1}" for at, side in enumerate(form["spatial_shape"], 2) if not _is_fixed(side)
    }
    example, other = (
        _image(batch, form["num_channels"], form["spatial_shape"], side) for batch, side in enumerate(_SIDES, 1)
    )
    try:
        with torch.no_grad():
            content, expected = _export(network, example, free), network(other)
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        np.testing.assert_allclose(session.run(None, {"image": other.numpy()})[0], expected, rtol=0.01, atol=0.01)
    except Exception as error:  # A user's network can fail in any way, and the bundle is whole without this file.
        logger.warning("The network has no faithful form in ONNX (%s), so none is packed.", type(error).__name__)
        return None
    return content


def _is_fixed(side: int | str) -> bool:
    return isinstance(side, int)


def _image(batch: int, channels: int, shape: Sequence, free_side: int) -> torch.Tensor:
    sides = (side if _is_fixed(side) else free_side for side in shape)
    return torch.rand(batch, channels, *sides, generator=torch.Generator().manual_seed(0))


class _AnyLayout(TorchFunctionMode):
    """ONNX has no memory layouts, and the exporter refuses a network that asks for one."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0] if function is torch.Tensor.contiguous else function(*args, **kwargs or {})


def _export(network: torch.nn.Module, example: torch.Tensor, free: dict[int, str]) -> bytes:
    """By tracing: torch's newer exporter takes ten times as long, and writes this machine's paths into the file."""
    import onnx
    from onnx import helper, numpy_helper

    stream = io.BytesIO()
    with suppress(AttributeError):  # If it fails, it would print the whole graph.
        torch._C._jit_set_onnx_log_enabled(False)
    with warnings.catch_warnings(action="ignore"), _AnyLayout():
        torch.onnx.export(
            network,
            (example,),
            stream,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["logits"],
            dynamic_axes={"image": free, "logits": free},
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    model = onnx.load_from_string(stream.getvalue())
    for stored in model.graph.initializer:  # Weights that were saved in half precision stay that small.
        name, values = stored.name, numpy_helper.to_array(stored)
        if values.dtype == np.float32 and np.array_equal(half := values.clip(-6e4, 6e4).astype(np.float16), values):
            stored.CopyFrom(numpy_helper.from_array(half, f"{name}.half"))
            model.graph.node.insert(0, helper.make_node("Cast", [stored.name], [name], to=onnx.TensorProto.FLOAT))
    return model.SerializeToString()
