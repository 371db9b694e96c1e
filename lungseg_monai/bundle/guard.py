"""Refuses a bundle that holds code, or whose configs could run code or reach files that the user did not name."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lungseg_monai.bundle import allowed
from lungseg_monai.bundle.expressions import REFERENCE, is_harmless
from lungseg_monai.bundle.formats import is_old, upgrade_config
from lungseg_monai.bundle.located_json import Fault, Text, parse, quoted, with_lines
from lungseg_monai.core.errors import InputError

LARGEST_CONFIG = 256 * 1024
_CODE = {".py", ".pyc", ".pyw", ".pyd", ".so", ".dist-info", ".egg-info"}  # The last two can declare plug-ins.
_KEY = re.compile(r"[A-Za-z0-9]\w*|_(target|desc|disabled|requires)_", re.ASCII)
_PLAIN = re.compile(r"[\w -]*|cuda:\d+|[\d.]*\d(e[+-]?\d+)?")  # nothing that could lead to another folder
_ACTIVE = ("$", "@", "%")


def check_bundle(root: Path, shown: str) -> None:
    """Checks every file that MONAI could load from the folder ``root``, which messages call ``shown``."""
    root = root.resolve()
    trusting = "or, if you trust the bundle's maker to run code on this machine, pass --trust."
    for path, check in _checks(root):
        try:
            check(path)
        except Fault as fault:
            raise InputError(f"{shown}: {path.relative_to(root).as_posix()}, {fault}; correct it {trusting}") from None
    for path, cause in _importable(root):
        raise InputError(f"{shown}: {path.relative_to(root).as_posix()} {cause}; remove it {trusting}")


def _checks(root: Path) -> Iterator[tuple[Path, Callable[[Path], None]]]:
    # These two come first, as the other configs of format 1 are upgraded with their help.
    first = {"metadata.json": 0, "inference.json": 1}
    for path in sorted(root.glob("configs/*"), key=lambda path: (first.get(path.name, 2), path)):
        name = path.name.lower()
        if name == "metadata.json":
            yield path, lambda path: _check_inert(parse(_read(path)))
        elif name == "logging.conf":
            yield path, _check_logging
        elif name.endswith((".json", ".yaml", ".yml")) and not name.startswith("._"):  # macOS adds those
            yield path, _check_config


def _importable(root: Path) -> Iterator[tuple[Path, str]]:
    """What Python might import, at any depth, once MONAI's workflow has put the bundle on ``sys.path``, and why."""
    folders = [root]
    for folder in folders:
        try:
            paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        except OSError:
            yield folder, "cannot be listed, so it could hide code"
            continue
        for path in paths:
            if path.suffix.lower() in _CODE:
                yield path, "is program code"
            elif os.path.isdir(path) and path.resolve() != path:
                yield path, "is a link to a folder, which could hold code"
            elif os.path.isdir(path):
                folders.append(path)


def _read(path: Path) -> str:
    if not path.is_file() or path.stat().st_size > LARGEST_CONFIG:
        raise Fault(1, f"is not a file of at most {LARGEST_CONFIG // 1024} kB")
    try:
        return path.read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise Fault(error.object.count(b"\n", 0, error.start) + 1, "is not UTF-8 text") from None


def _check_logging(path: Path) -> None:
    for number, line in enumerate(_read(path).split("\n"), 1):
        if not allowed.LOGGING_LINE.fullmatch(line.rstrip()):
            raise Fault(number, f"{quoted(line)} does more than log to the console")


def _check_inert(value: Any) -> None:
    """Metadata and the names of classes are free text, but MONAI parses them as it does any config."""
    if isinstance(value, Text) and (value.startswith(_ACTIVE) or value == "_target_"):
        raise Fault(value.line, f"{quoted(value)} would be evaluated, where only text belongs")
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_inert(item)


