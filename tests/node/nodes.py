"""A node and a PACS in the tests' own process, on loopback, and small studies to send them."""

import json
import socket
import time
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from pydicom import dcmread, uid
from pynetdicom import AE, AllStoragePresentationContexts, evt

from lungseg_monai.cohort.job import Job
from lungseg_monai.core.errors import InputError
from lungseg_monai.node.destinations import parse_destination
from lungseg_monai.node.service import running
from lungseg_monai.node.settings import Settings
from lungseg_monai.node.spool import Spool, case_name
from tests.dicom_files import series
from tests.reports.phantom import SPACING, arrays, result_of

LOOPBACK = "127.0.0.1"
PATIENT = {"patient": "MRN4711", "PatientName": "Lovelace^Ada"}
WHOLE_ML, NOTE = 600, uid.KeyObjectSelectionDocumentStorage


@dataclass(frozen=True, kw_only=True)
class BoxJob(Job):
    """Finds the lungs of the chest of boxes by their values, and writes all that `segment` does."""

    def load(self):
        return self.find

    def find(self, scan, given=None):
        lungs = np.isin(scan.hu, (-850, -400)) * np.where(np.arange(scan.hu.shape[2]) < 20, 1, 2).astype(np.uint8)
        if not lungs.any():
            raise InputError(f"{scan.name}: no lungs were found.")
        return result_of(scan, lungs, (scan.hu == -400).astype(np.uint8)).with_maps(**given or {})


def chest(study=1, hu=None, **options):
    """13 slices, with 600 ml of lung. The first 7 have 320 ml."""
    return series(arrays()[0] if hu is None else hu, spacing=SPACING, study=study, **PATIENT | options)


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.03)
    return found


def free_port():
    with socket.create_server((LOOPBACK, 0)) as taken:
        return taken.getsockname()[1]


def associate(port, datasets=(), *, title="CT1", called="LUNGSEG", source=LOOPBACK, tls=None):
    ae = AE(title)
    ae.add_requested_context("1.2.840.10008.1.1")
    for kind, syntax in {(one.SOPClassUID, one.file_meta.TransferSyntaxUID) for one in datasets}:
        ae.add_requested_context(kind, syntax)
    quick = (evt.EVT_CONN_OPEN, lambda event: event.assoc.dul.socket.socket.setsockopt(6, socket.TCP_NODELAY, 1))
    options = {"bind_address": (source, 0), "tls_args": tls and (tls, LOOPBACK), "evt_handlers": [quick]}
    return ae.associate(LOOPBACK, port, ae_title=called, **options)


@dataclass
class Site:
    """What a test sees of a node."""

    out: object
    port: int

    def store(self, datasets):
        """The status of each C-STORE; None where there was no answer."""
        association = associate(self.port, datasets)
        statuses = [association.send_c_store(one).get("Status") for one in datasets if association.is_established]
        association.release()
        return statuses

    def answers(self, **caller):
        association = associate(self.port, **caller)
        answered = association.is_established and association.send_c_echo().get("Status") == 0
        association.release()
        return answered

    def record(self, images):
        return Spool(self.out).record(case_name(images[0]))

    def reaches(self, state, images):
        return until(lambda: (record := self.record(images)).state == state and record.received and record)

    def finishes(self, images, state="done"):
        assert self.store(images) == [0] * len(images)
        return self.reaches(state, images)

    def folder(self, images):
        return self.out / (self.record(images).folder or case_name(images[0]))

    def report(self, images):
        return json.loads((self.folder(images) / "report.json").read_bytes())

    def lung_ml(self, images):
        return self.report(images)["lung_ml"]

    def results(self, images):
        return {one.SOPInstanceUID: one for one in map(dcmread, self.folder(images).glob("*.dcm"))}


@contextmanager
def node(out, *destinations, job=None, **options):
    settings = Settings(**{"output": out, "port": 0, "quiet_time": 0.5, "min_free_mb": 0} | options)
    destinations = [parse_destination(name, tls=settings.tls) for name in destinations]
    with running(job or BoxJob(), settings, destinations, prepare=lambda job: None) as started:
        yield Site(out, started.port)
    assert not started.broken.is_set()


class Pacs:
    """Keeps what it is sent. ``statuses`` has the answer for each class that it does not store."""

    def __init__(self):
        self.port, self.stored, self.statuses = free_port(), [], {}
        self.name = f"PACS@{LOOPBACK}:{self.port}"

    @contextmanager
    def up(self, tls=None, without=(), syntaxes=None):
        ae = AE("PACS")
        ae.require_called_aet = True
        for kind in {one.abstract_syntax for one in AllStoragePresentationContexts} - set(without):
            ae.add_supported_context(kind, syntaxes)
        handlers = [(evt.EVT_C_STORE, self._store)]
        ae.start_server((LOOPBACK, self.port), block=False, ssl_context=tls, evt_handlers=handlers)
        try:
            yield self
        finally:
            ae.shutdown()

    def of(self, images):
        return [one for one in self.stored if one.StudyInstanceUID == images[0].StudyInstanceUID]

    def uids(self, images):
        return sorted(one.SOPInstanceUID for one in self.of(images))

    def _store(self, event):
        if not (status := self.statuses.get(event.request.AffectedSOPClassUID, 0)):
            event.dataset.file_meta = event.file_meta
            self.stored.append(event.dataset)
        return status


def withdrawn(note):
    return sorted(
        item.ReferencedSOPInstanceUID
        for series in note.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
        for item in series.ReferencedSOPSequence
    )
