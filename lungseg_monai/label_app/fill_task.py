"""A few outlined slices in, the whole scan out.

It is offered as a *scribbles* method: the only kind of request with which 3D Slicer sends what the user has drawn.
"""

from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.evaluation.case import values_in
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.inference.outlines import NONE_VALUE, none_values
from lungseg_monai.label_app.mask_files import temporary_mask
from lungseg_monai.label_app.segments import segment_names
from lungseg_monai.label_app.served import Served
from lungseg_monai.scans.label_names import read_label_names
from lungseg_monai.scans.masks import read_mask

FOREGROUND, BACKGROUND = "foreground_scribbles", "background_scribbles"


class FillTask(InferTask):
    """With ``selected_label_name``, as Slicer sends it, fills in that segment alone, as 1. Otherwise, every value."""

    def __init__(self, model: Served) -> None:
        super().__init__(InferType.SCRIBBLES, None, 3, "Outline a few axial slices in full, and it fills in the rest")
        self.model = model

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if not request.get("label"):
            raise InputError(f"{self.model.name}: needs outlines; send a label file with a few slices outlined.")
        scan = check_scan(self.model.read(request["image"]))
        shown, outlines = f"The outlines of {scan.name}", read_mask(request["label"], scan)
        allowed = _inside_roi(request.get("roi"), scan.grid)
        present = values_in(outlines)
        info = request.get("label_info")
        given = segment_names(info, present, shown) if info else read_label_names(request["label"])
        marks = np.isin(outlines, none_values(given))
        names = {value: given.get(value, f"label {value}") for value in sorted(present) if value not in outlines[marks]}
        outlines[marks] = 0
        if selected := request.get("selected_label_name"):
            drawn = {names[value]: value for value in present & names.keys()}
            allowed &= outlines != drawn.get(BACKGROUND, -1)
            # Scribbles outlive the result, which replaces the segment, so the user can add a slice and run it again.
            outlines = (outlines == drawn.get(FOREGROUND, drawn.get(selected, -1))).view(np.uint8)
            names = {1: selected}
        if not outlines.any():
            raise InputError(f"{shown}: are empty; outline {selected or 'something'} on a few axial slices first.")
        outlines[marks & ~outlines.any(axis=(1, 2), keepdims=True)] = NONE_VALUE
        case = self.model.open().run({"image": scan, "supports": [{"mask": outlines, "names": names}]})
        file = temporary_mask(case["mask"] * allowed, scan.grid, names, request.get("result_extension"))
        label_names = {name: value for value, name in names.items()}
        notes = {"warnings": [*scan.warnings, *case["warnings"]], "next_slice": case["facts"].get("next_slice")}
        return file, {"label_names": label_names, **notes}


def _inside_roi(roi: Any, grid: Grid) -> np.ndarray:
    """An upright mask of Slicer's box, which is two stored indices for each axis, or of everything if there is none."""
    inside = np.full(grid.shape, not roi)
    if roi:
        try:
            ends = np.sort(np.array(roi, dtype=int).reshape(3, 2))
        except TypeError, ValueError:
            raise InputError(f"roi: cannot be {roi!r}; give two voxel indices for each of the three axes.") from None
        inside[tuple(slice(max(first, 0), max(last + 1, 0)) for first, last in ends)] = True
    return grid.to_upright(inside)
