"""From what the user named to cases: one for each DICOM study, volume file or picture."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.dicom.frames import Frame, frames_of
from lungseg_monai.scans.dicom.header import identify, read_header, text
from lungseg_monai.scans.dicom.stacks import loose_stacks
from lungseg_monai.scans.files import File, reading, split_extension
from lungseg_monai.scans.names import name_uniquely
from lungseg_monai.scans.nifti import header_of
from lungseg_monai.scans.source import Source, digest
from lungseg_monai.scans.volume_files import VOLUME_FORMATS, data_files
from lungseg_monai.scans.walk import walk_folder, walk_zip

_FORMATS = "Give DICOM, NIfTI, NRRD, MetaImage, PNG or JPEG, or a folder or zip of them."
_NOT_SCANS = ("SEG", "SR", "PR", "KO", "DOC", "REG", "RTSTRUCT", "RTPLAN", "RTDOSE")
# Formats that scans come in and that are not read. Such a file must not drop out of a cohort unnoticed.
_OTHER_PICTURES = (".tif", ".tiff", ".bmp", ".gif", ".webp", ".jp2")
_OTHER_VOLUMES = (".npy", ".npz", ".h5", ".hdf5", ".mat", ".mgz", ".mgh", ".mnc", ".gipl", ".gipl.gz", ".raw", ".img")
_OTHER_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".7z", ".rar", ".dcm.gz", ".img.gz", ".nii.bz2")
_OTHER_FORMATS = _OTHER_PICTURES + _OTHER_VOLUMES + _OTHER_ARCHIVES

_StudyKey = tuple[str, str, str]
"""The patient's ID, the study's UID and, where that is missing, the folder."""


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
    root = header_of(File(path))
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
        elif file.format in VOLUME_FORMATS:
            cases.append(_case(file, files=(file, *data_files(file))))
        elif file.format == "picture":
            pictures.append(file)
        elif file.name.upper() == "DICOMDIR":
            discs.add(file.folder)
        elif not file.member and os.path.isdir(file.path):
            cases.append(_failed(file, f"{file}: you may not read it. Change its permissions, or use a copy."))
        else:
            others.append(file)

    voxels = {file for source in cases for file in source.files}
    studies = _studies((file for file in others if file not in voxels), alone=not cases)
    claimed = voxels.union(*studies.values())
    unread = [file for file in others if file not in claimed]
    pictures += [file for file in unread if file.name.lower().endswith(_OTHER_PICTURES)]
    unread = [file for file in unread if file.name.lower().endswith(_OTHER_VOLUMES + _OTHER_ARCHIVES)]
    if len(cases) + len(pictures) + len(studies) > 1:
        studies = {key: found for key, found in studies.items() if not _only_documents(found)}
    # Exports come with previews and a viewer's icons.
    exports = discs | {file.folder for found in studies.values() if len(found) > 1 for file in found}
    cases += [_unreadable(file) for file in unread if exports.isdisjoint(file.folders)]
    one_export = bool(exports) and len(studies) == 1 and not cases
    slices = [file for file in pictures if not one_export and exports.isdisjoint(file.folders)]
    cases += [_case(file, files=(file,)) if file.format else _unreadable(file) for file in slices]
    notes = _passed_over(len(pictures) - len(slices), sum(not exports.isdisjoint(file.folders) for file in unread))

    shared = Counter(folder for found in studies.values() for folder in {up for file in found for up in file.folders})
    for key, found in studies.items():
        home = root if len(studies) == 1 and not cases else _home(root, found, shared)
        source = _case(home, kind="dicom", files=tuple(found), study=digest(*key)[:16] if key[1] else "")
        name = f"{source.name}_{source.study[:8]}" if shared[home] > 1 else source.name
        cases.append(replace(source, name=name, warnings=notes))
    return sorted(cases, key=lambda source: (str(source), source.study))


def _passed_over(pictures: int, others: int) -> tuple[str, ...]:
    notes = {
        f"Pictures beside the DICOM files were passed over: {pictures}. To segment one, name it as an input.": pictures,
        f"Arrays or archives beside the DICOM files, in formats that are not read, were passed over: {others}.": others,
    }
    return tuple(note for note, count in notes.items() if count)


def _studies(files: Iterable[File], *, alone: bool) -> dict[_StudyKey, list[File]]:
    """DICOM files by patient and study. Those that do not say, as when damaged, join the studies in their folder.

    If the input is one study ``alone``, those in the folders above it join it too.
    """
    studies: dict[_StudyKey, list[File]] = defaultdict(list)
    unknown: dict[File, list[File]] = defaultdict(list)
    for file in files:
        if (identity := identify(file)) is None:
            continue
        if any(identity):
            key = (identity[0], identity[1] or "unknown", "" if identity[1] else str(file.folder))
            studies[key].append(file)
        else:
            unknown[file.folder].append(file)
    _join_loose_slices(studies)
    in_folder = defaultdict(set)
    for key, found in studies.items():
        for file in found:
            in_folder[file.folder].add(key)
    if alone and len(studies) == 1:
        in_folder.update({above: set(studies) for folder in in_folder for above in folder.folders})
    for folder, found in unknown.items():
        for key in [key for key in in_folder[folder] if len(studies[key]) > 1] or [("", "", str(folder))]:
            studies[key] += found
    return studies


def _join_loose_slices(studies: dict[_StudyKey, list[File]]) -> None:
    """A patient's studies of one file become one, for each day, where they lie together and hold a stack of slices."""
    lone = {found[0]: key for key, found in studies.items() if len(found) == 1}
    below = Counter(folder for file in lone for folder in file.folders)
    together = defaultdict(list)
    for file, key in lone.items():  # A sorter may have given each slice a folder of its own.
        together[key[0], next((folder for folder in file.folders if below[folder] > 1), None)].append(file)
    for files in (files for files in together.values() if len(files) > 2):
        days: dict[str, dict[File, list[Frame]]] = defaultdict(dict)
        damaged: list[File] = []  # One may be a stack's last slice, whose loss would leave no gap.
        for file in files:
            try:
                if header := read_header(file):
                    days[text(header.dataset, "StudyDate")][file] = frames_of(header)
            except InputError:
                damaged.append(file)
        for day in days.values():
            if loose_stacks(frames[0] for frames in day.values() if len(frames) == 1):
                for file in (*day, *damaged):
                    studies.pop(lone[file], None)
                studies[min(lone[file] for file in day)] = [*day, *damaged]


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


def _unreadable(file: File) -> Source:
    extension = max((end for end in _OTHER_FORMATS if file.name.lower().endswith(end)), key=len)
    cure = "Unpack it, and give what it holds." if extension in _OTHER_ARCHIVES else _FORMATS
    cause = "has no .hdr beside it" if extension == ".img" else f"{extension} files are not read"
    return replace(_failed(file, f"{file}: {cause}. {cure}"), name=file.name[: -len(extension)])


def _failed(place: File, problem: str) -> Source:
    return _case(place, problem=problem)
