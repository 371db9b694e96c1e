"""The listening side: C-ECHO and C-STORE, for the callers that are allowed and within the limits."""

import logging
import shutil
import socket
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import BaseServer
from typing import Any

from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, evt
from pynetdicom.dsutils import encode_file_meta
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.transport import ThreadedAssociationServer

from lungseg_monai.cohort.receipt import flush
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import drafting
from lungseg_monai.core.text import printable
from lungseg_monai.node.settings import TIMEOUT_SECONDS, Settings
from lungseg_monai.node.spool import Spool, StudyTooLarge
from lungseg_monai.reports.summary import SOFTWARE
from lungseg_monai.scans.dicom.header import read_header, text
from lungseg_monai.scans.files import File

logger = logging.getLogger(__name__)

# Of those that a caller offers for one class, the first here is taken. So it is never made to compress with loss.
SYNTAXES = (
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless),
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian),
    *(uid.ExplicitVRBigEndian, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL),
    *(uid.JPEG2000, uid.HTJ2K, uid.JPEGLSNearLossless, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit),
)
SUCCESS, OUT_OF_RESOURCES, NOT_OF_ITS_CLASS, NOT_UNDERSTOOD = 0x0000, 0xA700, 0xA900, 0xC000  # PS3.4, B.2.3
_UNKNOWN_CALLER = (1, 1, 3)  # PS3.8, 9.3.4: rejected for good, by the user, for the calling AE title.
_PDU_BYTES = 2**17
_LONGEST_PDU = 2**24  # Some callers ignore the size that was agreed.


class Receiver:
    def __init__(self, spool: Spool, settings: Settings) -> None:
        """Takes the port at once, so that a wrong one is refused before the models load."""
        self._spool, self._settings = spool, settings
        self._ae = ae = AE(settings.ae_title)
        ae.require_called_aet, ae.maximum_associations = True, settings.max_associations
        ae.maximum_pdu_size, ae.network_timeout = _PDU_BYTES, TIMEOUT_SECONDS
        ae.add_supported_context(Verification)
        for context in AllStoragePresentationContexts:  # A PACS that forwards a study stops at a class that is refused.
            ae.add_supported_context(str(context.abstract_syntax), list(SYNTAXES))
        handlers: list[Any] = [
            (evt.EVT_CONN_OPEN, self._meter),
            (evt.EVT_REQUESTED, self._admit),
            (evt.EVT_REJECTED, self._rejected),
            (evt.EVT_C_STORE, self._store),
        ]
        address = settings.host, settings.port
        try:
            self._server = ae.make_server(address, evt_handlers=handlers, server_class=_Server, settings=settings)
        except OSError as error:
            raise InputError(
                f"{settings.host}:{settings.port}: cannot be listened on ({error.strerror}). "
                "Give a free --port, and a --host of this machine's."
            ) from error
        self.port: int = self._server.server_address[1]

    @contextmanager
    def serving(self) -> Iterator[None]:
        threading.Thread(target=self._server.serve_forever, name="lungseg-listen", daemon=True).start()
        try:
            yield
        finally:
            BaseServer.shutdown(self._server)  # pynetdicom's own is for the servers that its AE has started.
            self._ae.shutdown()

    def close(self) -> None:
        self._server.server_close()

    def _meter(self, event: evt.Event) -> None:
        """pynetdicom holds an object in memory until it is whole, and takes any length that a peer names."""
        link: Any = event.assoc.dul.socket
        receive, most = link.recv, self._settings.max_image_mb * 1e6
        link.unanswered = 0

        def metered(count: int) -> bytearray:
            link.unanswered += count
            if count > _LONGEST_PDU or link.unanswered > most:
                limit = "16 MiB in a PDU" if count > _LONGEST_PDU else "--max-image-mb"
                logger.warning("%s: cut off, as it sent more than %s", _caller(event), limit)
                link.close()
                raise ConnectionAbortedError
            return receive(count)

        link.recv = metered

    def _admit(self, event: evt.Event) -> None:
        peer: Any = event.assoc.requestor
        peer.ae_title = peer.primitive.calling_ae_title
        if not self._settings.admits(peer.address, peer.ae_title):
            logger.warning("%s: turned away, as --allow does not name it", _caller(event))
            event.assoc.acse.send_reject(*_UNKNOWN_CALLER)
            event.assoc.kill()

    def _rejected(self, event: evt.Event) -> None:
        answer: Any = event.assoc.acceptor.primitive
        logger.warning("%s: turned away (%s)", _caller(event), answer.reason_str)

    def _store(self, event: evt.Event) -> Dataset:
        event.assoc.dul.socket.unanswered = 0  # type: ignore[union-attr]
        try:
            status, cause = self._keep(event)
        except StudyTooLarge:
            status, cause = OUT_OF_RESOURCES, "its study is past --max-study-mb"
        except OSError as error:
            status, cause = OUT_OF_RESOURCES, f"it cannot be stored ({error.strerror})"
        answer = Dataset()
        answer.Status = status
        if cause:
            logger.warning("%s: an image was refused, as %s", _caller(event), cause)
            answer.ErrorComment = cause.encode("ascii", "replace")[:64].decode()
        return answer

    def _keep(self, event: evt.Event) -> tuple[int, str]:
        settings, encoded = self._settings, event.encoded_dataset(include_meta=False)
        if shutil.disk_usage(self._spool.scratch).free - len(encoded) < settings.min_free_mb * 1e6:
            return OUT_OF_RESOURCES, "the disk has less than --min-free-mb free"
        if event.context.transfer_syntax.is_deflated and _inflates_past(encoded, settings.max_image_mb * 1e6):
            return OUT_OF_RESOURCES, "it inflates past --max-image-mb"
        with drafting(self._spool.scratch) as folder:
            file = folder / "image"
            with file.open("wb") as stream:
                stream.writelines([bytes(128), b"DICM", encode_file_meta(event.file_meta), encoded])
            try:
                header = read_header(File(file))
            except InputError:
                header = None
            if header is None:
                return NOT_UNDERSTOOD, "it is damaged or cut off"
            if text(header.dataset, "Manufacturer") == SOFTWARE and not header.has_ct_class:
                return SUCCESS, ""  # One of our results, which the PACS has routed back.
            if not (text(header.dataset, "StudyInstanceUID") and text(header.dataset, "SOPInstanceUID")):
                return NOT_OF_ITS_CLASS, "it lacks its study's UID or its own"
            flush(file)
            self._spool.store(file, header.dataset, caller=_caller(event), most_bytes=settings.max_study_mb * 1e6)
        return SUCCESS, ""


