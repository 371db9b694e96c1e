"""What a cohort run does to each scan."""

import logging
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from lungseg_monai import __version__
from lungseg_monai.bundle.locate import bundle_digest, find_bundle, lungs_bundle_of, shipped_names
from lungseg_monai.cohort.receipt import digest
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.hounsfield import Pair, check_options
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.source import Source

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """A job travels to Dask workers, so its fields are plain values. Only ``load`` may import torch."""

    command: ClassVar[str]
    """Two commands never replace each other's results."""

    bundle: str | Path
    lungs_bundle: str | Path | None = None
    trust: bool = False
    device: str | None = None
    series: str | None = None
    window: Pair | None = None
    rescale: Pair | None = None

    def __post_init__(self) -> None:
        check_options(self.window, self.rescale)

    @abstractmethod
    def depends_on(self) -> dict[str, Any]:
        """What a result depends on besides its scan and the fields above, as JSON values. A change redoes it."""

    @abstractmethod
    def load(self) -> Callable[[Scan], Any]:
        """Load the models, once a process, and return what turns a scan into a result."""

    @abstractmethod
    def write(self, result: Any, folder: Path, case: str) -> None:
        """Write a result into an empty folder, as files with ``report.json`` among them."""

    def other_inputs(self) -> list[Path]:
        """Files that the job reads besides the scans. A run never moves or replaces them."""
        return []

    def portable(self) -> Self:
        """The same job for a process in another folder."""
        given = {"bundle": self.bundle, "lungs_bundle": self.lungs_bundle}
        paths: dict[str, Any] = {
            key: os.path.abspath(at) for key, at in given.items() if at and at not in shipped_names()
        }
        return replace(self, **paths)

    def find_bundle(self) -> Path:
        return find_bundle(self.bundle, trust=self.trust)

    def find_lungs_bundle(self) -> Path | None:
        return find_bundle(self.lungs_bundle, trust=self.trust) if self.lungs_bundle else None

    def read(self, source: Source) -> Scan:
        return read_scan(source, series=self.series, window=self.window, rescale=self.rescale)

    def recipe(self) -> str:
        """A digest of all that a result depends on besides its scan."""
        values = [None if pair is None else [float(value) for value in pair] for pair in (self.window, self.rescale)]
        bundle = self.find_bundle()
        models = [bundle_digest(bundle), bundle_digest(self.find_lungs_bundle() or lungs_bundle_of(bundle))]
        return digest([__version__, self.command, self.series, values, models, self.depends_on()])


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Log how long a step takes, with nothing that names the case. Also a decorator."""
    start = time.perf_counter()
    yield
    logger.info("%s took %.2f s", name, time.perf_counter() - start)
