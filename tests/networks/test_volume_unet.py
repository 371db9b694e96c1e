"""The 3D networks."""

import torch

from lungseg_monai.networks import ChestNet


def test_one_small_volume_teaches_the_same_as_two_copies_of_it():
    torch.manual_seed(0)
    network, volume = ChestNet(widths=(8, 16, 16), blocks=(0, 1, 1)), torch.rand(1, 1, 24, 24, 32)

    one, two = (
        torch.autograd.grad(network(batch).square().mean(), list(network.parameters()))
        for batch in (volume, volume.repeat(2, 1, 1, 1, 1))
    )

    assert all(gradient.any() for gradient in one)
    torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-6)
