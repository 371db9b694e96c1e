from dataclasses import replace

import numpy as np
import pytest
import torch
from nibabel import orientations

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.poses import POSES, UPRIGHT, follow, turn
from lungseg_monai.inference import TurningInferer
from lungseg_monai.transforms import RandPoseBatchd
from lungseg_monai.transforms.posing import posed

BODY = np.arange(60).reshape(3, 4, 5)


def test_there_are_48_different_poses_and_tensors_turn_as_arrays_do():
    turned = [turn(BODY, UPRIGHT, pose) for pose in POSES]
    assert len({(array.shape, array.tobytes()) for array in turned}) == 48
    for pose, array in zip(POSES, turned, strict=True):
        np.testing.assert_array_equal(posed(torch.from_numpy(BODY)[None], pose)[0], array)


@pytest.mark.parametrize("seed", range(20))
def test_a_pose_overrules_the_affine_but_moves_no_voxel(seed):
    random = np.random.default_rng(seed)
    header, true = random.choice(POSES, 2).tolist()
    stored = turn(BODY, UPRIGHT, true)
    affine = np.diag([*random.uniform(0.5, 3, 3), 1]) @ orientations.inv_ornt_aff(
        orientations.ornt_transform(*map(orientations.axcodes2ornt, ("RAS", header))), stored.shape
    )
    read = Grid(shape=stored.shape, affine=affine)
    grid = replace(read, pose=true)
    assert read.stored_pose == header
    np.testing.assert_array_equal(grid.take(read.to_upright(stored), read), BODY)
    np.testing.assert_array_equal(grid.to_stored(BODY), stored)
    np.testing.assert_array_equal(turn(read.to_upright(stored), follow(true, header, UPRIGHT), UPRIGHT), BODY)
    assert grid.slice_ml(BODY > 9).sum() == pytest.approx(read.slice_ml(read.to_upright(stored) > 9).sum())


def test_a_region_is_cut_out_and_put_back_in_its_place():
    whole = Grid.of_picture(width=9, height=7)
    part = replace(whole, region=(slice(2, 6), slice(1, 4), slice(0, 1)))
    picture = np.arange(1, 64).reshape(1, 7, 9)
    inside = part.take(picture, whole)
    np.testing.assert_array_equal(inside, picture[:, 1:4, 2:6])
    np.testing.assert_array_equal(whole.take(inside, part), np.pad(inside, [(0, 0), (1, 3), (2, 3)]))
    np.testing.assert_array_equal(part.upright_affine @ [0, 0, 0, 1], whole.upright_affine @ [0, 1, 2, 1])
    assert len(part.centres(1)) == 3


def oracle(cube):
    """A network that knows one cube in every pose."""

    def network(image):
        logits = torch.tensor([0, *(9.0 * torch.equal(image, posed(cube, pose)) for pose in POSES)])
        return logits.reshape(1, -1, 1, 1, 1).log_softmax(1)

    return network


def test_the_inferer_turns_each_answer_back():
    cube = torch.arange(8.0).reshape(1, 1, 2, 2, 2)
    for at, pose in list(enumerate(POSES, 1))[::5]:
        answer = TurningInferer(["SPL", "PRS", "RIP"])(posed(cube, pose), oracle(cube))
        assert answer.exp().flatten()[at] > 0.99


def test_a_training_sample_is_labelled_with_the_pose_that_it_is_in():
    image = torch.rand(6, 1, 8, 8, 8)
    batch = RandPoseBatchd(slices=0).set_random_state(0)({"image": image, "label": torch.ones(6, 1, 8, 8, 8)})
    for upright, shown, label in zip(image, batch["image"], batch["label"], strict=True):
        assert torch.equal(shown, posed(upright, POSES[label[:, 0, 0, 0].argmax()]))
