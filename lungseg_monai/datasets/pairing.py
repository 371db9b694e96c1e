"""Match the files of a data set's folders by name."""

import re
from pathlib import Path

from lungseg_monai.scans.files import split_extension

_STRAY = re.compile(r"^\.|^__MACOSX$|\.(db|ini|txt|md|csv|json|xml|ctbl|html|pdf|z?raw|raw\.gz)$", re.IGNORECASE)


def case_name(path: Path) -> str:
    """The name by which an image and its masks are matched: the file's, less a known extension."""
    return split_extension(path.name)[0]


def by_name(folder: Path, faults: list[str], *, channels: bool = False) -> dict[str, Path]:
    """
    The scans or masks in a folder, which need not exist. Hidden files, notes and raw data beside a header are left out.

    Args:
        faults: names that occur twice are reported here.
        channels: whether names may end in nnU-Net's channel number, as in ``case_0000``.
    """
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else ():
        if _STRAY.search(path.name):
            continue
        name = case_name(path).removesuffix("_0000") if channels else case_name(path)
        if name in found:
            faults.append(f"{folder.name}/{path.name} has the same name as {found[name].name} (keep one)")
        found[name] = path
    return found


def unmatched(these: dict[str, Path], those: dict[str, Path], lack: str) -> list[str]:
    """One fault that lists each of ``these`` whose name is not among ``those``, or none."""
    alone = [f"{path.parent.name}/{path.name}" for name, path in these.items() if name not in those]
    return [f"{lack} for {', '.join(alone)}"] if alone else []
