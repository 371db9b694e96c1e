import doctest

import nibabel
import numpy as np
import pytest
import SimpleITK
import torch
from monai.data import MetaTensor

from lungseg_monai import InputError, segment, segment_image
from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.cohort import calls
from lungseg_monai.inference import segmenter
from lungseg_monai.scans.synthetic import synthetic_chest


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with a chest whose axes are in an unusual order, one outlined slice, and the command's results."""
    folder, chest = tmp_path_factory.mktemp("image"), synthetic_chest(shape=(12, 128, 144))
    outlines = np.zeros_like(chest.infection)
    widest = chest.infection.astype(bool).sum(axis=(1, 2)).argmax()
    outlines[widest] = chest.infection[widest]
    for name, voxels in {"chest": chest.scan.hu, "outlines": outlines}.items():
        image = nibabel.Nifti1Image(chest.scan.grid.to_stored(voxels), chest.scan.grid.affine)
        image.as_reoriented([[1, -1], [2, 1], [0, -1]]).to_filename(folder / f"{name}.nii.gz")
    (case,) = segment(folder / "chest.nii.gz", folder / "files", progress=False)
    return folder, case


def mask_of(case, name):
    return np.asarray(nibabel.load(case.folder / f"{name}.nii.gz").dataobj)


@pytest.mark.parametrize("kind", ["nibabel", "array", "MetaTensor", "SimpleITK"])
def test_each_kind_of_image_gets_the_commands_masks_in_its_own_order(saved, kind, tmp_path, monkeypatch):
    folder, case = saved
    image = nibabel.load(folder / "chest.nii.gz")
    voxels = np.asarray(image.dataobj)
    before = voxels.copy()
    arguments, arrange = {
        "nibabel": ([image], lambda mask: mask),
        "array": ([voxels, image.affine], lambda mask: mask),
        "MetaTensor": ([MetaTensor(voxels[None].astype("f4"), torch.tensor(image.affine))], lambda mask: mask[None]),
        "SimpleITK": ([SimpleITK.ReadImage(folder / "chest.nii.gz")], np.transpose),
    }[kind]
    monkeypatch.chdir(tmp_path)
    result = segment_image(*arguments)
    for name in case.report["models"]:
        np.testing.assert_array_equal(getattr(result, name), arrange(mask_of(case, name)))
    assert result.infection.any() and result.report["infection_ml"] == pytest.approx(case.report["infection_ml"])
    assert not any(tmp_path.iterdir()) and np.array_equal(voxels, before)


def test_a_bundles_preprocessing_takes_a_meta_tensor(saved):
    folder, case = saved
    image = nibabel.load(folder / "chest.nii.gz")
    tensor = MetaTensor(np.asarray(image.dataobj)[None], torch.tensor(image.affine))
    np.testing.assert_array_equal(
        open_bundle("infection").run({"image": tensor})["pred"][0], mask_of(case, "infection")
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([np.zeros((9, 9, 9))], "no geometry"),
        (["chest.nii.gz", np.eye(4)], "holds no numbers"),
        ([np.zeros((9, 9, 9)), np.eye(3)], "4 x 4"),
        ([np.zeros((9, 9, 9, 2)), np.eye(4)], "not one 3D scan"),
        ([np.random.default_rng(0).random((9, 64, 64)), np.eye(4)], "not the Hounsfield units"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        segment_image(*arguments)


@pytest.mark.parametrize("module", [calls, segmenter])
def test_the_examples_in_the_docstrings_run(saved, module, monkeypatch):
    monkeypatch.chdir(saved[0])
    outcome = doctest.testmod(module)
    assert outcome.attempted and not outcome.failed