def _check_config(path: Path) -> None:
    if path.suffix.lower() != ".json":
        raise Fault(1, "is YAML, and only JSON configs are checked")
    config: dict[Any, Any] = parse(_read(path))
    if is_old(root := path.parents[1]):
        config = with_lines(upgrade_config(config, root))
    for key, value in config.items():
        if key in allowed.FIXED_SETTINGS:
            _check_fixed(key, value, allowed.FIXED_SETTINGS[key], key.line)
        elif key == "labels" and isinstance(value, dict) and all(map(str.isdecimal, value)):
            _check_labels(value)
        elif key in ("+initialize", "+finalize") and isinstance(value, list):
            _check_value(value)
        elif key.startswith("_") and key != "_desc_":
            raise Fault(key.line, f"{quoted(key)} is not the name of a setting")
        else:
            _check_item(key, value)


def _check_labels(labels: dict[Text, Any]) -> None:
    for key, name in labels.items():
        if not isinstance(name, str):
            raise Fault(key.line, f"the name of class {key} is not text")
        _check_inert(name)


def _check_item(key: Text, value: Any) -> None:
    # MONAI reads #, :: and + in a key as an order to change another item.
    if not _KEY.fullmatch(key):
        raise Fault(key.line, f"the key {quoted(key)} is not a plain name")
    if key == "image":
        raise Fault(key.line, "names a scan of its own")
    if key == "_desc_" and isinstance(value, str):
        _check_inert(value)
    else:
        _check_value(value)


def _check_value(value: Any) -> None:
    if isinstance(value, Text):
        _check_text(value)
    elif isinstance(value, list):
        for item in value:
            _check_value(item)
    elif isinstance(value, dict):
        fixed = _check_fixed_keys(value)
        for key, item in value.items():
            if key != "_target_" and key not in fixed:
                _check_item(key, item)


def _check_fixed_keys(mapping: dict[Any, Any]) -> allowed.Fixed:
    """Checks the class that a mapping names, if any, and the keys whose values are fixed, which are returned."""
    lines = {key: key.line for key in mapping}
    if "_target_" in lines:
        target = mapping["_target_"]
        if not isinstance(target, str) or target not in allowed.TARGETS:
            raise Fault(lines["_target_"], f"{quoted(target)} is not among the classes known to be safe")
        if target == allowed.BUILD_NETWORK["_target_"]:  # Any other argument would go, unchecked, to another class.
            _check_fixed("network_def", mapping, [allowed.BUILD_NETWORK], lines["_target_"])
        fixed = allowed.FIXED_ARGUMENTS.get(target.rpartition(".")[2], {})
    else:  # training can export a plain mapping as the settings of a new bundle, which it then runs
        fixed = {name: choices for name, choices in allowed.FIXED_SETTINGS.items() if name in mapping}
    for name, choices in fixed.items():
        _check_fixed(name, mapping.get(name), choices, lines.get(name) or lines["_target_"])
    return fixed


def _check_fixed(name: str, value: Any, choices: list[Any], line: int) -> None:
    for choice in choices:
        if value == choice or (isinstance(choice, re.Pattern) and isinstance(value, str) and choice.fullmatch(value)):
            return
    raise Fault(line, f"{name} is {quoted(value)}, but a shared bundle must have {quoted(choices[0])}")


def _check_text(text: Text) -> None:
    if re.search(r"@labels[#:]|%labels|_desc_|_meta_", text):
        raise Fault(text.line, f"{quoted(text)} turns free text into an argument")
    if text.startswith("$"):
        if not is_harmless(text[1:]):
            raise Fault(text.line, f"{quoted(text)} is Python beyond simple arithmetic")
    elif text.startswith("%"):
        if not REFERENCE.fullmatch("@" + text[1:]):
            raise Fault(text.line, f"{quoted(text)} copies from outside the bundle's configs")
    elif not (REFERENCE.fullmatch(text) or _PLAIN.fullmatch(text)):
        raise Fault(text.line, f"{quoted(text)} could be a path")
