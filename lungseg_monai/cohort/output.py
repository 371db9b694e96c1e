"""The output folder: which case has which name, and which are finished or failed.

Its hidden ``.lungseg`` folder holds each running command's drafts, the reasons for failed cases, the earlier results
of cases that now fail, the secret behind the patients' keys, and a lock, so that several commands may write at once.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from lungseg_monai.cohort.case_folder import install, keep_aside, numbered, withdraw
from lungseg_monai.cohort.edits import changed_masks, upgraded, without_copies
from lungseg_monai.cohort.outcome import Outcome
from lungseg_monai.cohort.receipt import MADE, RECEIPT, REPORT, Receipt, flush
from lungseg_monai.cohort.secret import Secret
from lungseg_monai.cohort.table import INDEX, TABLE, Table
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum, drafting, new_folder
from lungseg_monai.core.threads import side_by_side
from lungseg_monai.scans.source import Source

_STATE = ".lungseg"
_UNTOLD = "The reason may name the patient, so it is not stored. Run the case again to see it."


class Output:
    """A case is given as the receipt that it will get."""

    def __init__(self, root: Path, scratch: Path, lock: FileLock, secret: Secret) -> None:
        self.root, self._scratch, self._lock, self.secret = root, scratch, lock, secret
        self._failed, self._outdated = root / _STATE / "failed", root / _STATE / "outdated"
        self._table = Table(root, root / _STATE, secret)
        self._unsaved: dict[str, Receipt] = {}

    def place(self, cases: Sequence[Receipt]) -> list[Receipt]:
        """Give each case the name that it had before, or else one that nothing else has."""
        receipts = self._receipts()
        if len({case.anonymous for case in (*cases, *receipts.values())}) > 1:
            kind, way = ("are not", "without") if cases[0].anonymous else ("are", "with")
            raise InputError(f"{self.root}: its cases {kind} anonymous. Run {way} --anonymous, or use another output.")
        had = {receipt.owner: name for name, receipt in receipts.items()}
        held = [name for name, receipt in receipts.items() if os.path.exists(receipt.input)]  # Not a mistyped path.
        held += [had[case.owner] for case in cases if case.owner in had]
        held += [path.name for path in self.root.iterdir() if not _is_vacant(path)]
        taken = {name.casefold() for name in (TABLE, INDEX, _STATE, *held)}
        placed = []
        for case in cases:
            name = had.pop(case.owner, None)
            if name is None or not self._may_use(replace(case, name=name)):
                name = next(name for name in numbered(case.name) if name.casefold() not in taken)
            taken.add(name.casefold())
            placed.append(replace(case, name=name))
        return placed

    def edits(self, case: Receipt, source: Source) -> tuple[Receipt | None, dict[str, list[Path]]]:
        """The receipt of the case's earlier result and, by map, the files in which the user has changed its masks."""
        folder = self.root / case.name
        with _writing(folder), self._lock:
            found = Receipt.of(folder)
            if found is None or not changed_masks(folder, found):
                return found, {}
            known = found if found.masks else upgraded(folder, found, case, source)
            known = without_copies(folder, known) if known.masks else known
            if known != found:
                known.save(self._scratch / RECEIPT)
                (self._scratch / RECEIPT).replace(folder / RECEIPT)
            return known, changed_masks(folder, known) if known.masks else {}

    def is_finished(self, case: Receipt) -> bool:
        folder = self.root / case.name
        found = Receipt.of(folder)
        return found is not None and (found.recipe, found.edits) == (case.recipe, case.edits) and found.is_whole(folder)

    def publish(self, case: Receipt, fill: Callable[[Path, str], None]) -> Outcome:
        """Have ``fill`` write a draft, and then put that in place of any earlier result."""
        with drafting(self._scratch) as bench:
            draft = bench / "new"
            draft.mkdir()
            fill(draft, case.name)
            made = json.loads((draft / MADE).read_bytes())
            (draft / MADE).unlink()
            case = replace(case, scan=made["scan"], masks=made["masks"], visit=self.secret.hide(made["visit"]))
            files = sorted(draft.iterdir())
            checksums, _ = side_by_side(lambda: list(map(checksum, files)), lambda: list(map(flush, files)))
            case = replace(case, files={path.name: sha256 for path, sha256 in zip(files, checksums, strict=True)})
            with self._lock:
                case = self._confirm(case)
                folder = self.root / case.name
                edits, notes = _settle_edits(folder, case, used=made["edits"])
                for path in edits:
                    (draft / path.name).unlink(missing_ok=True)
                case = replace(
                    case,
                    files={name: sha256 for name, sha256 in case.files.items() if folder / name not in edits},
                    edits={name: case.edits[name] for name in made["edits"]},
                )
                case.save(draft / RECEIPT)
                self._table.remove()
                (self._failed / case.name).unlink(missing_ok=True)
                notes += withdraw(folder, bench / "old", edits=edits) + install(draft, folder)
                shutil.rmtree(self._outdated / case.name, ignore_errors=True)
        return Outcome(name=case.name, status="done", folder=folder, notes=tuple(notes))

    def fail(self, case: Receipt, reason: str) -> Outcome:
        """Record the reason, and put any earlier result where it will not pass for this run's. Edits stay."""
        notes = []
        with self._lock:
            case = self._confirm(case)
            folder, outdated = self.root / case.name, self._outdated / case.name
            try:
                self._table.remove()
                earlier = Receipt.of(folder)
                edits = _edit_files(folder, earlier) if earlier and earlier.masks else []
                if (folder / REPORT).exists():
                    shutil.rmtree(outdated, ignore_errors=True)
                    notes += withdraw(folder, outdated, edits=edits)
                    notes.append(f"The earlier result of {case.name} is now in {outdated}.")
                else:
                    withdraw(folder, new_folder(self._scratch) / "part", edits=edits)
            except OSError as error:
                if folder.exists():
                    notes.append(f"{folder} is out of date, and could not be moved ({error.strerror}). Do not use it.")
            receipt = replace(case, reason=_UNTOLD if case.anonymous else reason)
            try:
                receipt.save(self._failed / case.name)
            except OSError:
                self._unsaved[case.name] = receipt
        return Outcome(name=case.name, status="failed", reason=reason, notes=tuple(notes))

    def keep(self, case: Receipt) -> Outcome:
        """Accept a finished case as it is."""
        (self._failed / case.name).unlink(missing_ok=True)
        return Outcome(name=case.name, status="skipped", folder=self.root / case.name)

    def write_table(self) -> list[str]:
        """List every case in the folder, whichever command made it. Returns notes for the user."""
        with _writing(self.root / TABLE), self._lock:
            return self._table.write(self._receipts(), self._scratch)

    def _receipts(self) -> dict[str, Receipt]:
        done = {path.name: Receipt.of(path) for path in self.root.iterdir()}
        failed = {path.name: Receipt.load(path) for path in self._failed.iterdir()}
        return {name: receipt for found in (done, failed, self._unsaved) for name, receipt in found.items() if receipt}

    def _may_use(self, case: Receipt) -> bool:
        found = Receipt.of(self.root / case.name)
        return found.owner == case.owner if found else _is_vacant(self.root / case.name)

    def _confirm(self, case: Receipt) -> Receipt:
        """Another command may have taken the name since the case was placed."""
        failed = Receipt.load(self._failed / case.name)
        contested = failed is not None and failed.owner != case.owner and os.path.exists(failed.input)
        return self.place([case])[0] if contested or not self._may_use(case) else case


