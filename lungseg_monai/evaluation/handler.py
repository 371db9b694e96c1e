"""Scoring inside a MONAI evaluator, for the bundles' evaluate configs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from lungseg_monai.evaluation.case import Prediction, read_truth
from lungseg_monai.evaluation.sheet import TOLERANCE_MM, ScoreSheet
from lungseg_monai.evaluation.summary import summarise
from lungseg_monai.evaluation.tables import format_summary, write_tables
from lungseg_monai.inference.uncertainty import probability_maps


class ScoreHandler:
    """
    Prints and writes the tables of ``lungseg evaluate``, and puts the foreground's mean Dice in
    ``engine.state.metrics`` as ``val_mean_dice``.

    ``engine.state.output`` is a case or a list of cases: an entry of ``list_entries`` to which the bundle has added
    ``scan`` and the upright ``mask``. An infection bundle adds ``lungs`` and its probabilities too.

    Args:
        labels: the classes' names by value, without background.
    """

    def __init__(
        self,
        output_dir: str | Path,
        labels: Mapping[str, str] | Mapping[int, str],
        binary: bool = False,
        tolerance_mm: float = TOLERANCE_MM,
    ) -> None:
        self.output_dir = Path(output_dir)
        self.labels = {int(value): name for value, name in labels.items()}
        self.binary = binary
        self.tolerance_mm = tolerance_mm

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._finish)

    def _start(self) -> None:
        self.sheet = ScoreSheet(self.labels, binary=self.binary, tolerance_mm=self.tolerance_mm)

    def _add(self, engine: Engine) -> None:
        output: Any = engine.state.output
        for case in output if isinstance(output, list) else [output]:
            lungs = case.get("lungs") if self.sheet.whole != "lungs" else None
            maps = probability_maps(case, self.labels) if lungs is not None and "frame" in case else None
            scan = case["scan"]
            prediction = Prediction(mask=case["mask"], probabilities=maps, lungs=lungs).as_read(scan.grid)
            self.sheet.add(prediction, read_truth(case, scan.on(scan.grid.as_read()), self.labels))

    def _finish(self, engine: Engine) -> None:
        scores, notes = self.sheet.scores, self.sheet.notes
        means = summarise(scores)
        write_tables(self.output_dir, scores, means, notes)
        print(format_summary(means, notes))
        dice = (mean.mean for mean in means if (mean.label, mean.figure) == (self.sheet.whole, "dice"))
        engine.state.metrics["val_mean_dice"] = next(dice, float("nan"))
