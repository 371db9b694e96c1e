"""A network whose trunk runs in ONNX Runtime."""

import logging
import os
import threading
from collections.abc import Callable
from copy import copy
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import nn

from lungseg_monai.core.memory import release_memory
from lungseg_monai.inference.int8.calibration import Calibration
from lungseg_monai.inference.int8.layers import Layer, Unsupported, trace
from lungseg_monai.inference.int8.operators import onnx_model
from lungseg_monai.inference.int8.rounding import codings, kernel

logger = logging.getLogger(__name__)


@cache
def onnx_runtime() -> ModuleType | None:
    """The package, with its telemetry off. Import it in no other way: it sends events to its maker once it loads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        import onnxruntime
    except ImportError as error:
        logger.warning("ONNX Runtime cannot be loaded (%s), so the models run more slowly, in PyTorch.", error)
        return None
    onnxruntime.disable_telemetry_events()  # For builds that ignore the variable, and programs that loaded it first.
    return onnxruntime


def _owner(network: nn.Module) -> tuple[str, Any]:
    """The one module that has a ``trunk``, and its name."""
    owners = [(name, module) for name, module in network.named_modules() if hasattr(type(module), "trunk")]
    if len(owners) != 1:
        raise Unsupported
    return owners[0]


def own_trunk(network: nn.Module) -> Callable[[torch.Tensor], torch.Tensor]:
    return _owner(network)[1].trunk


def trunk_layers(network: nn.Module) -> list[Layer]:
    owner = _owner(network)[1]
    return trace(owner.trunk, max(weights.ndim for weights in owner.parameters()))


def with_trunk(network: nn.Module, trunk: Callable[[torch.Tensor], torch.Tensor]) -> nn.Module:
    """A network that shares all else with this one, which stays as it is."""
    view = inner = copy(network)
    for name in filter(None, _owner(network)[0].split(".")):
        inner._modules = {**inner._modules, name: copy(inner._modules[name])}
        inner = inner.get_submodule(name)
    vars(inner)["trunk"] = trunk
    return view


class Int8Trunk:
    """Takes and gives float32 tensors on the CPU, as the network's own trunk does. Threads may share it."""

    def __init__(self, network: nn.Module, calibration: Calibration) -> None:
        layers, runtime = trunk_layers(network), onnx_runtime()
        if runtime is None or len(layers) != len(calibration.ranges):
            raise Unsupported
        ranges = dict(zip(layers, calibration.ranges, strict=True))
        self.runtime, self.codings = runtime, codings(ranges)
        self.kernels = {
            layer: kernel(layer, self.codings[layer.inputs[0]], self.codings[layer], ranges[layer.inputs[0]][2])
            for layer in layers
            if layer.kind == "conv"
        }
        factors = torch.from_numpy(self.codings[layers[0]].factors)
        self.gain, self.shift = layers[0].gain / factors, layers[0].shift / factors
        self._lock = threading.Lock()
        self._kept: dict[tuple[int, ...], Any] = {}

    def __deepcopy__(self, _: Any) -> Int8Trunk:
        return self

    def __call__(self, images: torch.Tensor) -> torch.Tensor:
        outputs = []
        for image in (images.movedim(1, -1) * self.gain).add_(self.shift).contiguous():
            is_flat = image.ndim == 3
            slices = (image[None] if is_flat else image).numpy()
            session = self._slab_session(slices.shape) if is_flat else self._session(slices.shape, is_flat=False)
            output = torch.from_numpy(session.run(None, {"input": slices})[0])
            if not is_flat:
                release_memory()
            outputs.append(output if is_flat else output[None])
        return (torch.cat(outputs) if outputs[1:] else outputs[0]).movedim(-1, 1)

    def _slab_session(self, shape: tuple[int, ...]) -> Any:
        with self._lock:
            if shape not in self._kept:
                self._kept = {shape: self._session(shape, is_flat=True)}
            return self._kept[shape]

    def _session(self, shape: tuple[int, ...], *, is_flat: bool) -> Any:
        """Slabs run side by side, on a thread each. A volume gets all the threads, and its memory is not kept."""
        options = self.runtime.SessionOptions()
        options.graph_optimization_level = self.runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1 if is_flat else torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = options.enable_cpu_mem_arena = is_flat
        options.log_severity_level = 3
        model = onnx_model(self.codings, self.kernels, shape)
        return self.runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
