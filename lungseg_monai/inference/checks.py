"""Holds each scan against its own anatomy before a model sees it, on every route."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from monai.config import KeysCollection

from lungseg_monai.core.poses import UPRIGHT
from lungseg_monai.core.result import LabelMap
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.orientation import check_turn, doubts, likeliest_pose, turned
from lungseg_monai.inference.pictures import check_picture
from lungseg_monai.inference.proportions import check_proportions
from lungseg_monai.inference.sighting import look_at
from lungseg_monai.inference.slice_order import check_order
from lungseg_monai.transforms.load import CaseTransform


def check_scan(scan: Scan) -> Scan:
    """The scan as the models should see it, or an InputError.

    It may be turned, or cut down to the slice in a picture. ``grid.take`` brings upright masks from one to the other.
    """
    if scan.checked:
        return scan
    is_picture = len(scan.hu) == 1 and not scan.grid.measured
    return replace(check_picture(scan) if is_picture else _check_volume(scan), checked=True)


def _check_volume(scan: Scan) -> Scan:
    seen = look_at(scan.hu)
    pose = likeliest_pose(scan, seen)
    upright = turned(scan, pose)
    if scan.kind != "dicom":  # whose slices are sorted by their own positions
        check_order(upright if seen.poses[pose] > 0.4 else scan)  # Disorder would explain any doubt about the pose.
    check_turn(scan, seen, pose)
    if pose != UPRIGHT:
        seen = look_at(upright.hu)
    check_proportions(upright, seen)
    return replace(upright, warnings=upright.warnings + doubts(upright, seen))


def check_with_maps(scan: Scan, maps: Mapping[str, LabelMap]) -> tuple[Scan, dict[str, LabelMap]]:
    """The checked scan, and the maps that were given for it, still on it."""
    checked = check_scan(scan)
    return checked, {name: replace(at, voxels=checked.grid.take(at.voxels, scan.grid)) for name, at in maps.items()}


def check_case(case: Mapping[str, Any]) -> dict[str, Any]:
    """The case with its ``scan`` checked, and its upright masks still on it.

    A ``cropped`` case is left as it is, and so is a picture that comes with a mask of its lungs, as in a data set.
    """
    scan = case["scan"]
    if scan.checked or case.get("cropped") or (scan.kind == "picture" and "lungs" in case):
        return dict(case)
    checked = check_scan(scan)
    masks = {
        key: checked.grid.take(values, scan.grid)
        for key, values in case.items()
        if isinstance(values, np.ndarray) and values.shape == scan.hu.shape
    }
    return {**case, **masks, "scan": checked}


class CheckScand(CaseTransform):
    """Applies :func:`check_case`. ``FindLungsd`` and ``LoadSupportsd`` do so too, so a bundle needs only one."""

    def __init__(self, keys: KeysCollection = "scan") -> None:
        super().__init__(keys)

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return check_case(data)
