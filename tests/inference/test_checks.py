"""Scans whose header, order or spacing contradicts their anatomy, and scans that only look odd."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest

import lungseg_monai
from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.cli.main import main
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LUNG_LABELS, SIDE_OF_LOBE, LabelMap
from lungseg_monai.evaluation.run import ModelPredictions
from lungseg_monai.inference import FindLungsd, Segmenter
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.scans.masks import read_mask
from lungseg_monai.scans.read import read_scan
from lungseg_monai.transforms import LoadLabeld, LoadScand
from tests import anatomy
from tests.data_sets import only


@pytest.fixture(scope="module")
def chest(data):
    """A patient whom no model trained on, at a low resolution, with lungs."""
    scan = read_scan(data / "chests/lidc-9/image.nii.gz")
    lungs = SIDE_OF_LOBE[read_mask(data / "chests/lidc-9/lobes.nii.gz", scan)]
    return anatomy.scan_from(scan.hu[::4, ::2, ::2], anatomy.steps_of(scan) * [4, 2, 2]), lungs[::4, ::2, ::2]


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    """An ill chest and its infection in DICOM's order, with the right affine and with the spacing on the diagonal."""
    folder = tmp_path_factory.mktemp("headers")
    for part in ("image", "infection"):
        image = nibabel.load(data / f"chests/coronacases-9/{part}.nii.gz").slicer[::2, ::2, ::5]
        voxels, diagonal = np.asarray(image.dataobj), np.diag([*image.header.get_zooms(), 1])
        nibabel.Nifti1Image(voxels, diagonal * [-1, -1, 1, 1]).to_filename(folder / f"right-{part}.nii")
        nibabel.Nifti1Image(voxels, diagonal).to_filename(folder / f"wrong-{part}.nii")
    return folder


@pytest.mark.parametrize("pose", ["SAR", "SAL", "IPL", "IPR", "IAR", "SLP", "SRP", "ILA"])
def test_a_turned_flipped_or_transposed_scan_is_set_upright(chest, pose):
    checked = check_scan(anatomy.mislaid(chest[0], pose))
    np.testing.assert_array_equal(checked.hu, chest[0].hu)
    assert len(checked.warnings) == 1 and "orientation is wrong" in checked.warnings[0]


def test_a_mirrored_scan_may_be_situs_inversus_and_is_not_flipped(chest):
    scan = anatomy.mislaid(chest[0], "SPR")
    checked = check_scan(scan)
    np.testing.assert_array_equal(checked.hu, scan.hu)
    assert "situs inversus" in checked.warnings[0]


def test_an_array_saved_transposed_is_refused(chest):
    with pytest.raises(InputError, match="saved transposed"):
        check_scan(anatomy.scan_from(chest[0].hu.T, anatomy.steps_of(chest[0])))


@pytest.mark.parametrize("factors", [(0.2, 1, 1), (2.2, 1, 1), (1, 2, 2), (0.1, 0.1, 0.1)])
def test_an_impossible_spacing_is_refused(chest, factors):
    with pytest.raises(InputError, match="spacing of .* cannot be right"):
        check_scan(anatomy.scan_from(chest[0].hu, anatomy.steps_of(chest[0]) * factors))


def test_one_millimetre_is_believed_only_if_it_fits(data):
    scan = read_scan(data / "dicom/covid")
    with pytest.raises(InputError, match="spacing of 1 x 1 x 1 mm"):
        check_scan(anatomy.scan_from(scan.hu, np.ones(3)))
    nearest = [
        np.arange(0, size, 1 / step).astype(int)
        for size, step in zip(scan.hu.shape, anatomy.steps_of(scan), strict=True)
    ]
    assert not check_scan(anatomy.scan_from(scan.hu[np.ix_(*nearest)], np.ones(3))).warnings


def test_slices_out_of_order_and_two_phases_are_refused(chest):
    for name, hu in anatomy.disorders(chest[0].hu).items():
        with pytest.raises(InputError, match="two phases" if "phases" in name else "out of order|do not continue"):
            check_scan(anatomy.scan_from(hu, anatomy.steps_of(chest[0])))


def test_ill_chests_and_unusual_views_are_left_as_they_are(chest):
    scan, lungs = chest
    ill = {
        name: anatomy.scan_from(hu, anatomy.steps_of(scan)) for name, hu in anatomy.illnesses(scan.hu, lungs).items()
    }
    for name, other in (ill | anatomy.views(scan)).items():
        checked = check_scan(other)
        assert checked.hu is other.hu and ("prone" in name or not checked.warnings), name


