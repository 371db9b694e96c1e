import numpy as np
import pytest
from ignite.engine import Engine
from PIL import Image

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.scan import Scan
from lungseg_monai.evaluation.handler import ScoreHandler


def test_it_scores_each_run_afresh(tmp_path, capsys):
    label = np.zeros((1, 8, 10), np.uint8)
    label[0, :4] = 1
    Image.fromarray(label[0]).save(tmp_path / "label.png")
    scan = Scan(name="a", kind="picture", hu=label.astype(np.int16), grid=Grid.of_picture(width=10, height=8))
    case = {"scan": scan, "label": str(tmp_path / "label.png"), "patient": "p", "label_map": {"1": 255}}
    engine = Engine(lambda _, batch: batch)
    ScoreHandler(tmp_path / "out", {"1": "ground-glass", "2": "consolidation"}).attach(engine)

    engine.run([case | {"mask": 2 * label}, [case | {"mask": np.ones_like(label)}]])
    assert engine.state.metrics["val_mean_dice"] == pytest.approx((1 + 2 / 3) / 2)
    assert "0.833" in capsys.readouterr().out
    assert len((tmp_path / "out" / "cases.csv").read_text("utf-8-sig").splitlines()) == 3
    engine.run([case | {"mask": label}])
    assert engine.state.metrics["val_mean_dice"] == 1
