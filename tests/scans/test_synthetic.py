import numpy as np
import pytest

from lungseg_monai.scans.read import read_scan
from lungseg_monai.scans.synthetic import synthetic_chest


@pytest.fixture(scope="module")
def chest():
    return synthetic_chest(shape=(20, 96, 112))


def test_the_masks_describe_the_picture(chest):
    hu, columns = chest.scan.hu, np.indices(chest.lungs.shape)[2]
    clear, ground_glass, consolidation = (np.median(hu[(chest.lungs > 0) & (chest.infection == k)]) for k in range(3))
    assert -900 < clear < -780 and -700 < ground_glass < -400 and -200 < consolidation < 60
    assert not chest.infection[chest.lungs == 0].any()
    assert columns[chest.lungs == 1].max() < columns[chest.lungs == 2].min()
    assert not chest.lungs[[0, -1]].any()


@pytest.mark.parametrize("shape", [(9, 40, 64), (31, 50, 33)])
def test_any_shape_holds_the_same_adult(chest, shape):
    other = synthetic_chest(shape=shape)
    volumes = [each.scan.grid.slice_ml(each.lungs > 0).sum() for each in (chest, other)]
    assert other.scan.hu.shape == shape
    assert 4000 < volumes[0] < 6000 and volumes[1] == pytest.approx(volumes[0], rel=0.05)


def test_the_seed_fixes_the_scan():
    first, again, other = (synthetic_chest(shape=(1, 32, 32), seed=seed).scan.hu for seed in (3, 3, 4))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_it_reads_back_as_saved(chest, tmp_path):
    scan = read_scan(chest.save(tmp_path / "chest.nii.gz"))
    assert np.array_equal(scan.hu, chest.scan.hu) and not scan.warnings
    assert np.allclose(scan.grid.affine, chest.scan.grid.affine)