def test_gas_far_below_the_lungs_of_a_long_scan_does_not_make_them_too_tall(data):
    full = read_scan(data / "dicom/covid-negative")
    scan = anatomy.views(anatomy.scan_from(full.hu[:, ::3, ::3], anatomy.steps_of(full) * [1, 3, 3]))["a long scan"]
    assert check_scan(scan).hu is scan.hu


def test_every_route_gives_the_right_mask_with_the_files_own_header(files, tmp_path):
    right, wrong = (nibabel.load(files / f"{name}-image.nii") for name in ("right", "wrong"))
    expected, found = lungseg_monai.segment_image(right), lungseg_monai.segment_image(wrong)
    assert found.report["infection_percent"] == expected.report["infection_percent"] > 1
    assert any("orientation" in line for line in found.report["warnings"])
    assert main(["segment", wrong.get_filename(), "-o", str(tmp_path)]) == 0
    for name in ("lungs", "infection"):
        written = nibabel.load(tmp_path / "wrong-image" / f"{name}.nii.gz")
        np.testing.assert_allclose(written.affine, wrong.affine)
        np.testing.assert_array_equal(written.dataobj, getattr(expected, name))
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
    for name in ("lungs", "chest", "infection"):
        alone = [open_bundle(name).run({"image": image.get_filename()})["pred"] for image in (right, wrong)]
        np.testing.assert_array_equal(*alone)


def test_a_lung_mask_with_no_sides_gets_those_of_the_anatomy(files, tmp_path):
    wrong = nibabel.load(files / "wrong-image.nii")
    lungs = lungseg_monai.segment_image(wrong).lungs
    nibabel.Nifti1Image(np.uint8(lungs > 0), wrong.affine).to_filename(tmp_path / "lungs.nii")
    command = ["segment", wrong.get_filename(), "-o", str(tmp_path / "out"), "--lungs", str(tmp_path / "lungs.nii")]
    assert main(command) == 0
    written = tmp_path / "out/wrong-image/lungs.nii.gz"
    assert np.mean(np.asarray(nibabel.load(written).dataobj)[lungs > 0] == lungs[lungs > 0]) > 0.98


def test_given_masks_and_labels_stay_on_a_turned_scan(files):
    right, wrong = (read_scan(files / f"{name}-image.nii") for name in ("right", "wrong"))
    truth, label = read_mask(files / "right-infection.nii", right), str(files / "wrong-infection.nii")
    as_read = read_mask(label, wrong)
    np.testing.assert_array_equal(read_mask(label, check_scan(wrong)), truth)

    case = LoadLabeld(labels={"1": "infection"})(LoadScand()({"image": wrong, "label": label, "lungs": label}))
    case = FindLungsd()(case)
    for key in ("label", "lungs"):
        np.testing.assert_array_equal(case[key], truth)

    result = Segmenter()(wrong, {"lungs": LabelMap(voxels=as_read, labels=LUNG_LABELS, origin="file")})
    np.testing.assert_array_equal(result.lungs, truth)


def test_few_shot_and_scoring_follow_the_turn(files):
    scans = {name: read_scan(files / f"{name}-image.nii") for name in ("right", "wrong")}
    masks, scores = [], []
    for name, scan in scans.items():
        label = read_mask(files / f"{name}-infection.nii", scan)
        outlined = only(label.sum(axis=(1, 2)).argmax(), label).astype(np.uint8)
        masks.append(Segmenter("fss_ncov", supports=[{"image": scan, "mask": outlined}])(scan).findings.voxels)
        predicted = ModelPredictions(SHIPPED / "infection")({"name": name}, scan).mask
        scores.append(np.count_nonzero(predicted * label))
    np.testing.assert_array_equal(*masks)
    assert masks[0].any() and scores[0] == scores[1] > 0


def test_a_solid_lower_lobe_is_not_taken_for_a_heart_on_the_right(data):
    scan = read_scan(data / "chests/lidc-9/image.nii.gz")
    lobe = read_mask(data / "chests/lidc-9/lobes.nii.gz", scan) == 3
    assert check_scan(replace(scan, hu=np.where(lobe, np.int16(30), scan.hu))).warnings == scan.warnings