class _Server(ThreadedAssociationServer):
    """Reads nothing from an address that is not allowed, and lets no caller's TLS handshake hold up another's."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, *args: Any, settings: Settings, **kwargs: Any) -> None:
        self._settings, self._tls = settings, settings.tls.server()
        self._opening: set[socket.socket] = set()
        super().__init__(*args, **kwargs)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not self._settings.admits(client_address[0]):
            logger.warning("%s: turned away, as --allow does not name it", client_address[0])
            return False
        # Up to twice the limit, a caller is still told in DICOM's terms to try later.
        if len(self._opening) + len(self.active_associations) > 2 * self._settings.max_associations:
            logger.warning("%s: turned away, as there are too many connections", client_address[0])
            return False
        self._opening.add(request)
        return True

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            request.settimeout(TIMEOUT_SECONDS)
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = self._tls.wrap_socket(request, server_side=True) if self._tls else request
            super().finish_request(link, client_address)
        except OSError as error:
            logger.warning("%s: turned away (%s)", client_address[0], printable(str(error)))
            request.close()
        finally:
            self._opening.discard(request)


def _caller(event: evt.Event) -> str:
    return printable(f"{event.assoc.requestor.ae_title}@{event.assoc.requestor.address}".removeprefix("@"))


def _inflates_past(deflated: bytes, most: float) -> bool:
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    try:
        for start in range(0, len(deflated), 2**14):  # Each piece gives 17 MB at most.
            if (size := size + len(inflater.decompress(deflated[start : start + 2**14]))) > most:
                return True
    except zlib.error:
        pass  # Reading its header will refuse it.
    return False
