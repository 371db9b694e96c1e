"""Which bundles a pipeline is made of. Free of torch, so that a wrong choice is refused at once."""

from contextlib import suppress
from pathlib import Path

from lungseg_monai.bundle.formats import read_config
from lungseg_monai.bundle.locate import find_bundle, read_metadata
from lungseg_monai.core.errors import InputError

ANATOMY = ("chest", "lungs", "lobes")
"""The shipped bundles that give the maps of anatomy, in the order in which they are tried."""

GUIDES = ("lobes", "infection")
"""The shipped bundles that may guide few-shot in filling in a scan. Each gives the map of its own name."""

_CURES = {
    "infection": "is no infection model; give one such as infection or dbfnet.",
    "mask": "is no few-shot model; give one such as fss_ncov.",
    "lungs": "is no lungs model; train one with `lungseg train --from chest`.",
}


def find_stage(bundle: str | Path, gives: str, *, trust: bool) -> Path:
    """As ``find_bundle``, for a bundle that must give the map of that name."""
    root = find_bundle(bundle, trust=trust)
    if gives not in read_metadata(root)["gives"]:
        raise InputError(f"{bundle}: {_CURES[gives]}")
    return root


def anatomy_stages(lungs_bundle: str | Path | None = None, *, trust: bool) -> list[Path]:
    """The shipped stages of anatomy, after a lungs model of the user's own if there is one."""
    own = [find_stage(lungs_bundle, "lungs", trust=trust)] if lungs_bundle else []
    return list(dict.fromkeys([*own, *map(find_bundle, ANATOMY)]))


def find_stages(bundle: str | Path, gives: str, lungs_bundle: str | Path | None = None, *, trust: bool) -> list[Path]:
    """The folders of all the stages of a run that ends with ``bundle``, which must give the map ``gives``."""
    root = find_stage(bundle, gives, trust=trust)
    if lungs_bundle:
        return [*anatomy_stages(lungs_bundle, trust=trust), root]
    return [*anatomy_stages(_named_lungs_bundle(root), trust=True), root]


def _named_lungs_bundle(root: Path) -> Path | None:
    """The lungs model that a bundle's config names. Only a trusted bundle can name one that is not shipped."""
    with suppress(ValueError, KeyError, TypeError):  # Loading the bundle reports any fault.
        named = read_config(root, "inference")["lungs_bundle"]
        return find_bundle(named, trust=True) if named else None
    return None
