"""What a config cannot say of itself under ``python -m monai.bundle run``."""

import difflib
import inspect
import json
import re
import sys
from pathlib import Path
from types import TracebackType
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle.utils import DEFAULT_MLFLOW_SETTINGS

from lungseg_monai.core.errors import InputError

_REFERENCE = re.compile(r"@(\w+(?:(?:#|::)\w+)*)")
_OWN_CONFIGS = ("train", "inference", "evaluate")
# Keys that MONAI or MONAI Label read or add, rather than another part of the config.
_MONAI_KEYS = {
    *("_meta_", "imports", "initialize", "run", "finalize", "training", "inference", "evaluation", "bundle_root"),
    *("execute_config", "tracking", *DEFAULT_MLFLOW_SETTINGS["configs"]),  # type: ignore[misc]
}


def running_workflow() -> ConfigWorkflow:
    """The workflow that is evaluating the calling config. MONAI hands a config no reference to it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(frame.f_locals.get("self"), ConfigWorkflow):
            return frame.f_locals["self"]
        frame = frame.f_back
    raise InputError(
        "This config is not being run by MONAI's ConfigWorkflow; set `bundle_root` to the bundle's folder."
    )


def bundle_root() -> str:
    """The folder of the running config's bundle, so that a copied bundle uses its own weights from any directory."""
    return str(Path(running_workflow().config_root_path).resolve().parent)


def raw_settings(names: list[str]) -> dict[str, Any]:
    """The running config's values of these top-level keys, after overlays and overrides, but not evaluated.

    They are to stand in another config, so whatever they take from other keys is written out in them.
    """
    parser = running_workflow().parser
    return {name: _standing_alone(parser, name, names) for name in names}


def _standing_alone(parser: ConfigParser, at: str, kept: list[str]) -> Any:
    """The raw value with the id ``at``, referring to no keys but those in ``kept``."""
    value = parser[at]
    if isinstance(value, dict):
        return {key: _standing_alone(parser, f"{at}::{key}", kept) for key in value}
    if isinstance(value, list):
        return [_standing_alone(parser, f"{at}::{index}", kept) for index in range(len(value))]
    if not isinstance(value, str) or not value.startswith(("@", "$")):
        return value
    references = _REFERENCE.findall(value)
    foreign = [name for name in references if re.split("#|::", name)[0] not in kept]
    if not foreign:
        return value
    if value.startswith("@"):
        return _standing_alone(parser, foreign[0], kept)

    def plain(name: str) -> Any:
        try:
            return json.loads(json.dumps(parser.get_parsed_content(name)))
        except TypeError:
            raise InputError(
                f"{at}: needs {value}, which cannot be saved with the model; build it from numbers, text and lists."
            ) from None

    if foreign == references:
        return plain(at)
    return _REFERENCE.sub(lambda found: f"({plain(found[1])!r})" if found[1] in foreign else found[0], value)


def check_settings() -> None:
    """Refuses a setting that nothing reads, which MONAI accepts silently, and keeps bad input to one line."""
    if sys.excepthook is sys.__excepthook__:
        sys.excepthook = _report
    workflow = running_workflow()
    config = workflow.parser.get()
    given, text = _ids(config), json.dumps(config, default=str).replace("::", "#")
    read = {*re.findall(r"[@%](\w+)", text), *re.findall(r"[@%](\w+#\w+)", text)}
    for file in filter(lambda path: path.stem in _OWN_CONFIGS, Path(workflow.config_root_path).glob("*.json")):
        own = _ids(json.loads(file.read_text(encoding="utf-8")))
        if own <= given:  # one of the bundle's configs that is running: an override may leave keys unread
            read |= own
    for name in given - read - _MONAI_KEYS - {workflow.run_id}:
        close = difflib.get_close_matches(name, read & given, n=1)
        raise InputError(
            f"{name}: is no setting of this config; " + (f"did you mean {close[0]}?" if close else "remove it.")
        )


def _ids(config: dict[str, Any]) -> set[str]:
    """The top-level keys, and those of the plain sections. Any other key is an argument, which its class checks."""
    sections = (name for name in ("train", "validate") if isinstance(config.get(name), dict))
    return {*config, *(f"{name}#{key}" for name in sections for key in config[name])}


def _report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, InputError):  # MONAI wraps errors in its own
        cause = cause.__cause__
    if cause is None:
        sys.__excepthook__(kind, error, traceback)
    else:
        print(f"lungseg: {cause}", file=sys.stderr)
