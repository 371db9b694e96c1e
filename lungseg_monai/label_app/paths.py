"""Keeps requests to the studies folder and to what they upload.

MONAI Label takes a path wherever it takes a scan's name, and lets a request's options replace its files. The server
has no login, so whoever can reach it could otherwise read and write with the rights of whoever started it.
"""

import os
import re
import zipfile
from collections.abc import Mapping
from typing import IO, Any

from lungseg_monai.bundle.archive import DAMAGE
from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.files import FORMATS, split_extension
from lungseg_monai.scans.names import safe_name

_FREE_TEXT = ("client_id", "label_info", "selected_label_name")
_VOXELS_ELSEWHERE = re.compile(rb"data ?file\s*[:=][\s:=]*(LIST|.*[/\\])", re.IGNORECASE)
_TEXT_HEADERS = ("nrrd", "metaimage")
_LONGEST_HEADER = 2**20


def is_path(text: str) -> bool:
    """Whether MONAI Label would find a file by it. The server works in an empty folder, so no name is one."""
    return text.startswith(("/", "\\")) or os.path.exists(text)


def check_options(value: Any, key: str = "params") -> None:
    """Refuses a path anywhere among a request's options."""
    if isinstance(value, Mapping):
        for name in value.keys() - _FREE_TEXT:
            check_options(value[name], name)
    elif isinstance(value, list):
        for item in value:
            check_options(item, key)
    elif isinstance(value, str) and (re.search(r"[/\\]", value) or is_path(value)):
        raise InputError(f"{key}: {value!r} is a path; name a scan of the studies folder, or upload the file.")


def check_tag(tag: str) -> None:
    if tag != safe_name(tag):
        raise InputError(f"{tag}: cannot be a folder's name; choose another tag.")


def check_upload(name: str, stream: IO[bytes]) -> None:
    """An NRRD or MetaImage header can name any file as its voxels, also from inside a zip."""
    try:
        if _format(name) == "zip":
            with zipfile.ZipFile(stream) as archive:
                for entry in (entry for entry in archive.infolist() if _format(entry.filename) in _TEXT_HEADERS):
                    with archive.open(entry) as member:
                        _check_header(f"{name}/{entry.filename}", member)
        else:
            _check_header(name, stream)
    except (*DAMAGE, RuntimeError):  # The last is for a password.
        raise InputError(f"{name}: is damaged or locked; unpack it, and upload the scan.") from None
    stream.seek(0)


def _format(name: str) -> str | None:
    return FORMATS.get(split_extension(name)[1])


def _check_header(name: str, stream: IO[bytes]) -> None:
    if _VOXELS_ELSEWHERE.search(stream.read(_LONGEST_HEADER)):
        raise InputError(f"{name}: gives a path for its voxels; save it as one .nrrd or .mha file, and upload that.")
