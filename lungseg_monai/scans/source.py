"""One case, found but not yet read."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lungseg_monai.scans.files import File


@dataclass(frozen=True, kw_only=True)
class Source:
    """
    Args:
        name: unique among the cases found with it, and safe as a folder name.
        path: its file, its zip, or the folder of its DICOM files. Absolute.
        member: where it lies inside a zip.
        files: all the DICOM files of its study, or the one file and then any that hold its voxels.
        study: a digest of its patient and study, for DICOM.
        series: the DICOM series that the user asked for.
        problem: why it cannot be read, if that is known already.
    """

    name: str
    path: Path
    member: str = ""
    kind: Literal["dicom", "file"] = "file"
    files: tuple[File, ...] = ()
    study: str = ""
    series: str | None = None
    problem: str | None = None
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return str(File(self.path, self.member))

    @property
    def origin(self) -> str:
        """Which input it is, whatever else was given with it and whichever series is read."""
        place = str(File(Path(os.path.realpath(self.path)), self.member))
        return f"{place}#{self.study}" if self.study else place

    def fingerprint(self) -> str:
        """Changes when one of its files does, or another series is asked for. Does not depend on where they lie."""
        stamps = []
        for file in self.files:
            try:
                stamps.append(file.stamp())
            except Exception:  # The file or its zip has gone, or is damaged: reading will say so.
                stamps.append((-1, -1))
        return digest(sorted(stamps), self.series)


def digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()
