import nibabel
import nrrd
import numpy as np
import pytest

from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.label_names import read_label_names
from lungseg_monai.scans.masks import read_labels
from lungseg_monai.scans.write import write_mask


@pytest.mark.parametrize("grid", [Grid.of_picture(width=4, height=4), Grid(shape=(4, 4, 4), affine=np.eye(4))])
def test_a_mask_of_ours_keeps_its_names_without_its_tables(tmp_path, grid):
    path = write_mask(np.ones(grid.upright_shape, np.uint8), grid, tmp_path / "mask", {1: "épanchement"})
    assert read_label_names(path.rename(path.with_name(f"moved-{path.name}"))) == {1: "épanchement"}


def test_itk_snaps_descriptions_name_a_plain_mask(tmp_path):
    nibabel.Nifti1Image(np.ones((4, 4, 4), np.uint8), np.eye(4)).to_filename(path := tmp_path / "drawn.nii.gz")
    assert read_label_names(path) == {}
    lines = ['# IDX -R- "LABEL"', '  0  0 0 0  0 0 0  "Clear Label"', '  7  255 0 0  0.5 1 1  "left  atrium"']
    (tmp_path / "drawn.itksnap.txt").write_bytes("\r\n".join(lines).encode())
    assert read_label_names(path) == {7: "left atrium"}


def test_slicers_names_follow_segments_that_share_a_value_in_two_layers(tmp_path):
    layers = np.zeros((2, 4, 4, 4), np.uint8)
    layers[0, 0], layers[1, 1:] = 1, 1
    header = {"space": "LPS", "space directions": [[np.nan] * 3, *np.eye(3)], "space origin": [0, 0, 0]}
    header["kinds"] = ["list", *["domain"] * 3]
    for at, name in enumerate(["thin", "thick"]):
        fields = {"ID": at, "Name": name, "Layer": at, "LabelValue": 1}
        header |= {f"Segment{at}_{key}": str(value) for key, value in fields.items()}
    nrrd.write(str(path := tmp_path / "drawn.seg.nrrd"), layers, header)
    sizes = {name: (read_labels(path)[0] == value).sum() for value, name in read_label_names(path).items()}
    assert sizes == {"thin": 16, "thick": 48}
