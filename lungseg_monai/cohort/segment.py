"""Lungs, infection and reports for one scan or many."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lungseg_monai.cohort.job import Job
from lungseg_monai.cohort.outcome import Outcome
from lungseg_monai.cohort.runner import Inputs, run_cohort
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import Segmentation
from lungseg_monai.core.scan import Scan
from lungseg_monai.reports.write import write_results
from lungseg_monai.scans.hounsfield import Pair


@dataclass(frozen=True, kw_only=True)
class SegmentJob(Job):
    command = "segment"

    threshold: float | None = None
    probabilities: bool = False
    uncertainty: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and not 0 < self.threshold < 1:
            raise InputError(f"The threshold is {self.threshold:g}. Give a probability between 0 and 1, such as 0.5.")

    def depends_on(self) -> dict[str, Any]:
        return {"threshold": self.threshold, "probabilities": self.probabilities, "uncertainty": self.uncertainty}

    def load(self) -> Callable[[Scan], Segmentation]:
        from lungseg_monai.inference.segmenter import Segmenter

        return Segmenter(
            self.find_bundle(),
            lungs_bundle=self.find_lungs_bundle(),
            device=self.device,
            threshold=self.threshold,
            probabilities=self.probabilities,
            uncertainty=self.uncertainty,
        )

    def write(self, result: Segmentation, folder: Path, case: str) -> None:
        write_results(result, folder, case=case)


def segment(
    inputs: Inputs,
    output: str | os.PathLike,
    *,
    bundle: str | Path = "infection",
    lungs_bundle: str | Path | None = None,
    trust: bool = False,
    series: str | int | None = None,
    window: Pair | None = None,
    rescale: Pair | None = None,
    threshold: float | None = None,
    probabilities: bool = False,
    uncertainty: bool = False,
    device: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> list[Outcome]:
    """Segment each scan into a folder of its own in ``output``, as ``lungseg segment`` does.

    Args:
        inputs: one path or many: DICOM folders or files, volumes, PNG or JPEG slices, or folders or zips of those.
        bundle: the infection model: a shipped bundle's name, or a bundle's folder or zip.
        lungs_bundle: a lungs model of your own, as a folder or zip.
        trust: let a bundle from elsewhere run its own Python code.
        series: the number or UID of the DICOM series to read.
        window: the HU that black and white stand for, in an input that does not hold HU.
        rescale: the slope and intercept that turn an input's values into HU.
        threshold: the probability above which a voxel is infected. By default the bundle's own.
        probabilities: also write a probability map for each class.
        uncertainty: also write an uncertainty map, and a range for each volume.
        device: ``cpu``, ``cuda`` or ``cuda:N``. By default a GPU, if there is one.
        scheduler: a Dask scheduler's address, to run the cases on its workers.
        force: also redo cases that are finished.
        progress: show progress on standard error.

    Returns:
        An outcome for each case. A bad case fails alone, and raises only if its ``report`` is asked for.

    Raises:
        InputError: if no case can be done, as with a bad bundle or an output that cannot be written.
    """
    job = SegmentJob(
        bundle=bundle,
        lungs_bundle=lungs_bundle,
        trust=trust,
        device=device,
        series=None if series is None else str(series),
        window=window,
        rescale=rescale,
        threshold=None if threshold is None else float(threshold),
        probabilities=probabilities,
        uncertainty=uncertainty,
    )
    return run_cohort(job, inputs, output, scheduler=scheduler, force=force, progress=progress)
