"""The numbers in a request."""

import math
from collections.abc import Mapping
from typing import Any

from lungseg_monai.core.errors import InputError


def number[Number: (int, float)](request: Mapping[str, Any], name: str, default: Number, *, least: float) -> Number:
    """A number of the default's type. Anything else is refused: as a config's setting, text could be code."""
    value = request.get(name, default)
    if type(value) not in (int, type(default)) or not least <= value < math.inf:
        kind = "a whole number" if isinstance(default, int) else "a number"
        raise InputError(f"{name}: cannot be {value!r}; give {kind} of at least {least}.")
    return value
