"""Where results are sent: a DICOM peer by C-STORE, or a DICOMweb server by STOW-RS."""

import os
import re
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from lungseg_monai.core.errors import InputError
from lungseg_monai.node.settings import AE_TITLE, TIMEOUT_SECONDS, Tls, check_title
from lungseg_monai.scans.files import reading

TOKEN_VARIABLE = "LUNGSEG_TOKEN"
_CONNECT_SECONDS = 10
_PEER = re.compile(r"(?P<tls>tls://)?(?P<title>[^@/]+)@(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>\d{1,5})")

Store = Callable[[Dataset], str]
"""Sends one object. Returns why it was refused, or nothing if it was stored."""


class Unreachable(Exception):
    """The destination takes nothing at present. The message is the cause."""


def read_result(path: Path) -> Dataset:
    with reading(path, "DICOM"):
        dataset = dcmread(path)
        if not (dataset.SOPClassUID and dataset.SOPInstanceUID and dataset.file_meta.TransferSyntaxUID):
            raise ValueError("it lacks a UID")
        return dataset


@dataclass(frozen=True, kw_only=True)
class DicomPeer:
    name: str
    title: str
    host: str
    port: int
    own_title: str
    tls: Tls | None

    @contextmanager
    def connect(self, datasets: Sequence[Dataset]) -> Iterator[Store]:
        """One association, in which any of ``datasets`` can be stored."""
        ae = AE(self.own_title)
        ae.connection_timeout, ae.network_timeout, ae.dimse_timeout = _CONNECT_SECONDS, None, 5 * TIMEOUT_SECONDS
        for kind, syntax in dict.fromkeys((one.SOPClassUID, one.file_meta.TransferSyntaxUID) for one in datasets):
            ae.add_requested_context(kind, syntax)  # On its own, so that a peer which can take it as it is does.
            if not syntax.is_compressed:
                ae.add_requested_context(kind, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
        try:
            association = ae.associate(
                self.host,
                self.port,
                ae_title=self.title,
                tls_args=(self.tls.client(), self.host) if self.tls else None,
                evt_handlers=[(evt.EVT_CONN_OPEN, _tune)],
            )
        except OSError as error:
            raise Unreachable(f"it cannot be reached ({error.strerror})") from error
        if association.is_rejected:
            answer: Any = association.acceptor.primitive
            raise Unreachable(f"it rejected the association ({answer.reason_str})")
        if not association.is_established and not association.rejected_contexts:
            raise Unreachable(f"it does not answer{', or TLS failed' if self.tls else ''}")

        def store(dataset: Dataset) -> str:
            if all(context.abstract_syntax != dataset.SOPClassUID for context in association.accepted_contexts):
                return f"it does not accept {dataset.SOPClassUID.name}"
            try:
                status = association.send_c_store(dataset).get("Status")
            except RuntimeError:
                status = None
            except ValueError:
                return f"it does not accept {dataset.file_meta.TransferSyntaxUID.name}"
            if status is None:
                raise Unreachable("the connection broke")
            if code_to_category(status) in ("Success", "Warning"):
                return ""
            # The peer's own comment is left out, as it may name the patient.
            return f"it answered 0x{status:04X} ({STORAGE_SERVICE_CLASS_STATUS.get(status, ('', 'unknown'))[1]})"

        try:
            yield store
        finally:
            association.release()


def _tune(event: evt.Event) -> None:
    """Without a timeout, a peer that stops reading would hold us for ever."""
    link = event.assoc.dul.socket.socket  # type: ignore[union-attr]
    assert link is not None
    link.settimeout(TIMEOUT_SECONDS)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


@dataclass(frozen=True, kw_only=True)
class WebServer:
    """``name`` is the service's URL, without ``login``."""

    name: str
    login: tuple[str, str] | None
    tls: Tls

    @contextmanager
    def connect(self, datasets: Sequence[Dataset]) -> Iterator[Store]:
        import requests
        from dicomweb_client import DICOMwebClient

        url, tls = urlsplit(self.name), self.tls
        try:  # To know, of a server that is down, that it has been given nothing.
            address = url.hostname, url.port or (443 if url.scheme == "https" else 80)
            socket.create_connection(address, _CONNECT_SECONDS).close()
        except OSError as error:
            raise Unreachable("it does not answer") from error

        def store(dataset: Dataset) -> str:
            try:
                answer = client.store_instances([dataset])
            except requests.HTTPError as error:
                response: Any = error.response
                cause = f"it answered HTTP {response.status_code}"
                if response.status_code in (400, 409, 413, 415, 500):  # These may be about this object alone.
                    return cause
                raise Unreachable(cause) from error
            except (OSError, ValueError, KeyError, SyntaxError) as error:
                raise Unreachable(f"the request failed ({type(error).__name__})") from error
            if answer.get("FailedSOPSequence"):
                return "it answered that it could not store it"
            if not answer.get("ReferencedSOPSequence"):  # A login page answers 200 too.
                raise Unreachable("its answer is not that of a DICOMweb server")
            return ""

        with requests.Session() as session:
            session.trust_env, session.max_redirects = False, 0  # Results go to the server named, and by no proxy.
            session.auth = self.login or requests.utils.get_netrc_auth(self.name)
            session.headers["Accept"] = "application/dicom+json"
            if token := os.environ.get(TOKEN_VARIABLE, "").strip():
                session.headers["Authorization"] = f"Bearer {token}"
            session.verify = str(tls.authority) if tls.authority else True
            if tls.certificate:
                session.cert = str(tls.certificate), str(tls.key or tls.certificate)
            client = DICOMwebClient(self.name, session, timeout=(_CONNECT_SECONDS, 5 * TIMEOUT_SECONDS))
            client.set_http_retry_params(retry=False)
            yield store


Destination = DicomPeer | WebServer


def parse_destination(text: str, *, own_title: str = AE_TITLE, tls: Tls | None = None) -> Destination:
    """``AE@HOST:PORT``, ``tls://AE@HOST:PORT``, or a DICOMweb service's URL, with or without its ``/studies``."""
    tls = tls or Tls()
    if (peer := _PEER.fullmatch(text)) and 0 < int(peer["port"]) < 2**16:
        title, host, port = check_title(peer["title"]), peer["host"].strip("[]"), int(peer["port"])
        secured = tls if peer["tls"] else None
        return DicomPeer(name=text, title=title, host=host, port=port, own_title=check_title(own_title), tls=secured)
    try:
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.query:
            name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/').removesuffix('/studies')}"
            login = (unquote(url.username), unquote(url.password or "")) if url.username else None
            return WebServer(name=name, login=login, tls=tls)
    except ValueError:
        pass
    shown = re.sub(r"(?<=://)[^/@]*:.*@", "", text)
    raise InputError(f"{shown}: is no destination. Give AE@HOST:PORT, tls://AE@HOST:PORT or a DICOMweb URL.")
