from functools import partial

import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose
from scipy.ndimage import binary_erosion

from lungseg_monai.transforms.enhanced_copy import AddEnhancedCopy, AddEnhancedCopyd
from lungseg_monai.transforms.in_painting import RandInPainting, RandInPaintingd
from lungseg_monai.transforms.local_shuffle import RandLocalShuffle, RandLocalShuffled
from lungseg_monai.transforms.out_painting import RandOutPainting, RandOutPaintingd
from lungseg_monai.transforms.remap import FIXED_CONTROLS, RandRemap, RandRemapd, bezier_table, look_up

ARRAY = [RandRemap, RandLocalShuffle, RandInPainting, partial(RandInPainting, mode="noise"), RandOutPainting]
DICTIONARY = [RandRemapd, RandLocalShuffled, RandInPaintingd, RandOutPaintingd]
SHAPES = [(1, 40, 33), (2, 12, 21, 17), (1, 30, 30, 1)]


def image(shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def numbered(shape):
    return torch.arange(np.prod(shape), dtype=torch.float32).reshape(shape)


def run(kind, img, seed=0, **settings):
    return kind(prob=1, **settings).set_random_state(seed)(img)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", ARRAY)
def test_seeded_and_the_input_is_left_alone(kind, shape):
    img = MetaTensor(image(shape), affine=torch.diag(torch.tensor([2.0, 3, 4, 1])))
    result = run(kind, img)
    assert torch.equal(img, image(shape))
    assert (result.shape, result.dtype) == (img.shape, img.dtype)
    assert torch.equal(result.affine, img.affine)
    assert 0 <= result.min() <= result.max() <= 1
    assert not torch.equal(result, img)
    assert torch.equal(result, run(kind, image(shape).numpy()))
    assert not torch.equal(result, run(kind, img, seed=1))
    assert torch.equal(kind(prob=0)(img), img)


@pytest.mark.parametrize("kind", ARRAY)
def test_odd_inputs(kind):
    for shape in [(1, 1, 1), (1, 2, 3), (1, 1, 5, 2)]:
        assert run(kind, torch.ones(shape, dtype=torch.int16)).shape == shape
    view = image((1, 20, 30)).transpose(1, 2)
    assert torch.equal(run(kind, view), run(kind, view.contiguous()))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ARRAY)
def test_a_gpu_gives_the_same(kind):
    result = run(kind, image(SHAPES[1]).cuda())
    assert result.is_cuda
    assert torch.allclose(result.cpu(), run(kind, image(SHAPES[1])), atol=1e-6)


@pytest.mark.parametrize("kind", DICTIONARY)
def test_keys_share_one_draw(kind):
    data = {key: image(SHAPES[0]) for key in ("a", "b", "label")}
    transform = Compose([kind(["absent", "a", "b"], prob=1, allow_missing_keys=True)])
    result = transform.set_random_state(3)(data)
    assert torch.equal(result["a"], result["b"])
    assert not torch.equal(result["a"], data["a"])
    assert torch.equal(result["label"], data["label"])
    assert not torch.equal(transform(data)["a"], result["a"])
    assert torch.equal(transform.set_random_state(3)(data)["a"], result["a"])
    assert torch.equal(kind("a", prob=0)(data)["a"], data["a"])


def test_the_table_is_the_bezier_curve():
    t = torch.linspace(0, 1, 50)
    x, y = (3 * (1 - t) ** 2 * t * a + 3 * (1 - t) * t**2 * b + t**3 for a, b in zip(*FIXED_CONTROLS, strict=True))
    assert torch.allclose(look_up(x, bezier_table(FIXED_CONTROLS)), y, atol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_remap_is_monotonic_over_its_window(seed):
    ramp = torch.linspace(-1400, 400, 500).reshape(1, 1, -1)
    rising, falling = (run(RandRemap, ramp, seed, value_range=(-1250, 250), falling_prob=p).flatten() for p in (0, 1))
    assert (rising.diff() >= -1e-3).all()
    assert (falling.diff() <= 1e-3).all()
    assert rising[[0, -1]].tolist() == falling[[-1, 0]].tolist() == pytest.approx([-1250, 250], abs=0.01)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shape", SHAPES)
def test_shuffle_moves_pixels_only_inside_a_window(shape, seed):
    result = run(RandLocalShuffle, numbered(shape), seed, window=(2, 4)).numpy().astype(int)
    assert np.array_equal(np.sort(result.ravel()), np.arange(result.size))
    distance = abs(np.array(np.unravel_index(result, shape)) - np.indices(shape))
    assert distance[0].max() == 0
    assert 0 < distance.max() < 4


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shape", SHAPES)
def test_a_swap_exchanges_two_disjoint_boxes(shape, seed):
    result = run(RandInPainting, numbered(shape), seed, count=1, size=(0.4, 0.5)).numpy().astype(int).ravel()
    assert np.array_equal(result[result], np.arange(result.size))
    assert len(np.unique(result - np.arange(result.size))) in (2, 3)


@pytest.mark.parametrize("seed", range(10))
def test_out_painting_keeps_the_middle_and_none_of_the_edge(seed):
    img = numbered((1, 50, 60)) + 2
    result = run(RandOutPainting, img, seed)
    kept = (result == img)[0].numpy()
    assert kept[25, 30]
    assert not kept[~binary_erosion(np.ones_like(kept))].any()
    assert result[0].numpy()[~kept].max() <= 1


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (RandRemap, {"value_range": (1, 1)}),
        (RandLocalShuffle, {"window": (4, 2)}),
        (RandInPainting, {"mode": "blur"}),
        (RandInPainting, {"size": (0.1, 0.9)}),
        (RandOutPainting, {"size": (0.5, 2)}),
    ],
)
def test_bad_settings_are_refused(kind, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        kind(**settings)


def test_each_sample_of_a_batch_gets_its_own_copy():
    batch = image((1, 1, 32, 32)).repeat(40, 1, 1, 1)
    result = AddEnhancedCopy().set_random_state(0)(batch)
    assert torch.equal(result[:, :1], batch)
    assert torch.equal(result, AddEnhancedCopyd().set_random_state(0)({"image": batch})["image"])
    fixed = look_up(batch[0, 0], bezier_table(FIXED_CONTROLS))
    others = [copy for copy in result[:, 1] if not torch.equal(copy, fixed)]
    assert 10 < len(others) == len(torch.stack(others).unique(dim=0)) < 30
