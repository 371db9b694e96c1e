"""How a node is set up. Free of large imports, so that the command's help can show the defaults."""

import math
import re
import ssl
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Self

from lungseg_monai.core.errors import InputError

AE_TITLE = "LUNGSEG"
TIMEOUT_SECONDS = 60
"""How long a peer may stay silent."""


def check_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise InputError(f"{title!r} is no AE title. Give 1 to 16 ASCII characters, with no backslash.")
    return title.strip()


@dataclass(frozen=True)
class Caller:
    """Who may send: anyone in ``network`` or, with ``title``, only that AE there."""

    network: IPv4Network | IPv6Network
    title: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        title, at, place = text.rpartition("@")
        try:
            network = ip_network(place, strict=False)
        except ValueError:
            raise InputError(
                f"--allow {text}: holds no IP address. Give one such as CT1@192.0.2.7, 192.0.2.7 or 192.0.2.0/24."
            ) from None
        return cls(network, check_title(title) if at else None)


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files. ``key`` may be left out if it is in ``certificate``; ``authority`` is what peers are checked by."""

    certificate: Path | None = None
    key: Path | None = None
    authority: Path | None = None

    def __post_init__(self) -> None:
        if self.key and not self.certificate:
            raise InputError(f"{self.key}: a key is of no use alone. Give its certificate with --tls-cert.")
        if self.certificate or self.authority:
            self.client()  # A bad file is refused now, and not at the first connection.

    def client(self) -> ssl.SSLContext:
        return self._context(ssl.Purpose.SERVER_AUTH)

    def server(self) -> ssl.SSLContext | None:
        if not self.certificate:
            return None
        context = self._context(ssl.Purpose.CLIENT_AUTH)
        context.verify_mode = ssl.CERT_REQUIRED if self.authority else ssl.CERT_NONE
        return context

    def _context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(purpose, cafile=self.authority)
            if self.certificate:
                context.load_cert_chain(self.certificate, self.key, password="")  # Or it asks, and a service hangs.
        except OSError as error:
            files = ", ".join(str(path) for path in (self.certificate, self.key, self.authority) if path)
            raise InputError(
                f"{files}: cannot be used for TLS ({error.strerror}). Give PEM files, and a key with no password."
            ) from error
        return context


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `lungseg serve` that are not those of `segment`, under the same names."""

    output: Path
    port: int = 11112
    host: str = "127.0.0.1"
    ae_title: str = AE_TITLE
    allow: tuple[Caller, ...] = ()
    tls: Tls = Tls()
    quiet_time: float = 10
    keep_days: float = 7
    max_associations: int = 10
    max_image_mb: float = 1000
    max_study_mb: float = 20_000
    min_free_mb: float = 1000

    def __post_init__(self) -> None:
        check_title(self.ae_title)
        if not 0 <= self.port < 2**16:
            raise InputError(f"--port {self.port}: is no port. Give one from 1 to 65535, or 0 for any that is free.")
        for name in ("quiet_time", "max_associations", "max_image_mb", "max_study_mb", "keep_days", "min_free_mb"):
            value, may_be_zero = getattr(self, name), name in ("keep_days", "min_free_mb")
            if not math.isfinite(value) or value < 0 or (value == 0 and not may_be_zero):
                cure = "0 or more" if may_be_zero else "more than 0"
                raise InputError(f"--{name.replace('_', '-')} {value:g}: is out of range. Give {cure}.")
        try:
            loopback = ip_address(self.host).is_loopback
        except ValueError:
            raise InputError(f"--host {self.host}: is no IP address. Give one of this machine's own.") from None
        if not loopback and not self.allow:
            raise InputError(
                f"--host {self.host}: other machines can reach that address. Name those that may send, with --allow."
            )

    def admits(self, host: str, title: str | None = None) -> bool:
        """Whether a caller is let in. Without ``title``, whether any from that address could be."""
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        if not self.allow:
            return address.is_loopback
        return any(address in one.network and (title is None or one.title in (None, title)) for one in self.allow)
