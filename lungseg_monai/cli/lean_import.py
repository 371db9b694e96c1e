"""Import MONAI without the optional packages that inference never calls.

MONAI imports every optional package that it finds, and remembers those that it did not find for the life of the
process. It has no switch for that, and those packages take longer to import than a scan takes to read. So this is
for a process that will only run inference, and never for a caller's own Python session.
"""

import gc
import sys
import threading
from importlib import import_module
from importlib.abc import MetaPathFinder

_UNUSED = {
    *("ignite", "tensorboard", "tensorboardX", "optuna", "nni", "mlflow", "clearml", "sklearn", "pandas"),
    *("huggingface_hub", "requests", "gdown", "onnx", "onnxruntime", "transformers", "jsonschema"),
    *("cv2", "itk", "matplotlib", "scipy.signal"),
}


class _Hide(MetaPathFinder):
    """Hides packages from one thread. The thread that is reading a scan meanwhile may need them."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname in _UNUSED and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(
                f"the command omits {fullname} to start faster; the Python call keeps it", name=fullname
            )


def import_monai() -> None:
    # The list is replaced, not changed, as another thread may be part-way through it.
    hide = _Hide()
    gc.disable()  # Imports make a million lasting objects and little garbage.
    try:
        import_module("torch")
        sys.meta_path = [hide, *sys.meta_path]
        import_module("monai")
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hide]
        gc.freeze()
        gc.enable()
