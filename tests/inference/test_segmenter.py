from dataclasses import replace

import numpy as np
import pytest
import torch

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.bundle.weights import load_weights
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.core.result import LabelMap
from lungseg_monai.inference.inferer import SlabInferer
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.inference.uncertainty import with_uncertainty
from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest
from tests.data_sets import dice

UPRIGHT = np.array([[0, 0, -1, 0], [0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]], float)


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(shape=(16, 192, 192))


@pytest.fixture(scope="module")
def result(chest):
    return Segmenter(probabilities=True, uncertainty=True)(chest.scan)


def test_finds_each_lung_and_the_infection_inside_them(chest, result):
    assert all(dice(result.lungs == side, chest.lungs == side) > 0.9 for side in (1, 2))
    assert dice(result.infection > 0, chest.infection > 0) > 0.6
    assert not result.infection[result.lungs == 0].any()


def test_maps_and_ranges_agree_with_the_mask(result):
    infected, found = sum(values.astype(int) for values in result.findings.probabilities.values()), result.infection > 0
    assert infected[found].min() > infected[~found].max() - 3
    assert (
        result.findings.uncertainty[abs(infected - 128) < 10].min() > 250
        and not result.findings.uncertainty[infected == 0].any()
    )
    low, high = result.findings.ranges["infection"]
    assert 0 < low < result.scan.grid.slice_ml(found).sum() < high


@pytest.mark.parametrize("content", ["air", "solid body", "noise"])
def test_a_scan_without_lungs_is_refused(chest, content):
    hu = {
        "air": np.full_like(chest.scan.hu, -1000),
        "solid body": np.where(chest.lungs > 0, 40, chest.scan.hu),
        "noise": np.random.default_rng(0).integers(-1000, 200, chest.scan.hu.shape),
    }[content]
    with pytest.raises(InputError, match="no lungs were found"):
        Segmenter()(replace(chest.scan, hu=hu.astype(np.int16)))


def test_unrelated_slices_in_one_file_are_refused(data):
    hu = np.concatenate([read_scan(data / f"medseg/images/00{number}.png").hu for number in range(6)])
    scan = replace(read_scan(data / "medseg/images/000.png"), hu=hu, grid=Grid(shape=hu.shape, affine=UPRIGHT))
    with pytest.raises(InputError, match="do not continue one another"):
        Segmenter()(scan)


def test_only_a_lone_slice_takes_the_slice_threshold(chest, data):
    bundle = Bundle(SHIPPED / "infection", "cpu", threshold=2, slice_threshold=0.5)
    assert bundle.run({"image": read_scan(data / "medseg/images/000.png")})["mask"].any()
    assert not bundle.run({"image": chest.scan})["mask"].any()


def test_a_lone_slice_and_its_mirror_image_get_mirrored_results():
    inferer, network = SlabInferer((4, 6), mirror=True), torch.nn.Conv2d(1, 2, 3, padding=1)
    image = torch.rand(1, 1, 1, 4, 6)
    torch.testing.assert_close(inferer(image, network), inferer(image.flip(-1), network).flip(-1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_quick_path_agrees_with_a_plain_float32_one(chest, device):
    plain = {"_target_": "SliceInferer", "roi_size": "@size"}
    masks = [
        bundle.run({"image": chest.scan})["mask"] > 0
        for bundle in (Bundle(SHIPPED / "infection", device), Bundle(SHIPPED / "infection", "cpu", inferer=plain))
    ]
    assert dice(*masks) >= 0.99


def test_the_batch_shrinks_until_it_fits():
    def network(slabs):
        if len(slabs) > 2:
            raise torch.OutOfMemoryError
        return slabs * 2

    slabs = torch.rand(1, 1, 9, 4, 4)
    assert torch.allclose(SlabInferer((4, 4), sw_batch_size=8)(slabs, network), slabs * 2)


def test_damaged_and_foreign_weights_are_refused(tmp_path):
    network, path = torch.nn.Linear(64, 64), tmp_path / "model.pt"
    torch.save(network.state_dict(), path)
    with pytest.raises(InputError, match="does not fit"):
        load_weights(torch.nn.Linear(3, 3), path)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        load_weights(network, path)
    torch.save(network, path)
    with pytest.raises(InputError, match="more than weights"):
        load_weights(network, path)


@pytest.mark.parametrize(("slices", "low", "high"), [(2, 2, 4), (1, 1, 5)])
def test_a_scans_range_is_narrower_than_a_slices_and_no_class_passes_it(slices, low, high):
    likely = np.tile(np.uint8([255, 220, 150, 80, 20, 0]), (slices, 1, 1))
    grid = Grid(shape=likely.shape, affine=UPRIGHT)
    found = LabelMap(voxels=(likely > 127).astype(np.uint8), labels={1: "ground-glass"})
    ranges = with_uncertainty(found, "infection", {"ground-glass": likely}, grid).ranges
    column = grid.slice_ml(likely == 255).sum()
    assert ranges["infection"] == pytest.approx((low * column, high * column))
    assert ranges["ground-glass"] == pytest.approx((column, high * column))
