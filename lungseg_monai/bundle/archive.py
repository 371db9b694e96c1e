"""A packed bundle's zip: written the same way each time, and unpacked once into the user's cache."""

import shutil
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from lungseg_monai.bundle.manifest import LARGEST_MANIFEST, MANIFEST, Manifest, is_litter
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum

LARGEST_BUNDLE = 2**30
MOST_FILES = 1000
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError, NotImplementedError)


def write_zip(root: Path, path: Path) -> None:
    """Zips a folder under its own name, without its files' times, owners or modes."""
    with zipfile.ZipFile(path, "w") as archive:
        for file in sorted(filter(Path.is_file, root.rglob("*"))):
            entry = zipfile.ZipInfo(file.relative_to(root.parent).as_posix())
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)


def unpack(path: Path, shown: str) -> Path:
    """The folder in the cache that holds this zip's files, each with the checksum that the zip gives for it."""
    if path.stat().st_size > LARGEST_BUNDLE:
        raise _too_large(shown)
    try:
        with zipfile.ZipFile(path) as archive:
            manifest, entries = _contents(archive, shown)
            folder = user_cache_path("lungseg-monai", appauthor=False) / "bundles" / checksum(path)[:32]
            if not _is_whole(folder, manifest):
                _extract(archive, entries, manifest, folder, shown)
    except DAMAGE:
        raise InputError(f"{shown}: is damaged, or is no zip; copy it again, or give a bundle's folder.") from None
    return folder


def check_size(entries: list[zipfile.ZipInfo], shown: str) -> None:
    """Python stops reading a deflated entry at the size that its header states, so the headers are a true limit."""
    if sum(entry.file_size for entry in entries) > LARGEST_BUNDLE:
        raise _too_large(shown)
    if any(
        entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        for entry in entries
    ):
        raise InputError(f"{shown}: is encrypted, or not compressed with deflate; unpack it, and give its folder.")


def _too_large(shown: str) -> InputError:
    return InputError(
        f"{shown}: holds more than {LARGEST_BUNDLE // 2**20} MB or {MOST_FILES} files, the limits for a bundle; "
        "give a zip that `lungseg pack` wrote."
    )


def _contents(archive: zipfile.ZipFile, shown: str) -> tuple[Manifest, dict[str, zipfile.ZipInfo]]:
    """The manifest, and the entries by their paths inside the bundle."""
    if len(archive.infolist()) > MOST_FILES:
        raise _too_large(shown)
    files = [entry for entry in archive.infolist() if not is_litter(entry.filename)]
    check_size(files, shown)
    if any(entry.header_offset < 0 for entry in files):
        raise zipfile.BadZipFile
    found = [entry for entry in files if entry.filename.rpartition("/")[2] == MANIFEST]
    if len(found) != 1:
        raise InputError(
            f"{shown}: is not one bundle that `lungseg pack` wrote; unpack it, and give a bundle's folder."
        )
    with archive.open(found[0]) as stream:
        manifest = Manifest.parse(stream.read(LARGEST_MANIFEST), shown)
    prefix = found[0].filename.removesuffix(MANIFEST)
    entries = {}
    for entry in files:
        name = entry.filename.removeprefix(prefix)
        if name in entries or (name not in manifest.files and name != MANIFEST):
            raise InputError(f"{shown}: {entry.filename!a} was added after packing; ask for the zip as it was packed.")
        entries[name] = entry
    return manifest, entries


def _is_whole(folder: Path, manifest: Manifest) -> bool:
    return (folder / MANIFEST).is_file() and not (manifest.changed_file(folder) or manifest.added_file(folder))


def _extract(
    archive: zipfile.ZipFile, entries: dict[str, zipfile.ZipInfo], manifest: Manifest, folder: Path, shown: str
) -> None:
    try:
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=folder.parent) as drafts:
            draft = Path(drafts, "new")
            for name, entry in entries.items():
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                with archive.open(entry) as source, (draft / name).open("xb") as target:
                    shutil.copyfileobj(source, target)
            if changed := manifest.changed_file(draft):
                raise InputError(f"{shown}: {changed} is missing or fails its checksum; copy or pack the bundle again.")
            _install(draft, folder, manifest)
    except OSError as error:
        raise InputError(
            f"{shown}: cannot be unpacked into {folder.parent} ({error.strerror}); "
            "make room there, or unpack it elsewhere and give its folder."
        ) from error


def _install(draft: Path, folder: Path, manifest: Manifest) -> None:
    """Other processes, such as Dask's workers, may be unpacking the same zip. The first one's copy stays."""
    if folder.exists() and not _is_whole(folder, manifest):
        with suppress(FileNotFoundError):
            folder.rename(draft.with_name("old"))
    try:
        draft.rename(folder)
    except OSError:
        if not _is_whole(folder, manifest):
            raise
