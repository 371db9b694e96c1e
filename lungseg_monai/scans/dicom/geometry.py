"""The grid of a stack of DICOM slices, from their true positions."""

from collections.abc import Sequence

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.dicom.frames import Frame
from lungseg_monai.scans.volume import LPS_TO_RAS, check_affine

ROUNDING_MM = 0.1  # Some scanners give positions to a tenth of a millimetre.


def stack_grid(name: object, frames: Sequence[Frame]) -> tuple[Grid, list[str]]:
    """The grid of frames that are sorted along their normal, one at each position; and warnings."""
    first = frames[0]
    if not first.placed:
        warning = "The slice has no position, orientation or spacing. It was taken as upright, and has no millilitres."
        return Grid.of_picture(width=first.size[0], height=first.size[1]), [warning]
    if len(frames) == 1:
        affine = frame_affine(name, first, first.normal * (first.thickness or 1))
        grid = Grid(shape=(*first.size, 1), affine=affine, measured=first.thickness is not None)
        return grid, [] if grid.measured else ["The slice does not give its thickness, so it has no millilitres."]

    shifts = np.array([frame.position for frame in frames]) - first.position
    length = np.linalg.norm(shifts[-1])
    direction = shifts[-1] / length
    offsets = shifts @ direction
    assert first.axes is not None
    if np.linalg.norm(shifts - np.outer(offsets, direction), axis=1).max() > max(0.5, abs(first.axes).max()):
        raise InputError(
            f"{name}: its slices do not lie along one line, so they are not one scan. "
            "Export the original series, or choose another with --series."
        )
    _check_gaps(name, offsets, [frame.thickness or 0 for frame in frames])

    step = length / (len(frames) - 1)
    even = abs(offsets - np.arange(len(frames)) * step).max() <= max(ROUNDING_MM, 0.02 * step)
    affine = frame_affine(name, first, direction * step)
    grid = Grid(shape=(*first.size, len(frames)), affine=affine, offsets=None if even else offsets)
    steps = np.diff(offsets)
    warning = (
        f"The slices are {steps.min():.3g} to {steps.max():.3g} mm apart, so single ones may be missing. "
        "Millilitres use their true positions; the NIfTI masks can hold only the mean spacing."
    )
    return grid, [] if even else [warning]


def frame_affine(name: object, first: Frame, step: np.ndarray) -> np.ndarray:
    """Stored index to RAS millimetres, for a stack that begins at ``first`` and goes on by an LPS ``step``."""
    assert first.axes is not None and first.position is not None
    affine = np.eye(4)
    affine[:3] = np.column_stack([*first.axes, step, first.position])
    check_affine(name, affine)
    return LPS_TO_RAS @ affine


def _check_gaps(name: object, offsets: np.ndarray, thicknesses: Sequence[float]) -> None:
    """Refuse a step with room for two or more slices of the spacing around it, unless the series often steps so."""
    steps = np.diff(offsets)
    for index in np.flatnonzero(steps > 2.5 * steps.min()).tolist():
        step = steps[index]
        sides = (steps[max(0, index - 3) : index], steps[index + 1 : index + 4])
        usual = max(np.quantile(side, 0.5, method="lower") for side in sides if side.size)
        covered = step <= 1.1 * max(thicknesses[index : index + 2])
        common = np.count_nonzero(abs(steps - step) < 0.2 * step) >= max(3, len(steps) / 4)
        if step > 2.5 * usual and not covered and not common:
            raise InputError(
                f"{name}: about {round(step / usual) - 1} slices are missing: there is a gap of {step:.4g} mm, "
                f"{offsets[index]:.4g} mm from the first slice, where the others are {usual:.3g} mm apart. "
                "Export the whole series again, or choose another with --series."
            )
