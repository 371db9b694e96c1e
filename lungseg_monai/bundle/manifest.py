"""A packed bundle's list of files, with their checksums and the versions that it needs."""

import json
import re
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from lungseg_monai import __version__
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum

MANIFEST = "manifest.json"
FORMAT = 1
LARGEST_MANIFEST = 256 * 1024
WEIGHTS, CARD, LICENCE = "models/model.pt", "docs/README.md", "LICENSE"
CALIBRATION, ONNX = "models/int8.json", "models/model.onnx"
SELF_TEST_SCAN, SELF_TEST_RESULT = "self_test/chest.nii.gz", "self_test/expected.npz"

_REQUIRED = {
    "configs/inference.json",
    "configs/metadata.json",
    WEIGHTS,
    CARD,
    LICENCE,
    SELF_TEST_SCAN,
    SELF_TEST_RESULT,
}
_NAME = re.compile(r"LICENSE|(configs|docs|models|scripts|self_test)(/\w+([.-]\w+)*){1,4}", re.ASCII)
_OWN_PACKAGE = "lungseg-monai"
_PACKAGES = (_OWN_PACKAGE, "monai", "torch")


def _installed(package: str) -> str:
    return __version__ if package == _OWN_PACKAGE else metadata.version(package)


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """
    Args:
        requires: a version range for each package that running the bundle depends on.
        made_with: those packages' versions where it was packed.
        lungs_sha256: of the shipped model that finds the lungs of a scan there.
        files: the SHA-256 of every other file, by its path inside the bundle.
    """

    format: int = FORMAT
    requires: dict[str, str]
    made_with: dict[str, str]
    lungs_sha256: str
    files: dict[str, str]

    @classmethod
    def describe(cls, root: Path, lungs_sha256: str) -> Manifest:
        """The manifest of all that is in a folder. It needs this release or a later one."""
        ranges = {need.name: str(need.specifier) for need in map(Requirement, metadata.requires(_OWN_PACKAGE) or [])}
        ranges[_OWN_PACKAGE] = f">={__version__}"
        files = sorted(path for path in root.rglob("*") if path.is_file())
        return cls(
            requires={name: ranges[name] for name in _PACKAGES},
            made_with={name: _installed(name) for name in _PACKAGES},
            lungs_sha256=lungs_sha256,
            files={path.relative_to(root).as_posix(): checksum(path) for path in files},
        )

    @classmethod
    def parse(cls, content: bytes, shown: str) -> Manifest:
        """A manifest that is whole, lists only files inside a bundle, and asks for versions that are installed."""
        try:
            fields = json.loads(content)
            known = fields["format"] == FORMAT
            if known:
                manifest = cls(**fields)
                ranges = {name: SpecifierSet(manifest.requires[name]) for name in _PACKAGES}
                stray = [name for name in manifest.files.keys() if not is_packable(name)]  # noqa: SIM118
        except ValueError, TypeError, KeyError, AttributeError, RecursionError:
            raise InputError(f"{shown}: {MANIFEST} is damaged; copy or pack the bundle again.") from None
        if not known:
            raise InputError(f"{shown}: is not of pack format {FORMAT}; use the lungseg-monai release that packed it.")
        if stray:
            raise InputError(
                f"{shown}: lists {stray[0]!a}, which is no part of a bundle; ask for it to be packed again."
            )
        if missing := _REQUIRED - manifest.files.keys():
            raise InputError(f"{shown}: has no {min(missing)}; ask for it to be packed again.")
        for name, wanted in ranges.items():
            if not wanted.contains(_installed(name), prereleases=True):
                raise InputError(
                    f"{shown}: needs {name}{wanted}, but {_installed(name)} is here; install that version."
                )
        return manifest

    @classmethod
    def load(cls, root: Path, shown: str) -> Manifest:
        with (root / MANIFEST).open("rb") as file:
            return cls.parse(file.read(LARGEST_MANIFEST), shown)

    def save(self, root: Path) -> None:
        (root / MANIFEST).write_text(json.dumps(asdict(self), indent=4) + "\n", encoding="ascii")

    def changed_file(self, root: Path) -> str | None:
        """The first file that is missing or is not as it was packed."""
        for name, expected in self.files.items():
            if not (root / name).is_file() or checksum(root / name) != expected:
                return name
        return None

    def added_file(self, root: Path) -> str | None:
        """The first file or link that was not packed, but for what a desktop or Python itself leaves."""
        paths = (path for path in root.rglob("*") if path.is_symlink() or not path.is_dir())
        names = {path.relative_to(root).as_posix() for path in paths if path.parent.name != "__pycache__"}
        return min((name for name in names - {MANIFEST, *self.files} if not is_litter(name)), default=None)


def is_litter(name: str) -> bool:
    """What a desktop adds when someone opens the folder, or zips it again."""
    last = name.rpartition("/")[2]
    return name.startswith("__MACOSX/") or last.startswith("._") or last in ("", ".DS_Store", "Thumbs.db")


def is_packable(name: str) -> bool:
    """Whether a path stays inside a bundle's folder, and means the same on every system."""
    return len(name) < 200 and _NAME.fullmatch(name) is not None
