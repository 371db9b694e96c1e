import pytest
import torch

from lungseg_monai.training.dbf_loss import TverskyFocalLoss


def test_it_is_the_papers_equation_divided_by_the_classes():
    torch.manual_seed(0)
    logits = torch.randn(2, 3, 8, 8)
    g = torch.nn.functional.one_hot(torch.randint(3, (2, 8, 8))).movedim(-1, 1).float()
    p = logits.softmax(1)
    tp, fn, fp = (part.sum((0, 2, 3)) for part in (p * g, (1 - p) * g, p * (1 - g)))
    tversky = 3 - (tp / (tp + 0.5 * fn + 0.5 * fp)).sum()
    focal = -(g * (1 - p) ** 2 * p.log()).sum() / 128
    assert TverskyFocalLoss()(logits, g).item() == pytest.approx((0.3 * tversky + 0.7 * focal).item() / 3, abs=1e-5)


def test_tversky_is_least_at_a_soft_target():
    target = torch.tensor([0.7, 0.3]).reshape(1, 2, 1, 1).expand(1, 2, 4, 4)
    loss = TverskyFocalLoss(tversky_weight=1)
    assert loss(target.log(), target) < 1e-5 < loss(5 * target.log(), target)


def test_one_channel_is_refused():
    with pytest.raises(ValueError, match="two output channels"):
        TverskyFocalLoss()(torch.zeros(1, 1, 2, 2), torch.ones(1, 1, 2, 2))
