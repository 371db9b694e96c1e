"""A scan in, lungs and infection out."""

from dataclasses import replace
from pathlib import Path

import torch

from lungseg_monai.bundle.loaded import Bundle, open_bundle
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LUNG_LABELS, Segmentation
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference import uncertainty
from lungseg_monai.inference.find_lungs import FindLungsd


class Segmenter:
    """Loads an infection bundle, and the lungs bundle that it names, for any number of scans.

    Args:
        bundle: a shipped bundle's name, or a folder that ``find_bundle`` has accepted.
        lungs_bundle: the same for the lungs, in place of the one that ``bundle`` names.
        device: by default a GPU if there is one.
        threshold: the probability above which a voxel is infected, in place of the bundle's own for scans and slices.
    """

    def __init__(
        self,
        bundle: str | Path = "infection",
        *,
        lungs_bundle: str | Path | None = None,
        device: torch.device | str | None = None,
        threshold: float | None = None,
        probabilities: bool = False,
        uncertainty: bool = False,
    ) -> None:
        overrides = {} if threshold is None else {"threshold": threshold, "slice_threshold": threshold}
        self.bundle = open_bundle(bundle, device, **overrides)
        if "lungs_bundle" not in self.bundle.parser or not self.bundle.labels:
            raise InputError(f"{bundle}: is no infection model; give one such as infection or dbfnet.")
        if overrides and not _uses_threshold(self.bundle):
            raise InputError(f"{bundle}: its postprocessing has no threshold to set; leave the option out.")
        self.notes = (f"A threshold of {threshold:g} was used in place of the model's own.",) if overrides else ()
        lungs_bundle = lungs_bundle or self.bundle.parser.get_parsed_content("lungs_bundle")
        self.find_lungs = FindLungsd(str(lungs_bundle), self.bundle.parts["device"])
        self.lungs = open_bundle(lungs_bundle, self.find_lungs.device)
        if self.lungs.labels != LUNG_LABELS:
            raise InputError(f"{lungs_bundle}: is no lungs model; train one with `lungseg train --from lungs`.")
        self.probabilities, self.uncertainty = probabilities, uncertainty

    def __call__(self, scan: Scan) -> Segmentation:
        scan = replace(scan, warnings=scan.warnings + self.notes)
        case, labels = self.bundle.run(self.find_lungs({"image": scan, "scan": scan})), self.bundle.labels
        models = {"lungs": self.lungs.info, "infection": self.bundle.info}
        result = Segmentation(scan=scan, lungs=case["lungs"], infection=case["mask"], labels=labels, models=models)
        if not (self.probabilities or self.uncertainty):
            return result
        maps = uncertainty.probability_maps(case, labels)
        if self.probabilities:
            result = replace(result, probabilities=maps)
        if self.uncertainty:
            infected = uncertainty.infection_probability(maps)
            ranges = {
                name: uncertainty.volume_range(case, maps[name], case["mask"] == at) for at, name in labels.items()
            }
            ranges["infection"] = uncertainty.volume_range(case, infected, case["mask"] > 0)
            result = replace(result, uncertainty=uncertainty.entropy_map(infected), ranges=ranges)
        return result


def _uses_threshold(bundle: Bundle) -> bool:
    """MONAI accepts an override that nothing refers to."""
    return "@threshold" in str(bundle.parser["postprocessing"])
