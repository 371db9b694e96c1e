"""The one inference path: a bundle's own preprocessing, inferer and postprocessing."""

import importlib
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ComponentLocator, ConfigParser
from monai.bundle.utils import merge_kv
from monai.transforms import Compose

from lungseg_monai.bundle.formats import read_config, read_metadata
from lungseg_monai.bundle.locate import OWN_CODE, bundle_digest, find_bundle, model_info
from lungseg_monai.bundle.weights import without_random_weights
from lungseg_monai.core.errors import InputError

Case = dict[str, Any]


def apply(transforms: Compose, case: Mapping[str, Any]) -> Case:
    """Like calling ``transforms``, but errors stay as they are: Compose wraps them, and logs the scan's details."""
    for transform in transforms.transforms:
        case = transform(case)
    return dict(case)


@torch.no_grad()
def infer(
    case: Mapping[str, Any],
    *,
    preprocessing: Compose,
    inferer: Callable,
    network: torch.nn.Module,
    postprocessing: Compose,
    device: torch.device | str,
) -> Case:
    """The case, with ``scan``, the upright ``mask``, and all else that the transforms add."""
    case = apply(preprocessing, case)
    # The logits get no name here, so that their memory is free once the first step has replaced them.
    return apply(
        postprocessing, {**case, "pred": inferer(case["image"][None].to(device), network.to(device).eval())[0]}
    )


def literal(value: Any) -> dict[str, Any]:
    """A config item that is ``value`` as it stands. MONAI would evaluate ``$`` and ``@`` in it, and rewrite ``#``."""
    return {"_target_": lambda: value}


class _Locator(ComponentLocator):
    """MONAI's own goes through ``sys.modules`` itself, and fails if another thread imports something meanwhile."""

    def _find_module_names(self) -> list[str]:
        return [name for name in list(sys.modules) if name.startswith(self.MOD_START)]


_LOCATOR = _Locator()  # One for all configs, as it lists every class of MONAI when it is first asked for one.


def merged(configs: Iterable[Mapping[str, Any]]) -> ConfigParser:
    """A config and its overlays, merged as MONAI merges files."""
    parser = ConfigParser()
    parser.locator = _LOCATOR
    for config in configs:
        for key, value in config.items():
            merge_kv(parser, key, deepcopy(value))
    return parser


@contextmanager
def own_errors(config: Path) -> Iterator[None]:
    """MONAI wraps whatever goes wrong in a config in several errors of its own."""
    try:
        yield
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None and not isinstance(cause, InputError):
            cause = cause.__cause__
        if isinstance(cause, InputError):
            raise cause from None
        reason = str(cause).partition("\n")[0]
        raise InputError(f"{config}: failed ({reason}); correct it or its settings.") from error


@contextmanager
def own_code(root: Path) -> Iterator[None]:
    """Lets a config import its bundle's ``scripts`` as they are now. Only a trusted bundle can have any."""
    if not any(root.glob(OWN_CODE)):
        yield
        return
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == "scripts"]:
        del sys.modules[name]  # Another bundle's, or this one's before it was changed.
    importlib.invalidate_caches()
    sys.path.insert(0, str(root))
    # Python takes cached bytecode for current if its source has the same size and the same second.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before
        sys.path.remove(str(root))


class Bundle:
    """A bundle's inference config, loaded. ``overrides`` replace its settings."""

    def __init__(self, root: Path, device: torch.device | str | None = None, **overrides: Any) -> None:
        self.root, self.info = root, model_info(root)
        with own_code(root), own_errors(root / "configs" / "inference.json"):
            self.parser = merged([read_config(root, "inference")])
            self.parser.read_meta(read_metadata(root))
            self.parser.update(
                {"bundle_root": literal(str(root)), **({"device": str(device)} if device else {}), **overrides}
            )
            if _is_loaded(self.parser.get("network")):
                with without_random_weights():
                    self.parser.get_parsed_content("network")
            self.parts = {
                name: self.parser.get_parsed_content(name)
                for name in ("preprocessing", "inferer", "network", "postprocessing", "device")
            }
        self.labels = {int(value): name for value, name in self.parser.get("labels", {}).items()}

    def run(self, case: Mapping[str, Any]) -> Case:
        """``case["image"]`` is a Scan or a path."""
        return infer(case, **self.parts)


def _is_loaded(network: Any) -> bool:
    """Whether a config's network gets every weight from a file."""
    return isinstance(network, dict) and network.get("_target_") == "lungseg_monai.bundle.load_weights"


def open_bundle(name_or_path: str | Path, device: torch.device | str | None = None, **overrides: Hashable) -> Bundle:
    """A bundle that the caller has accepted, loaded once for as long as its weights, configs and code stay the same."""
    root = find_bundle(name_or_path, trust=True)
    return _open(root, str(device or ""), bundle_digest(root), **overrides)


@lru_cache(maxsize=8)
def _open(root: Path, device: str, digest: str, **overrides: Hashable) -> Bundle:
    return Bundle(root, device, **overrides)
