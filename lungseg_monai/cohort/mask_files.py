"""Which of the user's mask files belongs to which case."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.files import split_extension
from lungseg_monai.scans.source import Source

Matched = dict[str, Path | str]
"""For each map, a case's file, or why it has none."""


def match_masks(sources: Sequence[Source], given: Mapping[str, str | Path]) -> list[tuple[Source, Matched]]:
    """Each case with its masks. A mask that lies among the scans is no case."""
    places = {name: Path(os.path.abspath(path)) for name, path in given.items()}
    for name, place in places.items():
        if not (os.fspath(given[name]) and place.exists()):
            raise InputError(f"{given[name]}: there is no such file or folder. Check the path of --{name}.")
    folders = {name: _masks_in(place, name) for name, place in places.items() if place.is_dir()}
    files = {name: place for name, place in places.items() if name not in folders}

    def candidates(source: Source, name: str, stems: Counter[str]) -> list[Path]:
        stem = _stem(source)
        keys = [source.name.casefold(), *([stem, stem.removesuffix("_0000")] if stems[stem] == 1 else [])]
        found = ([path for path in folders[name].get(key, ()) if path != source.path] for key in keys)
        return next(filter(None, found), [])

    apart = {places[name] for name in folders if any(source.path.parent != places[name] for source in sources)}
    scans = [source for source in sources if source.path.parent not in apart and source.path not in files.values()]
    stems = Counter(map(_stem, scans))
    used = {path for source in scans for name in folders for path in candidates(source, name, stems)}
    scans = [source for source in scans if source.path not in used]

    for name, place in places.items():
        if name in files and len(scans) != 1:
            raise InputError(
                f"{place}: is one mask, but there are {len(scans)} cases. Give --{name} a folder with a mask for each, "
                "named as the case."
            )
        if name in folders and not any(candidates(source, name, stems) for source in scans):
            example = (scans or sources)[0].name
            raise InputError(f"{place}: holds no mask that is named as a case, such as {example}.nii.gz. Rename them.")
    return [
        (source, {**files, **{name: _only(candidates(source, name, stems), places[name], source) for name in folders}})
        for source in scans
    ]


def _stem(source: Source) -> str:
    return split_extension(Path(str(source)).name)[0].casefold()


def _masks_in(folder: Path, name: str) -> dict[str, list[Path]]:
    """By the case's name: ``<case>.nii.gz``, ``<case>_<name>.nii.gz`` and the like, and ``<case>/<name>.nii.gz``."""
    ending = re.compile(rf"[-_. ]({name.removesuffix('s')}s?([-_. ]?mask)?|mask|seg|segmentation|labels?)$")
    found: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            found[path.name.casefold()] += filter(_is_mask, sorted(path.glob(f"{name}.*")))
        elif _is_mask(path):
            stem = split_extension(path.name)[0].casefold()
            for key in {stem, ending.sub("", stem)}:
                found[key].append(path)
    return found


def _is_mask(path: Path) -> bool:
    return bool(split_extension(path.name)[1]) and not path.name.startswith(".")


def _only(paths: Sequence[Path], folder: Path, source: Source) -> Path | str:
    if not paths:
        return f"{folder}: holds no mask for {source.name}. Add one of that name, or run that scan without the option."
    if paths[1:]:
        return f"{folder}: {paths[0].name} and {paths[1].name} are both named after {source.name}. Keep one."
    return paths[0]
