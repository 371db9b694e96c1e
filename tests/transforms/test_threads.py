import threading

import numpy as np
import pytest
import torch
from scipy import ndimage

from lungseg_monai.transforms.frame import grown
from lungseg_monai.transforms.threads import for_each


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def test_each_thread_has_one_core_and_others_keep_theirs(three_threads):
    together, seen = threading.Barrier(3), {}

    def work(item):
        together.wait(timeout=60)
        for_each(lambda inner: seen.update({(item, inner): torch.get_num_threads()}), range(2))

    for_each(work, range(6))
    later = threading.Thread(target=lambda: seen.update(later=torch.get_num_threads()))
    later.start()
    later.join()
    assert seen.pop("later") == torch.get_num_threads() == 3
    assert list(seen.values()) == [1] * 12


def test_an_error_reaches_the_caller(three_threads):
    with pytest.raises(ZeroDivisionError):
        for_each(lambda item: 1 / item, range(-20, 20))


@pytest.mark.parametrize("voxels", [(1, 1, 1), (3, 3, 3), (0, 10, 6), (9, 2, 40)])
def test_growing_is_scipys_maximum_filter(voxels):
    mask = np.random.default_rng(0).random((6, 50, 33)) > 0.999
    assert np.array_equal(grown(mask, voxels), ndimage.maximum_filter(mask, [2 * reach + 1 for reach in voxels]))
