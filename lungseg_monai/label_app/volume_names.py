"""Which scan a viewer means by a volume's name.

3D Slicer names a DICOM volume after its series, such as ``2: CHEST W/O``, so patients share names. Its plug-in takes no
notice of the ID that an upload is given: it goes on with the name that the volume had when it first saw it, even if the
volume was renamed and so uploaded under another. The server therefore follows what each client has sent.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.label_app.notes import read_note, write_note
from lungseg_monai.scans.names import safe_name


def scan_digest(scan: Scan) -> str:
    """The same for a volume each time that a viewer saves it."""
    digest = hashlib.sha256(scan.hu.data)
    digest.update(repr((scan.hu.shape, scan.grid.upright_affine.round(3).tolist())).encode())
    return digest.hexdigest()


def possible_ids(name: str, digest: str) -> tuple[str, str]:
    """The ID for an upload, and the one for when another scan has that. MONAI Label cuts extensions out of IDs."""
    plain = re.sub(r"\.(?=nii|nrrd|mha|png|jpe?g)", "_", safe_name(name))
    return plain, f"{plain}-{digest[:12]}"


@dataclass
class Viewer:
    """What one client has sent.

    Args:
        scans: the ID of the scan that each of its names stands for.
        sessions: for each name, the last session that it ran a model on, and that scan's digest.
        unlabelled: its last upload, until it submits a label or is offered a scan.
        unclear: a name that could mean that upload or an earlier scan.
    """

    scans: dict[str, str] = field(default_factory=dict)
    sessions: dict[str, list[str]] = field(default_factory=dict)
    unlabelled: str = ""
    unclear: str | None = None

    def ran_on_session(self, name: str, session_id: str, read: Callable[[], Scan]) -> None:
        if session_id not in self.sessions.get(name, []):
            self.sessions[name] = [session_id, scan_digest(read())]

    def uploaded(self, name: str, image_id: str, digest: str) -> None:
        earlier_names = [earlier for earlier, (_, seen) in self.sessions.items() if seen == digest]
        self.scans |= dict.fromkeys([name, *earlier_names], image_id)
        self.unlabelled, self.unclear = image_id, None

    def was_offered(self, image_id: str) -> None:
        self.scans.pop(image_id, None)
        self.moved_on()

    def moved_on(self) -> None:
        self.unlabelled, self.unclear = "", None

    def scan_of(self, name: str) -> str:
        if name == self.unclear:
            raise InputError(
                f"{name}: could mean an earlier scan or the upload {self.unlabelled}; in 3D Slicer, save the "
                "segmentation, close the scene, load the volume again without renaming it, and import the label."
            )
        return self.scans.get(name, name)

    def place_label(self, name: str, *, fits: Callable[[str], bool], is_labelled: Callable[[str], bool]) -> None:
        """A label that follows an upload under another name may be of a renamed volume that no model was run on."""
        earlier = self.scans.get(name, name)
        if self.unlabelled not in ("", earlier) and fits(self.unlabelled):
            if not fits(earlier):
                self.scans[name] = self.unlabelled
            elif is_labelled(earlier):
                self.unclear = name


@contextmanager
def remembered(note: Path, client: object) -> Iterator[Viewer]:
    """A client's record, to read and change. It is kept on disk, as a viewer stays open while the server restarts."""
    clients = read_note(note).get("clients", {})
    viewer = Viewer(**clients.get(str(client), {}))
    before = asdict(viewer)
    try:
        yield viewer
    finally:
        if asdict(viewer) != before:
            write_note(note, {"clients": clients | {str(client): asdict(viewer)}})
