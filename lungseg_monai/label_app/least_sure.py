"""Active learning: the next scan is the one that the model is least sure of."""

import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.scoring import ScoringMethod
from monailabel.interfaces.tasks.strategy import Strategy

from lungseg_monai.bundle.locate import bundle_digest
from lungseg_monai.cohort.receipt import digest
from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.uncertainty import entropy_map, infection_probability, probability_maps
from lungseg_monai.label_app.notes import read_note, write_note
from lungseg_monai.label_app.options import number
from lungseg_monai.label_app.served import Served
from lungseg_monai.label_app.studies import FINAL, Studies
from lungseg_monai.scans.files import File
from lungseg_monai.scans.walk import walk_folder

logger = logging.getLogger(__name__)


def uncertainty(case: Mapping[str, Any], labels: Mapping[int, str]) -> float:
    """The sum of the map that ``lungseg segment --uncertainty`` writes, over the lungs' size: bits a lung voxel."""
    mask = case["mask"]
    maps = probability_maps({"lungs": np.broadcast_to(1, mask.shape), **case}, labels)
    lung_voxels = np.count_nonzero(case.get("lungs", mask))
    if not lung_voxels:
        raise InputError(f"{case['scan'].name}: no lungs were found; give a chest CT.")
    return float(entropy_map(infection_probability(maps)).sum() / 255 / lung_voxels)


class Uncertainty(ScoringMethod):
    """Scores the scans that wait for a label. A score lasts until the scan or the bundle changes."""

    def __init__(self, model: Served) -> None:
        super().__init__(f"How unsure {model.name} is of each scan")
        self.model = model

    def waiting(self, studies: Studies) -> list[list[str]]:
        """The scans with no label at all, and those with labels for other models only."""
        done, final = studies.labelled(self.model.tag) | studies.unfiled(), studies.labelled(FINAL)
        images = sorted(studies.list_images() - done.keys())
        return [[image for image in images if (image in final) == touched] for touched in (False, True)]

    def scores(self, images: list[str], studies: Studies, seconds: float = math.inf) -> dict[str, float | None]:
        """None for a scan that cannot be segmented. Once ``seconds`` have passed, only known scores are added."""
        model, deadline = bundle_digest(self.model.root()), time.monotonic() + seconds
        scores: dict[str, float | None] = {}
        for image in images:
            path, file = studies.scan_path(image), self.model.note("scores", f"{digest(image)[:32]}.json")
            files = walk_folder(Path(path)) if os.path.isdir(path) else [File(Path(path))]
            state = digest([model, [file.stamp() for file in files if file.path.is_file()], self.model.reading])
            if (note := read_note(file)).get("state") != state:
                if time.monotonic() > deadline and any(score is not None for score in scores.values()):
                    continue
                write_note(file, note := {"state": state, "score": self._score(path)})
            scores[image] = note["score"]
        return scores

    def _score(self, path: str) -> float | None:
        try:
            return uncertainty(self.model.run(path), self.model.labels)
        except InputError as error:
            logger.warning("Passed over: %s", error)
            return None

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, float | None]:
        untouched, others = self.waiting(datastore)
        return self.scores(untouched + others, datastore)


class LeastSure(Strategy):
    """
    Args:
        methods: by model; the first is the default.
        score_later: starts a model's scoring in the background, for the scans that there was no time for.
    """

    def __init__(self, methods: Mapping[str, Uncertainty], score_later: Callable[[str], object]) -> None:
        super().__init__("The unlabelled scan that the model is least sure of")
        self.methods, self.score_later = methods, score_later

    def info(self) -> dict[str, Any]:
        return super().info() | {"config": {"model": list(self.methods), "skip": 0, "seconds": 30}}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any] | None:
        defaults = self.info()["config"]
        name = str(request.get("model") or defaults["model"][0])
        if name not in self.methods:
            raise InputError(f"{name}: is no model that scores scans; choose from {', '.join(self.methods)}.")
        skip, seconds = (number(request, key, defaults[key], least=0) for key in ("skip", "seconds"))
        for images in self.methods[name].waiting(datastore):
            scores = self.methods[name].scores(images, datastore, seconds)
            if unscored := len(images) - len(scores):
                self.score_later(name)
            ranked = sorted(((score, image) for image, score in scores.items() if score is not None), reverse=True)
            if ranked:
                score, image = ranked[skip % len(ranked)]
                return {"id": image, "model": name, "uncertainty": score, "unscored": unscored}
        return None
