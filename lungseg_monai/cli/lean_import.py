"""Import torch and MONAI without the parts that inference never calls.

MONAI imports all of itself and every optional package that it finds, and remembers those that it did not find for the
life of the process. torch registers what only its compiler needs. Neither has a switch for that, and it takes longer
than a scan takes to read. So this is for a process that will only run inference with bundles that have passed the
guard, and never for a caller's own Python session.
"""

import ctypes
import gc
import os
import pkgutil
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.abc import MetaPathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_UNUSED = {
    *("ignite", "tensorboard", "tensorboardX", "optuna", "nni", "mlflow", "clearml", "sklearn", "pandas"),
    *("huggingface_hub", "requests", "gdown", "onnx", "onnxruntime", "transformers", "jsonschema"),
    *("cv2", "itk", "matplotlib", "skimage", "tifffile", "psutil", "scipy.signal", "scipy.optimize", "pytest"),
}
_MONAI = ("bundle", "inferers", "losses", "networks.nets", "transforms")
"""A config can name a class by its short name only once its module is imported."""


class _Hide(MetaPathFinder):
    """Hides packages from one thread. The thread that is reading a scan meanwhile may need them."""

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._thread = names, threading.get_ident()

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> None:
        if fullname in self._names and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(
                f"the command omits {fullname} to start faster; the Python call keeps it", name=fullname
            )


class _Postponed(ModuleType):
    """Stands in for a module until a name in it is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


@contextmanager
def importing(*, without: Collection[str] = ()) -> Iterator[None]:
    """Imports make a million lasting objects and little garbage, so the collector need never look at them."""
    hide = _Hide(without)
    gc.disable()
    sys.meta_path = [hide, *sys.meta_path]  # Replaced, not changed, as another thread may be part-way through it.
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hide]
        gc.freeze()
        gc.enable()


def _set_torch_defaults() -> None:
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # Idle threads would spin, on cores that others need.
    if os.path.isdir("/sys/kernel/mm/transparent_hugepage"):  # Large pages spare a scan 100,000 page faults.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def import_monai() -> None:
    _set_torch_defaults()
    sys.modules.setdefault("torch._meta_registrations", _Postponed("torch._meta_registrations"))
    with importing():
        import_module("torch")
    walk, pkgutil.walk_packages = pkgutil.walk_packages, lambda *_, **__: iter(())  # MONAI finds its modules with it.
    try:
        with importing(without=_UNUSED):
            for name in _MONAI:
                import_module(f"monai.{name}")
    finally:
        pkgutil.walk_packages = walk


def start_loading_torch() -> None:
    """Load torch's largest library in another thread. Python would hold the GIL for that time; the C call does not."""
    _set_torch_defaults()
    if sys.platform == "linux" and (spec := find_spec("torch")) and spec.origin:
        threading.Thread(target=_load_libraries, args=[Path(spec.origin).with_name("lib")]).start()


def _load_libraries(folder: Path) -> None:
    """In torch's own order and modes. Whatever fails here is left to torch."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype = ctypes.c_void_p
    if dlopen(bytes(folder / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL):
        dlopen(bytes(folder / "libtorch_cpu.so"), os.RTLD_NOW)
