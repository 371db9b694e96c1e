"""JSON whose strings know their line."""

import json
import re
from collections.abc import Iterator
from typing import Any

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_DEEPEST = 32


class Text(str):
    """A key or a string value."""

    line: int


class Fault(Exception):
    """What is wrong with a file, and where."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


def parse(text: str) -> dict[Text, Any]:
    """A JSON object. What two readers could understand differently is a ``Fault``."""
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise Fault(error.lineno, f"is not JSON ({error.msg})") from None
    except RecursionError, ValueError:
        raise Fault(1, "is nested too deeply, or holds too long a number") from None
    if not isinstance(pairs, tuple):
        raise Fault(1, "is not a JSON object")
    return _locate(pairs, _string_lines(text), depth=0)


def _string_lines(text: str) -> Iterator[int]:
    """The line of each string, in the order in which a walk through the parsed value meets them."""
    for number, line in enumerate(text.split("\n"), 1):
        # MONAI reads in the system's code page, and in East Asian ones such a pair can be a single character.
        if re.search(r"[^\x00-\x7f]\\", line):
            raise Fault(number, "has a backslash straight after a character that is not ASCII")
        yield from (number for _ in _STRING.finditer(line))


def _locate(value: Any, lines: Iterator[int], depth: int) -> Any:
    if depth > _DEEPEST:
        raise Fault(next(lines, 1), "is nested too deeply")
    if isinstance(value, str):
        text = Text(value)
        text.line = next(lines)
        return text
    if isinstance(value, list):
        return [_locate(item, lines, depth + 1) for item in value]
    if isinstance(value, tuple):
        mapping = {}
        for name, item in value:
            key = _locate(name, lines, depth)
            if key in mapping:
                raise Fault(key.line, f"has the key {quoted(key)} twice")
            mapping[key] = _locate(item, lines, depth + 1)
        return mapping
    return value


def with_lines(value: Any, line: int = 1) -> Any:
    """A parsed value that was then changed. Its new strings take the line of their value, or else of their key."""
    if isinstance(value, dict):
        keys = {key: with_lines(key, getattr(item, "line", line)) for key, item in value.items()}
        return {keys[key]: with_lines(item, keys[key].line) for key, item in value.items()}
    if isinstance(value, list):
        return [with_lines(item, line) for item in value]
    if isinstance(value, str) and not isinstance(value, Text):
        value = Text(value)
        value.line = line
    return value


def quoted(value: Any) -> str:
    """A value as a message shows it: short, on one line, and in ASCII."""
    text = json.dumps(value)
    return text if len(text) <= 90 else text[:87] + "..."
