"""Whatever a few outlined slices show, in one scan or many."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungseg_monai.cohort.job import Job
from lungseg_monai.cohort.outcome import Outcome
from lungseg_monai.cohort.runner import Inputs, run_cohort
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.few_shot_result import FewShotResult
from lungseg_monai.reports.few_shot import write_few_shot
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.hounsfield import Pair

Supports = Iterable[tuple[str | os.PathLike, str | os.PathLike]]


def support_paths(supports: Supports) -> tuple[tuple[Path, Path], ...]:
    """Pairs of absolute paths that exist."""
    pairs = list(supports)
    if not pairs or any(isinstance(pair, str | os.PathLike) or len(pair) != 2 for pair in pairs):
        raise InputError("The supports are no list of (image, mask) pairs. Give at least one such pair.")
    for path in (path for pair in pairs for path in pair):
        if not os.path.exists(path):
            raise InputError(f"{path}: there is no such file or folder. Check the support's path.")
    return tuple((Path(os.path.abspath(image)), Path(os.path.abspath(mask))) for image, mask in pairs)


@dataclass(frozen=True, kw_only=True)
class FewShotJob(Job):
    command = "few-shot"

    supports: tuple[tuple[Path, Path], ...]

    def other_inputs(self) -> list[Path]:
        return [path for pair in self.supports for path in pair]

    def depends_on(self) -> dict[str, Any]:
        sources = [source for path in self.other_inputs() for source in find_cases([path], series=self.series)]
        return {"supports": [[str(source), source.fingerprint()] for source in sources]}

    def load(self) -> Callable[[Scan], FewShotResult]:
        from lungseg_monai.inference.few_shot import FewShotSegmenter

        reading = {"series": self.series, "window": self.window, "rescale": self.rescale}
        supports = [{"image": image, "mask": mask, **reading} for image, mask in self.supports]
        return FewShotSegmenter(supports, self.find_bundle(), device=self.device)

    def write(self, result: FewShotResult, folder: Path, case: str) -> None:
        write_few_shot(result, folder, case)


def few_shot(
    inputs: Inputs,
    output: str | os.PathLike,
    *,
    supports: Supports,
    bundle: str | Path = "fss_ncov",
    trust: bool = False,
    series: str | int | None = None,
    window: Pair | None = None,
    rescale: Pair | None = None,
    device: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> list[Outcome]:
    """Find what the supports show in each scan, as ``lungseg few-shot`` does.

    Args:
        supports: pairs of an image and its mask: a slice, or a scan that is outlined on a few axial slices.

    The other arguments and the outcomes are those of ``segment``. A bad support raises InputError.
    """
    job = FewShotJob(
        supports=support_paths(supports),
        series=None if series is None else str(series),
        window=window,
        rescale=rescale,
        bundle=bundle,
        trust=trust,
        device=device,
    )
    return run_cohort(job, inputs, output, scheduler=scheduler, force=force, progress=progress)
