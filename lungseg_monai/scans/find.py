"""From what the user named to cases: one for each DICOM study, volume file or picture."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lungseg_monai.errors import InputError
from lungseg_monai.scans.dicom.header import identify, read_header
from lungseg_monai.scans.files import File, reading, split_extension
from lungseg_monai.scans.itk_checks import data_files
from lungseg_monai.scans.names import name_uniquely
from lungseg_monai.scans.source import Source, digest
from lungseg_monai.scans.walk import walk_folder, walk_zip

_FORMATS = "Give DICOM, NIfTI, NRRD, MetaImage, PNG or JPEG, or a folder or zip of them."
_NOT_SCANS = ("SEG", "SR", "PR", "KO", "DOC", "REG", "RTSTRUCT", "RTPLAN", "RTDOSE")


def find_cases(inputs: Sequence[str | Path], *, series: str | None = None) -> list[Source]:
    """Every case in the inputs, once. A bad input gives a case too, whose reading raises InputError."""
    cases: dict[tuple[str, str, str], Source] = {}
    for given in inputs:
        path = Path(os.path.abspath(given))
        if path.name.upper() == "DICOMDIR" and os.path.isfile(path):
            path = path.parent
        found = _cases_in(path) if os.fspath(given) else [_failed(File(path), "An input's name is empty. Give a path.")]
        found = found or [_failed(File(path), f"{path}: holds no scan. {_FORMATS}")]
        for source in found:
            # Two links to one file are two cases: each may have a meaning, such as a patient's number, in its name.
            cases.setdefault((str(source), source.study, source.kind), replace(source, series=series))
    return name_uniquely(list(cases.values()))


def _cases_in(path: Path) -> list[Source]:
    root = File(path)
    try:
        with reading(path, "a file"):
            path.stat()
        if path.is_dir():
            return _sort_out(root, walk_folder(path))
        if root.format == "zip":
            return _sort_out(root, walk_zip(path))
        return _sort_out(root, [root]) if path.is_file() else []
    except InputError as error:
        return [_failed(root, str(error))]


def _sort_out(root: File, files: Iterable[File]) -> list[Source]:
    """The cases among the files of one folder or zip."""
    cases: list[Source] = []
    pictures, others, discs = [], [], set()
    for file in files:
        if file.format == "zip" and file.member:
            cases.append(_failed(file, f"{file}: is a zip inside a zip. Unpack the outer one, and give the folder."))
        elif file.format == "zip":
            cases += _cases_in(file.path)
        elif file.format in ("nifti", "itk"):
            cases.append(_case(file, files=(file, *data_files(file))))
        elif file.format == "picture":
            pictures.append(file)
        elif file.name.upper() == "DICOMDIR":
            discs.add(file.folder)
        elif not file.member and os.path.isdir(file.path):
            cases.append(_failed(file, f"{file}: you may not read it. Change its permissions, or use a copy."))
        else:
            others.append(file)

    studies = _studies(others, alone=not cases)
    if len(cases) + len(pictures) + len(studies) > 1:
        studies = {key: found for key, found in studies.items() if not _only_documents(found)}
    # Exports come with previews and a viewer's icons.
    exports = discs | {file.folder for found in studies.values() if len(found) > 1 for file in found}
    one_export = bool(exports) and len(studies) == 1 and not cases
    slices = [file for file in pictures if not one_export and exports.isdisjoint(file.folders)]
    strays = len(pictures) - len(slices)
    note = f"Pictures beside the DICOM files were passed over: {strays}. To segment one, name it as an input."
    cases += [_case(file, files=(file,)) for file in slices]

    shared = Counter(folder for found in studies.values() for folder in {up for file in found for up in file.folders})
    for key, found in studies.items():
        home = root if len(studies) == 1 and not cases else _home(root, found, shared)
        source = _case(home, kind="dicom", files=tuple(found), study=digest(*key)[:16] if key[1] else "")
        name = f"{source.name}_{source.study[:8]}" if shared[home] > 1 else source.name
        cases.append(replace(source, name=name, warnings=(note,) if strays else ()))
    return sorted(cases, key=lambda source: (str(source), source.study))


def _studies(files: Iterable[File], *, alone: bool) -> dict[tuple[str, str, str], list[File]]:
    """DICOM files by patient and study. Those that do not say, as when damaged, join the studies in their folder.

    If the input is one study ``alone``, those in the folders above it join it too.
    """
    studies: dict[tuple[str, str, str], list[File]] = defaultdict(list)
    unknown: dict[File, list[File]] = defaultdict(list)
    in_folder = defaultdict(set)
    for file in files:
        if (identity := identify(file)) is None:
            continue
        if any(identity):
            key = (identity[0], identity[1] or "unknown", "" if identity[1] else str(file.folder))
            studies[key].append(file)
            in_folder[file.folder].add(key)
        else:
            unknown[file.folder].append(file)
    if alone and len(studies) == 1:
        in_folder.update({above: set(studies) for folder in in_folder for above in folder.folders})
    for folder, found in unknown.items():
        for key in [key for key in in_folder[folder] if len(studies[key]) > 1] or [("", "", str(folder))]:
            studies[key] += found
    return studies


def _only_documents(files: Sequence[File]) -> bool:
    """Whether a study has nothing but reports, segmentations and the like."""
    try:
        return all((header := read_header(file)) and header.modality in _NOT_SCANS for file in files)
    except InputError:
        return False


def _home(root: File, files: Sequence[File], shared: Counter[File]) -> File:
    """What a study among other cases is named after: the highest folder that no other study shares."""
    common = [folder for folder in files[0].folders if all(folder in file.folders for file in files)]
    common = common[: common.index(root) + 1]
    own = [folder for folder in common if shared[folder] == 1 and folder != root]
    return own[-1] if own else files[0] if len(files) == 1 else common[0]


def _case(place: File, **fields: object) -> Source:
    is_folder = os.path.isdir(place.path) and not place.member
    name = place.name if is_folder else split_extension(place.name)[0]
    return Source(name=name, path=place.path, member=place.member, **fields)  # type: ignore[arg-type]


def _failed(place: File, problem: str) -> Source:
    return _case(place, problem=problem)
