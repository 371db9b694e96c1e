"""Placeholders for packages that MONAI Label imports, but calls only for PACS, logins, pathology and deep editing."""

import sys
from types import ModuleType
from typing import Any, NoReturn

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
    for name in _UNUSED:
        sys.modules.setdefault(name, _StandIn(name))
