"""The Python calls, which ``lungseg_monai`` exports."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lungseg_monai.cohort.job import Job
from lungseg_monai.cohort.outcome import Outcome
from lungseg_monai.cohort.runner import Inputs, run_cohort
from lungseg_monai.core.errors import InputError
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.summary import Report, summarise
from lungseg_monai.scans.hounsfield import Pair
from lungseg_monai.scans.images import take_image
from lungseg_monai.scans.read import scan_of

Supports = Iterable[tuple[str | os.PathLike, str | os.PathLike]]


def segment(
    inputs: Inputs,
    output: str | os.PathLike,
    *,
    bundle: str | Path = "infection",
    lungs_bundle: str | Path | None = None,
    lungs: str | Path | None = None,
    lobes: str | Path | None = None,
    infection: str | Path | None = None,
    trust: bool = False,
    series: str | int | None = None,
    window: Pair | None = None,
    rescale: Pair | None = None,
    threshold: float | None = None,
    probabilities: bool = False,
    uncertainty: bool = False,
    anonymous: bool = False,
    empty_frames: bool = False,
    compress_seg: bool = False,
    device: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> list[Outcome]:
    """Segment each scan into a folder of its own in ``output``, as ``lungseg segment`` does.

    >>> import lungseg_monai
    >>> (case,) = lungseg_monai.segment("chest.nii.gz", "out", progress=False)
    >>> case.status, (case.folder / "report.html").exists(), case.report["infection_percent"] > 0
    ('done', True, True)

    Args:
        inputs: one path or many: DICOM folders or files, volumes, PNG or JPEG slices, or folders or zips of those.
        bundle: the infection model: a shipped bundle's name, or a bundle's folder or zip.
        lungs_bundle: a lungs model of your own, as a folder or zip.
        lungs, lobes, infection: masks that stand in for the model: a file, or a folder of files named as the cases.
        trust: let a bundle from elsewhere run its own Python code.
        series: the number or UID of the DICOM series to read.
        window: the HU that black and white stand for, in an input that does not hold HU.
        rescale: the slope and intercept that turn an input's values into HU.
        threshold: the probability above which a voxel is infected. By default the bundle's own.
        probabilities: also write a probability map for each class.
        uncertainty: also write an uncertainty map, and a range for each volume.
        anonymous: keep the patient out of every file that is not DICOM, and out of the cases' names.
        empty_frames: give each segment of ``seg.dcm`` a frame on every slice, which some viewers need.
        compress_seg: deflate ``seg.dcm``, which some programs then cannot read.
        device: ``cpu``, ``cuda`` or ``cuda:N``. By default a GPU, if there is one.
        scheduler: a Dask scheduler's address, to run the cases on its workers.
        force: also redo cases that are finished.
        progress: show progress on standard error.

    Returns:
        An outcome for each case. A bad case fails alone, and raises only if its ``report`` is asked for.

    Raises:
        InputError: if no case can be done, as with a bad bundle or an output that cannot be written.
    """
    job = Job(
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
        lungs=lungs,
        lobes=lobes,
        infection=infection,
        anonymous=anonymous,
        empty_frames=empty_frames,
        compress_seg=compress_seg,
    )
    return run_cohort(job, inputs, output, scheduler=scheduler, force=force, progress=progress)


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
    anonymous: bool = False,
    empty_frames: bool = False,
    compress_seg: bool = False,
    device: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = True,
) -> list[Outcome]:
    """Find what the supports show in each scan, as ``lungseg few-shot`` does.

    >>> import lungseg_monai
    >>> supports = [("chest.nii.gz", "outlines.nii.gz")]
    >>> (case,) = lungseg_monai.few_shot("chest.nii.gz", "out", supports=supports, progress=False)
    >>> case.report["own_slices"], case.report["mask_ml"] > 0
    (1, True)

    Args:
        supports: pairs of an image and its mask: a slice, or a scan that is outlined on a few axial slices.
            A scan that is its own support is filled in.

    The other arguments and the outcomes are those of ``segment``. A bad support raises InputError.
    """
    job = Job(
        supports=support_paths(supports),
        series=None if series is None else str(series),
        window=window,
        rescale=rescale,
        anonymous=anonymous,
        empty_frames=empty_frames,
        compress_seg=compress_seg,
        bundle=bundle,
        trust=trust,
        device=device,
    )
    return run_cohort(job, inputs, output, scheduler=scheduler, force=force, progress=progress)


def support_paths(supports: Supports) -> tuple[tuple[Path, Path], ...]:
    """Pairs of absolute paths that exist."""
    pairs = list(supports)
    if not pairs or any(isinstance(pair, str | os.PathLike) or len(pair) != 2 for pair in pairs):
        raise InputError("The supports are no list of (image, mask) pairs. Give at least one such pair.")
    for path in (path for pair in pairs for path in pair):
        if not os.path.exists(path):
            raise InputError(f"{path}: there is no such file or folder. Check the support's path.")
    return tuple((Path(os.path.abspath(image)), Path(os.path.abspath(mask))) for image, mask in pairs)


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageResult:
    """Masks as uint8 arrays with the shape and the order of axes of the image's own voxels, and the report.

    Args:
        lungs: 1 is the patient's right lung, and 2 the left.
        lobes: 1 to 3 are the right upper, middle and lower lobe, and 4 and 5 the left upper and lower.
        effusion: 1 is pleural effusion. It and ``lobes`` are None for a single slice or a thin stack.
        infection: 1 is ground-glass and 2 consolidation, unless ``report["labels"]`` says otherwise.
        report: what ``report.json`` would hold.
    """

    lungs: np.ndarray
    lobes: np.ndarray | None = None
    effusion: np.ndarray | None = None
    infection: np.ndarray
    report: Report


def segment_image(
    image: Any,
    affine: Any = None,
    *,
    bundle: str | Path = "infection",
    lungs_bundle: str | Path | None = None,
    trust: bool = False,
    window: Pair | None = None,
    rescale: Pair | None = None,
    threshold: float | None = None,
    device: str | None = None,
) -> ImageResult:
    """Segment a scan that is in memory. Nothing is written, and the models stay loaded for the next call.

    >>> import lungseg_monai, nibabel
    >>> image = nibabel.load("chest.nii.gz")
    >>> result = lungseg_monai.segment_image(image)
    >>> result.infection.shape == image.shape, result.report["infection_percent"] > 0
    (True, True)

    Args:
        image: a nibabel, ITK or SimpleITK image, a MONAI ``MetaTensor``, or an array, in Hounsfield units.
        affine: for an array, the 4 x 4 matrix from its indices to RAS millimetres, as in NIfTI.

    The other arguments are those of :func:`segment`.

    Raises:
        InputError: if the image cannot be measured, with the cause.
    """
    taken = take_image(image, affine)
    scan = scan_of(taken.volume, "image", window=window, rescale=rescale)
    result = Job(bundle=bundle, lungs_bundle=lungs_bundle, trust=trust, threshold=threshold, device=device).load()(scan)
    masks = {name: taken.arrange(result.scan.grid.to_stored(found.voxels)) for name, found in result.maps.items()}
    report = summarise(result, measure(result), scan.name)
    return ImageResult(**{name: mask.copy(order="K") for name, mask in masks.items()}, report=report)
