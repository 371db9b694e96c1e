"""A bundle as the server offers it: the one that was given and, once there is one, its trained successor."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from lungseg_monai.bundle.formats import read_config
from lungseg_monai.bundle.loaded import Bundle, Case, open_bundle
from lungseg_monai.bundle.locate import find_bundle, read_metadata
from lungseg_monai.core.result import INFECTION_LABELS, LOBE_LABELS, LUNG_LABELS
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.scans.names import safe_name
from lungseg_monai.scans.read import read_scan

LUNGS_TAG, INFECTION_TAG = "final-lungs", "final-infection"
_TAGS = {
    LUNGS_TAG: LUNG_LABELS,
    INFECTION_TAG: INFECTION_LABELS,
    "final-chest": LUNG_LABELS | {3: "effusion"},
    "final-lobes": LOBE_LABELS,
}


@dataclass(frozen=True, kw_only=True)
class Served:
    """
    Args:
        source: the bundle that was given. Nothing writes to it.
        trained: where training leaves its bundle.
        reading: ``series``, ``window`` and ``rescale`` for every scan.
    """

    name: str
    source: Path
    trained: Path
    device: str | None = None
    trust: bool = False
    reading: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def description(self) -> str:
        return read_metadata(self.source).get("description", self.name)

    def config(self, name: str) -> dict[str, Any]:
        return read_config(self.source, name)

    @cached_property
    def labels(self) -> dict[int, str]:
        """Empty for a few-shot model, whose classes are whatever the user outlines."""
        return dict(sorted((int(value), name) for value, name in self.config("inference").get("labels", {}).items()))

    @property
    def tag(self) -> str:
        """The tag of the labels that it learns from. Models with the same classes share one."""
        known = (tag for tag, labels in _TAGS.items() if labels == self.labels)
        return next(known, safe_name("final-classes-" + "+".join(self.labels.values())))

    def root(self) -> Path:
        """The bundle in use. The studies folder may come from elsewhere, so a bundle in it is checked as well."""
        return find_bundle(self.trained, trust=self.trust) if self.trained.is_dir() else self.source

    def open(self) -> Bundle:
        return open_bundle(self.root(), self.device)

    def read(self, path: str) -> Scan:
        return read_scan(path, **self.reading)

    def run(self, path: str) -> Case:
        return self.open().run({"image": check_scan(self.read(path))})

    def note(self, *parts: str) -> Path:
        """A place for the server's own files about this model, beside the trained bundle and not in it."""
        return self.trained.parent.joinpath(".server", self.trained.name, *parts)
