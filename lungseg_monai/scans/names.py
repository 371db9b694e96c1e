"""Case names: safe as folder names on any system, and different from each other."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lungseg_monai.scans.source import Source, digest

_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|cohort\.csv", re.IGNORECASE)


def safe_name(name: str) -> str:
    """Dots, spaces and accents stay. What a file system would refuse, hide or treat specially does not."""
    name = unicodedata.normalize("NFC", name)
    name = "".join(c if c.isprintable() and c not in '<>:"/\\|?*' else "_" for c in name)
    name = name.encode()[:120].decode(errors="ignore").strip(". ") or "case"
    return f"_{name}" if _RESERVED.fullmatch(name) else name


def name_uniquely(sources: Sequence[Source]) -> list[Source]:
    """Cases that share a name all take their folder's name before it or, failing that, a digest after it.

    No name depends on the order of the cases.
    """
    names = [safe_name(source.name) for source in sources]
    for depth in (1, 2):
        longer = [_with_folders(source, depth) for source in sources]
        before, after = _count(names), _count(longer)
        names = [
            new if before[old.casefold()] > 1 and after[new.casefold()] == 1 and not before[new.casefold()] else old
            for old, new in zip(names, longer, strict=True)
        ]
    counts = _count(names)
    return [
        replace(source, name=name if counts[name.casefold()] == 1 else f"{name}_{digest(source.origin)[:8]}")
        for source, name in zip(sources, names, strict=True)
    ]


def _count(names: Sequence[str]) -> Counter[str]:
    return Counter(name.casefold() for name in names)


def _with_folders(source: Source, depth: int) -> str:
    return safe_name("_".join([*Path(str(source)).parent.parts[1:][-depth:], source.name]))
