"""Refuses a picture that is not an upright axial slice of a chest in the stated window."""

import numpy as np
from scipy import ndimage

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import LUNG_WINDOW, Scan
from lungseg_monai.inference.sighting import Sighting, look_at
from lungseg_monai.scans.hounsfield import AIR
from lungseg_monai.scans.screenshot import without_frame

_RULED_OUT = 0.05
_CLEAR_LUNG_HU = -850
_WINDOW_CURE = "say which HU black and white stand for with --window LOW HIGH, or export it in a lung window."


def _enclosed(wall: np.ndarray) -> np.ndarray:
    return ndimage.binary_fill_holes(wall) & ~wall


def _window_fault(hu: np.ndarray, white: float) -> str | None:
    """What shows that these are not the densities of a chest. Lung windows differ by some 150 HU, and all pass."""
    tissue = hu[hu > -600]
    if tissue.size < 0.02 * hu.size:
        return "nothing in it is as bright as soft tissue"
    burnt = np.mean(tissue >= white - 5)
    if (level := np.percentile(tissue, 80)) < -180:
        return f"its soft tissue reads about {round(level, -1):g} HU"
    if burnt > 0.45:
        return "its soft tissue is plain white"
    black = np.count_nonzero(_enclosed(hu > AIR))
    lungs = black + np.count_nonzero(_enclosed(hu > -700) & (hu > AIR))
    if black > max(0.3 * lungs, 0.02 * hu.size) and (np.median(tissue) < -75 or burnt > 0.18):
        return "its lungs are plain black"
    return None


def _is_chest(hu: np.ndarray, seen: Sighting) -> bool:
    """Lungs are broader than the strokes of letters. Large ones are seen beyond doubt; small ones may be missed."""
    air = ndimage.binary_erosion(hu < -250, iterations=2)
    if not seen.sees_lungs:
        return 0.001 < np.mean(air & _enclosed(hu > -250)) < 0.05
    return air.mean() > 0.001 and (seen.lungs.mean() < 0.12 or seen.lungs.max() > 0.93)


def _is_cut_across(hu: np.ndarray, axis: int) -> bool:
    """Whether the body ends bluntly, as the neck or the belly does at the edge of a coronal or sagittal view."""
    widths = np.count_nonzero(ndimage.binary_opening(hu > -400, np.ones((5, 5))), axis=1 - axis)
    return widths.any() and widths[widths > 0][[0, -1]].max() > 0.6 * widths.max()


def _is_negative(hu: np.ndarray, seen: Sighting) -> bool:
    negative = look_at((sum(LUNG_WINDOW) - hu)[None])
    return negative.lungs.mean() > max(2 * seen.lungs.mean(), 0.05) and negative.chance(_is_upright) > 0.8


def _is_upright(pose: str) -> bool:
    """One slice cannot show which way the head is, and it seldom proves the sides."""
    return pose[0] in "SI" and pose[1] == "P"


def check_picture(scan: Scan) -> Scan:
    """The picture without any frame, or an InputError that says what it is instead."""
    scan = without_frame(scan)
    step = max(min(scan.hu.shape[1:]) // 200, 1)
    hu, seen = scan.hu[0, ::step, ::step], look_at(scan.hu)
    fault = _window_fault(hu, scan.series.get("window", (AIR, np.inf))[1])
    if (fault or not seen.sees_lungs or seen.chance(_is_upright) < 0.5) and _is_negative(hu, seen):
        raise InputError(f"{scan.name}: is inverted, with its air white; export it with air black and bone white.")
    if fault:
        raise InputError(f"{scan.name}: is no chest CT in the stated window, as {fault}; {_WINDOW_CURE}")
    if not _is_chest(hu, seen):
        seen = look_at(np.maximum(scan.hu, _CLEAR_LUNG_HU))  # In a narrow lung window, lungs look like the air outside.
        if not (seen.sees_lungs and _is_chest(hu, seen)):
            raise InputError(f"{scan.name}: no lungs were found; give an axial slice of a chest CT.")
    if seen.sees_lungs:
        _check_view(scan.name, hu, seen)
    return scan


def _check_view(name: str, hu: np.ndarray, seen: Sighting) -> None:
    """The network alone takes many a slice through the apices or the bases for a coronal view."""
    if seen.chance(_is_upright) > _RULED_OUT:
        return
    likeliest = max(seen.poses, key=seen.poses.__getitem__)
    if likeliest[0] in "SI":
        raise InputError(
            f"{name}: is turned or upside down; give it with the spine at the bottom and the patient's right on the "
            "left."
        )
    if _is_cut_across(hu, axis=0 if likeliest[1] in "SI" else 1):
        view = "coronal" if likeliest[0] in "PA" else "sagittal"
        raise InputError(f"{name}: looks like a {view} view, not an axial slice; export an axial one.")
