"""What the server and each of its background tasks do before they import MONAI Label.

MONAI Label imports some packages that it calls only for PACS, logins, pathology and deep editing. Placeholders stand in
for them, since `pydicom-seg` needs a pydicom that we cannot use and torchvision needs one exact torch. An environment
of its own would avoid that, but it would need a second torch, and its masks could differ from the command line's.
"""

import logging
import sys
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

_OURS = ("lungseg_monai", "task_")  # The second relays what a background task prints.


def prepare_process() -> None:
    add_stand_ins()
    _add_distutils()
    # Below warnings, MONAI Label logs every scan's name and every request.
    console = logging.StreamHandler()
    console.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith(_OURS))
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[console])


_UNUSED = (
    *("dicomweb_client", "dicomweb_client.session_utils", "dicomweb_client.ext.gcp.session_utils"),
    *("pydicom_seg", "SimpleITK", "girder_client", "jwt", "passlib.context"),
    *("shapely.geometry", "torchvision.utils", "expiring_dict"),
)


class _Unavailable(Exception):
    """Can be subclassed, caught and constructed, as MONAI Label does on import. Any other use is an error."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"{type(self).__name__}.{name}: `lungseg label` leaves this part of MONAI Label out")


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        return type(f"{self.__name__}.{name}", (_Unavailable,), {})


def add_stand_ins() -> None:
    # A bundle's own transforms may need the real scikit-image, so one that is installed is kept.
    contours = () if "skimage" in sys.modules or find_spec("skimage") else ("skimage", "skimage.measure")
    for name in (*_UNUSED, *contours):
        sys.modules.setdefault(name, _StandIn(name))


def _strtobool(text: str) -> bool:
    if text.lower() in ("y", "yes", "t", "true", "on", "1"):
        return True
    if text.lower() in ("n", "no", "f", "false", "off", "0"):
        return False
    raise ValueError(f"invalid truth value {text!r}")


def _add_distutils() -> None:
    """MONAI Label reads its switches with one function of a module that Python no longer has."""
    package, util = ModuleType("distutils"), ModuleType("distutils.util")
    vars(util)["strtobool"], vars(package)["util"] = _strtobool, util
    for module in (package, util):
        sys.modules.setdefault(module.__name__, module)
