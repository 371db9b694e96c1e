"""Names and keys that tell cases and patients apart, and that lead nowhere without the output folder's secret."""

import hmac
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungseg_monai.core.files import replacing


@dataclass(frozen=True)
class Secret:
    value: bytes

    @classmethod
    def at(cls, path: Path) -> Secret:
        """Made on first use. Call with the output's lock held."""
        if not (path.exists() and path.stat().st_size):
            with replacing(path) as draft:
                draft.write_text(secrets.token_hex(32))
        return cls(path.read_bytes())

    def sign(self, message: str) -> str:
        return hmac.new(self.value, message.encode(), "sha256").hexdigest()

    @property
    def mark(self) -> str:
        """Keys that another secret made cannot be matched with this one's."""
        return self.sign("mark")[:8]

    def hide(self, visit: dict[str, Any] | None) -> dict[str, Any] | None:
        """A visit with its patient as a key, and with each patient's days counted from a secret day of their own."""
        if not (visit and visit["patient"]):
            return None
        signed = self.sign(visit["patient"])
        day = None if visit["day"] is None else visit["day"] + int(signed[-8:], 16)
        return {"patient": f"p-{signed[:12]}", "day": day, "secret": self.mark}
