"""What a cohort run does to each scan."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from lungseg_monai import __version__
from lungseg_monai.bundle.locate import bundle_digest, find_bundle, shipped_names
from lungseg_monai.cohort.receipt import digest
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum
from lungseg_monai.core.result import Result
from lungseg_monai.core.scan import Scan
from lungseg_monai.core.threads import side_by_side
from lungseg_monai.inference.locate import GUIDES, find_stages
from lungseg_monai.reports.previews import write_previews
from lungseg_monai.scans.files import snap_table
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.hounsfield import Pair, check_options
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.source import Source

logger = logging.getLogger(__name__)

Compute = Callable[..., Result]
"""Takes a scan and, if there are any, the maps that stand in for their models."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """The options of `segment` or, with ``supports``, of `few-shot`.

    A job travels to Dask workers, so its fields are plain values. Only ``load`` may import torch.
    """

    bundle: str | Path = "infection"
    lungs_bundle: str | Path | None = None
    supports: tuple[tuple[Path, Path], ...] = ()
    trust: bool = False
    device: str | None = None
    series: str | None = None
    window: Pair | None = None
    rescale: Pair | None = None
    threshold: float | None = None
    probabilities: bool = False
    uncertainty: bool = False
    lungs: str | Path | None = None
    lobes: str | Path | None = None
    infection: str | Path | None = None
    anonymous: bool = False
    empty_frames: bool = False
    compress_seg: bool = False

    def __post_init__(self) -> None:
        check_options(self.window, self.rescale)
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"The threshold is {self.threshold:g}. Give a probability between 0 and 1, such as 0.5.")

    @property
    def command(self) -> str:
        """Two commands never replace each other's results."""
        return "few-shot" if self.supports else "segment"

    @property
    def masks(self) -> dict[str, str | Path]:
        """By map, the file or folder whose masks stand in for its model."""
        given = {"lungs": self.lungs, "lobes": self.lobes, "infection": self.infection}
        return {name: path for name, path in given.items() if path is not None}

    def stages(self) -> list[Path]:
        """The folders of the job's bundles, each of which has passed the checks on a bundle from elsewhere."""
        return find_stages(self.bundle, "mask" if self.supports else "infection", self.lungs_bundle, trust=self.trust)

    def load(self) -> Compute:
        """Load the models, once a process, and return what turns a scan into a result."""
        from lungseg_monai.inference.segmenter import Segmenter

        first, *_, last = self.stages()
        reading = {"series": self.series, "window": self.window, "rescale": self.rescale}
        return Segmenter(
            last,
            lungs_bundle=first if self.lungs_bundle else None,
            supports=[{"image": image, "mask": mask, **reading} for image, mask in self.supports] or None,
            device=self.device,
            threshold=self.threshold,
            probabilities=self.probabilities,
            uncertainty=self.uncertainty,
        )

    def read(self, source: Source) -> Scan:
        return read_scan(source, series=self.series, window=self.window, rescale=self.rescale)

    def prepare_writing(self, source: Source) -> None:
        """Import what ``write`` will need. A run does so while the networks work, and not at all if it skips."""
        from lungseg_monai.reports.write import prepare

        prepare(dicom=source.kind == "dicom")

    def write(self, result: Result, folder: Path, case: str) -> None:
        """Write a result into an empty folder, as files with ``report.json`` among them."""
        from lungseg_monai.reports.write import write_results

        options = {"anonymous": self.anonymous, "empty_frames": self.empty_frames, "compress_seg": self.compress_seg}
        side_by_side(
            partial(write_results, result, folder, case=case, **options), partial(write_previews, result, folder)
        )

    def other_inputs(self) -> list[Path]:
        """Files that the job reads besides the scans. A run never moves or replaces them."""
        return [path for pair in self.supports for path in pair]

    def portable(self) -> Self:
        """The same job for a process in another folder."""
        given = {"bundle": self.bundle, "lungs_bundle": self.lungs_bundle}
        paths: dict[str, Any] = {
            key: os.path.abspath(at) for key, at in given.items() if at and at not in shipped_names()
        }
        return replace(self, **paths)

    def depends_on(self) -> dict[str, Any]:
        """What a result depends on besides its scan and the models, as JSON values. A change redoes it."""
        supports = [source for path in self.other_inputs() for source in find_cases([path], series=self.series)]
        tables = [table for _, mask in self.supports if (table := snap_table(mask)).is_file()]
        values = [None if pair is None else [float(value) for value in pair] for pair in (self.window, self.rescale)]
        return {
            "reading": [self.series, values],
            "supports": [*([str(source), source.fingerprint()] for source in supports), *map(checksum, tables)],
            "outputs": [self.threshold, self.probabilities, self.uncertainty, self.empty_frames, self.compress_seg],
        }

    def recipe(self) -> str:
        """A digest of all that a result depends on besides its scan."""
        bundles = [*self.stages(), *map(find_bundle, GUIDES if self.supports else ())]
        return digest([__version__, self.command, [*map(bundle_digest, bundles)], self.depends_on()])


@contextmanager
def timed(name: str) -> Iterator[None]:
    """Log how long a step takes, with nothing that names the case. Also a decorator."""
    start = time.perf_counter()
    yield
    logger.info("%s took %.2f s", name, time.perf_counter() - start)