def _edit_files(folder: Path, receipt: Receipt) -> list[Path]:
    return [path for paths in changed_masks(folder, receipt).values() for path in paths]


def _settle_edits(folder: Path, case: Receipt, *, used: list[str]) -> tuple[list[Path], list[str]]:
    """The edits that stay in place, and notes on those that are renamed because they no longer apply.

    One that was saved while the case ran stays too, for the next run to take up.
    """
    earlier = Receipt.of(folder)
    if earlier is None or not earlier.masks:
        return [], []
    found = _edit_files(folder, earlier)
    if earlier.source != case.source and earlier.scan != case.scan:
        return [], [keep_aside(path, "was drawn on a scan that has changed since") for path in found]
    replaced = [path for path in found if path.name in case.edits and path.name not in used]
    notes = [keep_aside(path, "gives way to the mask that is now given") for path in replaced]
    return [path for path in found if path not in replaced], notes


@contextmanager
def open_output(root: Path) -> Iterator[Output]:
    """Make the folder, clear away what killed commands left, and leave no drafts behind."""
    drafts = root / _STATE / "drafts"
    with _writing(root):
        for name in ("drafts", "failed", "outdated"):
            (root / _STATE / name).mkdir(parents=True, exist_ok=True)
        lock = FileLock(root / _STATE / "lock")
        with lock:
            for left in drafts.iterdir():
                with suppress(Timeout):
                    with FileLock(left / "lock", timeout=0):
                        pass
                    shutil.rmtree(left)
            secret = Secret.at(root / _STATE / "secret")
            scratch = new_folder(drafts)
            alive = FileLock(scratch / "lock")
            alive.acquire()
    try:
        yield Output(root, scratch, lock, secret)
    finally:
        with lock:
            alive.release()
            shutil.rmtree(scratch)


def _is_vacant(path: Path) -> bool:
    return not os.path.lexists(path) or (path.is_dir() and os.access(path, os.R_OK) and not any(path.iterdir()))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror}). The output must be a folder that you may write to, "
            "with free space and none of its files open in another program."
        ) from error
