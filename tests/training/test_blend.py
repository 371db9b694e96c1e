import torch

from lungseg_monai.training.blend import blend


def test_weights_are_mixed_by_the_share_and_counters_are_kept(tmp_path):
    for name, value in (("before", 0), ("after", 8)):
        torch.save({"weight": torch.full((2,), value).half(), "steps": torch.tensor(value)}, tmp_path / name)
    blend(*(str(tmp_path / name) for name in ("before", "after", "out")), share=0.25)
    out = torch.load(tmp_path / "out")
    assert out["weight"].tolist() == [2, 2] and out["weight"].dtype == torch.float16 and out["steps"] == 8
