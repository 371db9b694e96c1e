"""One case's work: its scan, the masks that stand in for models, and the record of what was made from them."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from lungseg_monai.cohort.edits import voxel_digest
from lungseg_monai.cohort.job import Compute, Job
from lungseg_monai.cohort.receipt import MADE, digest
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import LabelMap, ModelInfo, Result
from lungseg_monai.core.scan import Scan
from lungseg_monai.core.threads import side_by_side
from lungseg_monai.reports.visit import visit_of
from lungseg_monai.scans.source import Source

_SAMPLE = 24


@dataclass(frozen=True, kw_only=True)
class Edit:
    """
    Args:
        record: what the receipt says of the mask that was edited.
        content: the file's bytes, for a process that cannot see the output folder.
    """

    path: Path
    record: dict[str, Any]
    content: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class Task:
    """
    Args:
        given: the user's own mask files, by map.
        edits: these go before ``given``, unless the scan is another by now.
        drawn_on: the digest of the scan that the edits belong to, if the input's files have changed since.
    """

    source: Source
    given: dict[str, Path] = field(default_factory=dict)
    edits: dict[str, Edit] = field(default_factory=dict)
    drawn_on: str | None = None

    def portable(self) -> Self:
        edits = {name: replace(edit, content=edit.path.read_bytes()) for name, edit in self.edits.items()}
        return replace(self, edits=edits)

    def run(self, job: Job, compute: Compute, scan: Scan) -> Callable[[Path, str], None]:
        """Segment the scan. Returns the call that writes the case, given an empty folder and its name."""
        known = digest([voxel_digest(scan.hu), (np.round(scan.grid.upright_affine, 1) + 0.0).tolist()])
        edits = self.edits if self.drawn_on in (None, known) else {}
        if self.given or edits:
            from lungseg_monai.inference.checks import check_scan

            scan = check_scan(scan)  # A mask's sides and lobes are told from where they lie in the patient.
        given = {name: _read(name, path, scan) for name, path in self.given.items() if name not in edits}
        given |= {name: _read_edit(name, edit, scan) for name, edit in edits.items()}
        return partial(_write, job, compute(scan, given) if given else compute(scan), known, edits)


def _read(name: str, path: Path, scan: Scan, *edited: Any) -> LabelMap:
    from lungseg_monai.inference.given import read_given  # It needs SciPy, which a run that skips its cases does not.

    return read_given(name, path, scan, *edited)


def _read_edit(name: str, edit: Edit, scan: Scan) -> LabelMap:
    labels = {int(value): label for value, label in edit.record["labels"].items()}
    if edit.content is None:
        found = _read(name, edit.path, scan, labels, edit.record["others"])
    else:
        with tempfile.TemporaryDirectory(prefix="lungseg-") as folder:
            copy = Path(folder, edit.path.name)
            copy.write_bytes(edit.content)
            try:
                found = _read(name, copy, scan, labels, edit.record["others"])
            except InputError as error:
                raise InputError(str(error).replace(str(copy), str(edit.path))) from error
    return replace(found, model=edit.record["model"] and ModelInfo(**edit.record["model"]))


def _write(job: Job, result: Result, scan: str, edits: dict[str, Edit], folder: Path, case: str) -> None:
    _, masks = side_by_side(partial(job.write, result, folder, case), partial(_records, result, edits))
    visit = visit_of(result.scan.headers[0]) if result.scan.headers else None
    made = {"scan": scan, "masks": masks, "visit": visit, "edits": [edit.path.name for edit in edits.values()]}
    (folder / MADE).write_text(json.dumps(made), encoding="ascii")


def _records(result: Result, edits: dict[str, Edit]) -> dict[str, dict[str, Any]]:
    grid = result.scan.grid
    return {name: edits[name].record if name in edits else _record(name, at, grid) for name, at in result.maps.items()}


def _record(name: str, found: LabelMap, grid: Grid) -> dict[str, Any]:
    others = np.zeros(0, int)
    if name == "infection":
        others = np.concatenate([np.flatnonzero(plane > 1) + z * plane.size for z, plane in enumerate(found.voxels)])
    return {
        "voxels": voxel_digest(grid.as_read().take(found.voxels, grid)),  # as its file will be read back
        "labels": found.labels,
        "model": found.model and asdict(found.model),
        "others": others[:: len(others) // _SAMPLE + 1].tolist(),
    }
