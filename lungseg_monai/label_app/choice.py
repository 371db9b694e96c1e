"""Which bundles a server offers, and under which names."""

from collections.abc import Sequence
from pathlib import Path

from lungseg_monai.bundle.locate import find_bundle, model_info, shipped_names
from lungseg_monai.bundle.manifest import WEIGHTS
from lungseg_monai.core.errors import InputError

TRAINED = "lungseg-models"
_FIRST = ["infection", "lungs"]


def choose_models(bundles: Sequence[str], studies: Path, *, trust: bool) -> dict[str, dict[str, str]]:
    """The ``source`` and ``trained`` folders of the given bundles, and then of each shipped one that has weights."""
    shipped, models = shipped_names(), {}
    for given in dict.fromkeys([*bundles, *_FIRST, *(name for name in shipped if name != "pose")]):
        source = find_bundle(given, trust=trust)
        if given not in bundles and not (source / WEIGHTS).is_file():
            continue
        name = folder = given
        weights = model_info(source).sha256
        if given not in shipped:
            path = Path(given).resolve()
            name = path.stem if path.is_file() else path.name
            if path.is_relative_to(studies / TRAINED):
                raise InputError(f"{given}: training in this studies folder would replace it; give a copy of it.")
            if name in shipped or name in models:
                raise InputError(f"{given}: there is another model named {name}; rename the folder or zip.")
            folder = f"{name}-{weights[:8]}"  # Another bundle of the same name must not inherit its training.
        models[name] = {"source": str(source), "trained": str(studies / TRAINED / folder)}
    return models
