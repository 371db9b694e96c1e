"""Predictions by a bundle, made as ``lungseg segment`` makes them."""

from pathlib import Path

import numpy as np

from lungseg_monai.errors import InputError
from lungseg_monai.evaluation.case import Prediction
from lungseg_monai.inference.bundle import open_bundle
from lungseg_monai.inference.result import LUNG_LABELS
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.scan import Scan
from lungseg_monai.training.layouts import Entry


class ModelPredictions:
    """An infection model gets the whole scan and finds the lungs itself: a data set's lung masks do not help it."""

    def __init__(self, root: Path, device: str | None = None) -> None:
        self.bundle = open_bundle(root, device)
        self.labels = self.bundle.labels
        self.segmenter = None if self.labels == LUNG_LABELS else Segmenter(root, device=device, probabilities=True)

    def __call__(self, entry: Entry, scan: Scan) -> Prediction:
        try:
            if self.segmenter is None:
                return Prediction(mask=self.bundle.run({"image": scan})["mask"])
            result = self.segmenter(scan)
        except InputError as error:  # leaving the case out would flatter the model
            note = f"The model refused {entry['name']}, which counts as an empty mask. {error}"
            return Prediction(mask=np.zeros(scan.hu.shape, np.uint8), note=note)
        return Prediction(mask=result.infection, probabilities=result.probabilities, lungs=result.lungs)
