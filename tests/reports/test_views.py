from dataclasses import replace

import numpy as np
import pytest

from lungseg_monai.core.colours import label_colours
from lungseg_monai.reports.measurements import measure
from lungseg_monai.reports.views import Views
from tests.reports.phantom import segmentation, upright_grid


def painted(view, result, value):
    """The rows and columns that have a class's colour."""
    return np.nonzero(
        (np.asarray(view.overlay.convert("RGBA"))[..., :3] == label_colours(result.findings.labels)[value]).all(-1)
    )


def shape_of(rows, columns):
    return (np.ptp(rows) + 1) / (np.ptp(columns) + 1)


def test_axial_has_true_proportions_and_the_right_lung_on_the_left():
    result = segmentation()
    view = Views(result, measure(result)).axial(9)
    rows, columns = painted(view, result, 1)
    assert shape_of(rows, columns) == pytest.approx(50 / 20, rel=0.03)
    assert columns.max() < view.grey.width / 2
    assert np.median(np.asarray(view.grey)[rows, columns]) == round(255 * (1250 - 400) / 1500)


@pytest.mark.parametrize(("offsets", "height"), [(None, 20), (np.cumsum([0.0] + [20] * 7 + [5] * 5), 40)])
def test_coronal_has_the_head_up_and_true_heights(offsets, height):
    result = segmentation()
    result = replace(result, scan=replace(result.scan, grid=upright_grid(result.lungs.shape, offsets=offsets)))
    measured = measure(result)
    views = Views(result, measured)
    view = views.coronal(14, zones=True)
    rows, columns = painted(view, result, 2)
    assert shape_of(rows, columns) == pytest.approx(height / 24, rel=0.05)
    assert painted(view, result, 1)[0].max() < rows.min()
    assert views.depth(measured.slice_bounds()[6]) * view.grey.height == pytest.approx(rows.min(), abs=2)
