"""A study's files to one checked scan."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.dicom.choice import RULE, choose_series, rivals
from lungseg_monai.scans.dicom.frames import Frame
from lungseg_monai.scans.dicom.geometry import stack_grid
from lungseg_monai.scans.dicom.header import text
from lungseg_monai.scans.dicom.pixels import decode_into
from lungseg_monai.scans.dicom.series import Series, Study, read_study
from lungseg_monai.scans.hounsfield import Pair, to_hounsfield
from lungseg_monai.scans.limits import check_size
from lungseg_monai.scans.source import Source


def read_dicom(source: Source, *, series: str | None, window: Pair | None, rescale: Pair | None) -> Scan:
    study = read_study(source.files)
    chosen = choose_series(source, study, series)
    name = f"{source}, series {chosen.label}"
    frames = [place[0] for place in chosen.places]
    check_size(name, (*frames[0].size, len(frames)))
    _check_whole(chosen, study)
    grid, warnings = stack_grid(name, frames)
    _check_repeats(name, chosen.places)

    values = np.empty(grid.upright_shape, np.int16)
    decode_into(list(grid.to_stored(values).T), frames, rescale)
    hu, value_warnings = to_hounsfield(name, values, window=window, in_place=True)

    by_rule = series is None and len(study.series) > 1
    return Scan(
        name=source.name,
        kind="dicom",
        hu=hu,
        grid=grid,
        series=_describe(chosen, f"the rule ({RULE})" if by_rule else "--series" if series else "the only series"),
        warnings=(*warnings, *value_warnings, *_warnings(chosen, study, by_rule)),
        headers=tuple(header.dataset for header in dict.fromkeys(frame.header for frame in frames)),
    )


def _check_whole(chosen: Series, study: Study) -> None:
    """A damaged file among the series' own may be its first or last slice, whose loss would leave no gap."""
    folders = {frame.header.file.folder for frame in chosen.frames}
    for file, error in study.damaged.items():
        if file.folder in folders:
            raise InputError(f"{error} If it is no part of the scan, remove it.") from error


def _check_repeats(name: str, places: Sequence[Sequence[Frame]]) -> None:
    """Of several images at one position, the first will do if they are copies, or where two passes meet."""
    only_seams = sum(len(place) > 1 for place in places) <= len(places) / 4
    for first, *others in places:
        for other in others:
            if only_seams and other.acquisition != first.acquisition:
                continue
            pair = np.empty((2, *first.size[::-1]), np.int16)
            decode_into(list(pair), [first, other])
            if not np.array_equal(*pair):
                raise InputError(
                    f"{name}: {first.header.file.name} and {other.header.file.name} hold different images at one "
                    "position, so the series mixes scans or phases. Export one of them alone."
                )


def _describe(series: Series, chosen_by: str) -> dict[str, Any]:
    described = {
        "format": "DICOM",
        "number": series.label,
        "description": series.description,
        "uid": series.uid,
        "plane": series.plane,
        "slices": len(series.places),
        "thickness_mm": series.frames[0].thickness,
        "kernel": text(series.dataset, "ConvolutionKernel"),
        "manufacturer": text(series.dataset, "Manufacturer"),
        "chosen_by": chosen_by,
    }
    return {key: value for key, value in described.items() if value}


def _warnings(chosen: Series, study: Study, by_rule: bool) -> list[str]:
    repeats = len(chosen.frames) - len(chosen.places)
    unread = len(study.damaged) + len(study.foreign)
    others = ", ".join(one.label for one in rivals(chosen, study)[:10]) if by_rule else ""
    lossy = text(chosen.dataset, "LossyImageCompression") == "01"
    uids = len({text(frame.header.dataset, "SeriesInstanceUID") for frame in chosen.frames})
    notes = [
        (uids > 1, f"The slices have {uids} different series UIDs. They form one stack, and were read as one scan."),
        (chosen.strays, f"Images of the series in another plane or size were left out: {chosen.strays}."),
        (repeats, f"Repeated slices were left out: {repeats}."),
        (unread, f"Files that could not be read as DICOM were left out: {unread}."),
        (others, f"Series {chosen.label} was read, but {others} would do as well. Choose with --series."),
        (lossy, "The images were compressed with loss, which may change the result."),
    ]
    return [note for applies, note in notes if applies]
