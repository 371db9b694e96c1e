"""Keep a result's maps in agreement when a person made some of them.

Lobes fill the lungs, infection lies in them, and effusion outside. Where two maps differ, the first of these stands: a
person's effusion, a person's lungs, a person's infection, a person's lobes, and last what a model found.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import bounding_box
from lungseg_monai.core.result import LUNG_LABELS, SIDE_OF_LOBE, LabelMap, Result
from lungseg_monai.inference.sides import midline, nearest

_NEAR_MM = 15
_MOST_LEFT_OUT = 0.5  # of a person's infection: past this, the masks do not belong together
_MOST_UNCOVERED = 0.05  # of a lung may lie far from every lobe that a person drew
_WORTH_SAYING = 0.02  # of a map


def reconcile(result: Result) -> Result:
    """The result with its maps made to agree, and a warning for each change that matters. Twice is as once."""
    drawn = {name for name, found in result.maps.items() if found.origin != "model"}
    lungs_stand = "lungs" in drawn
    if "lobes" in drawn and "lungs" not in result.maps:
        lobes = result.maps["lobes"]
        result = result.with_maps(
            lungs=LabelMap(voxels=SIDE_OF_LOBE[lobes.voxels], labels=LUNG_LABELS, origin=lobes.origin)
        )
    if not drawn or "lungs" not in result.maps or not result.lungs.any():
        return result
    if "effusion" in drawn:
        result = _make_room_for_effusion(result, lungs_stand)
    if "infection" in drawn:
        result = _hold_infection(result, lungs_stand)
    if "effusion" in result.maps and "effusion" not in drawn:
        result = _trim_effusion(result)
    return _fit_lobes(result) if "lobes" in result.maps else result


def _make_room_for_effusion(result: Result, lungs_stand: bool) -> Result:
    both = (result.maps["effusion"].voxels > 0) & (result.lungs > 0)
    if not both.any():
        return result
    if _share(both, result.lungs) > _MOST_LEFT_OUT:
        raise InputError(
            f"{result.scan.name}: its effusion mask covers most of the lungs. Correct or remove that mask."
        )
    if lungs_stand:
        result = result.with_warnings(
            f"The lung mask and the effusion mask overlap by {_amount(result, both, result.lungs)}, which counts as "
            "effusion and not as lung."
        )
    return _changed(result, "lungs", result.lungs * ~both)


def _hold_infection(result: Result, lungs_stand: bool) -> Result:
    """Infected tissue is lung, so lungs that no person drew grow to hold it."""
    infection = result.infection
    outside = (infection > 0) & (result.lungs == 0)
    if not outside.any():
        return result
    if not lungs_stand:
        effusion = result.maps.get("effusion")
        lungs = _grown(result, outside & (effusion.voxels == 0) if effusion and effusion.origin != "model" else outside)
        added, outside = outside & (lungs > 0), outside & (lungs == 0)
        if _share(added, infection) > _WORTH_SAYING:
            result = result.with_warnings(
                f"The infection mask reaches past the lungs that were found, by {_amount(result, added, infection)}. "
                "The lungs were extended to hold it."
            )
        result = _changed(result, "lungs", lungs)
    if not outside.any():
        return result
    amount = _amount(result, outside, infection)
    if _share(outside, infection) > _MOST_LEFT_OUT:
        raise InputError(
            f"{result.scan.name}: most of its infection mask, {amount}, lies outside the lungs. Check that the mask "
            "belongs to this scan; then erase that part, or add it to the lung mask."
        )
    result = result.with_warnings(
        f"Part of the infection mask, {amount}, lies outside the lungs and is not counted. "
        "To count it, add it to the lung mask."
    )
    return _changed(result, "infection", infection * ~outside)


def _grown(result: Result, extra: np.ndarray) -> np.ndarray:
    """The lungs with each piece of ``extra`` that comes near them."""
    lungs = result.lungs.copy()
    if extra.any():
        sides, distances = nearest(lungs, extra, result.scan.grid)
        # Beside a lung that was missed whole, the nearest is the other one.
        sides = np.where(distances <= _NEAR_MM, sides, 1 + (np.nonzero(extra)[2] > midline(result.scan)))
        box = bounding_box(extra)
        pieces = ndimage.label(extra[box], np.ones((3, 3, 3)))[0][extra[box]]
        lungs[extra] = sides * np.isin(pieces, np.unique(pieces[distances <= _reach(result)]))
    return lungs


def _trim_effusion(result: Result) -> Result:
    effusion = result.maps["effusion"].voxels
    if not any(np.logical_and(*planes).any() for planes in zip(effusion, result.lungs, strict=True)):
        return result
    both = (effusion > 0) & (result.lungs > 0)
    if result.maps["lungs"].origin == "file" and _share(both, result.lungs) > _WORTH_SAYING / 2:
        result = result.with_warnings(
            f"The model sees effusion in {_amount(result, both, result.lungs)} of the given lungs, which counts as "
            "lung and not as effusion."
        )
    return _changed(result, "effusion", effusion * ~both)


def _fit_lobes(result: Result) -> Result:
    """Lobes end where their lung does, and lung that has no lobe joins the nearest of its side."""
    found, lungs = result.maps["lobes"], result.lungs
    if all(np.array_equal(SIDE_OF_LOBE.take(plane), sides) for plane, sides in zip(found.voxels, lungs, strict=True)):
        return result  # Slice by slice, this takes none of the memory that the rest does.
    lobes = found.voxels * (SIDE_OF_LOBE[found.voxels] == lungs)
    past = (found.voxels > 0) & (lungs == 0)
    if found.origin != "model" and _share(past, found.voxels) > _WORTH_SAYING:
        result = result.with_warnings(
            f"Part of the lobe mask, {_amount(result, past, found.voxels)}, lies outside the lungs and is not counted."
        )
    for side, name in LUNG_LABELS.items():
        lung = lungs == side
        if not (bare := lung & (lobes == 0)).any():
            continue
        if (own := lobes * lung).any():
            lobes[bare], distances = nearest(own, bare, result.scan.grid)
            far = np.count_nonzero(distances > _reach(result)) / np.count_nonzero(lung)
            # Where a person's infection has extended the lungs, no lobe was to be expected.
            if found.origin == "model" or far <= _MOST_UNCOVERED or _is_infected(result, bare):
                continue
        raise InputError(
            f"{result.scan.name}: its lobes leave much of the {name} uncovered. Complete the lobes, correct the "
            "lungs, or remove one of the two masks."
        )
    return _changed(result, "lobes", lobes)


def _is_infected(result: Result, region: np.ndarray) -> bool:
    return "infection" in result.maps and bool(result.infection[region].all())


def _reach(result: Result) -> float:
    """How far apart two voxels may be, in mm, and still be near. Neighbours always are, however thick the slices."""
    return max(_NEAR_MM, *(1.01 * result.scan.grid.widths(axis).max() for axis in range(3)))


def _changed(result: Result, name: str, voxels: np.ndarray) -> Result:
    return result.with_maps(**{name: replace(result.maps[name], voxels=voxels)})


def _share(part: np.ndarray, whole: np.ndarray) -> float:
    return np.count_nonzero(part) / np.count_nonzero(whole)


def _amount(result: Result, part: np.ndarray, whole: np.ndarray) -> str:
    """In millilitres or, where the scan has no spacing, as a share of ``whole``."""
    grid = result.scan.grid
    return f"{max(grid.slice_ml(part).sum(), 0.1):.1f} ml" if grid.measured else f"{_share(part, whole):.1%}"
