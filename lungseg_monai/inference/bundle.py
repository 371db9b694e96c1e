"""The one inference path: a bundle's own preprocessing, inferer and postprocessing."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from monai.bundle import ConfigParser
from monai.transforms import Compose

from lungseg_monai.errors import InputError
from lungseg_monai.inference.locate import find_bundle, model_info
from lungseg_monai.inference.result import ModelInfo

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
    case["pred"] = inferer(case["image"][None].to(device), network.to(device).eval())[0]
    return apply(postprocessing, case)


def literal(value: Any) -> dict[str, Any]:
    """A config item that is ``value`` as it stands. MONAI would evaluate ``$`` and ``@`` in it, and rewrite ``#``."""
    return {"_target_": lambda: value}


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


class Bundle:
    """A bundle's inference config, loaded. ``overrides`` replace its settings."""

    def __init__(self, root: Path, device: torch.device | str | None = None, **overrides: Any) -> None:
        self.root, self.info = root, model_info(root)
        if (root / "scripts").is_dir():  # its own code, which only a trusted bundle may have
            sys.path.append(str(root))
        self.parser = ConfigParser()
        with own_errors(root / "configs" / "inference.json"):
            self.parser.read_config(root / "configs" / "inference.json")
            self.parser.update(
                {"bundle_root": literal(str(root)), **({"device": str(device)} if device else {}), **overrides}
            )
            self.parts = {
                name: self.parser.get_parsed_content(name)
                for name in ("preprocessing", "inferer", "network", "postprocessing", "device")
            }
        self.labels = {int(value): name for value, name in self.parser.get("labels", {}).items()}

    def run(self, case: Mapping[str, Any]) -> Case:
        """``case["image"]`` is a Scan or a path."""
        return infer(case, **self.parts)


def open_bundle(name_or_path: str | Path, device: torch.device | str | None = None) -> Bundle:
    """A bundle that the caller has accepted, loaded once for as long as its weights stay the same."""
    root = find_bundle(name_or_path, trust=True)
    return _open(root, str(device or ""), model_info(root))


@lru_cache(maxsize=4)
def _open(root: Path, device: str, info: ModelInfo) -> Bundle:
    return Bundle(root, device)
