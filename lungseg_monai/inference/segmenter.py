"""The pipelines of `segment` and `few-shot`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.result import LabelMap, Result
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.checks import check_with_maps
from lungseg_monai.inference.locate import find_stages
from lungseg_monai.inference.pipeline import Device, Pipeline, Stage
from lungseg_monai.inference.supports import Support, class_names


class Segmenter(Pipeline):
    """Keeps its models loaded for any number of scans, and gives a :class:`~lungseg_monai.core.result.Result` for each.

    >>> from lungseg_monai.scans.synthetic import synthetic_chest
    >>> result = Segmenter()(synthetic_chest(shape=(12, 128, 128)).scan)
    >>> result.infection.shape, result.maps["infection"].labels
    ((12, 128, 128), {1: 'ground-glass', 2: 'consolidation'})

    Args:
        bundle: the last stage: a shipped bundle's name, or a folder that ``find_bundle`` has accepted.
        lungs_bundle: the same for the lungs, in place of the shipped models.
        supports: for a few-shot bundle. Each has an ``image`` and a ``mask``, as ``SupportReader`` takes them.
        device: by default a GPU if there is one.
        threshold: the probability above which a voxel is infected, in place of the bundle's own for scans and slices.
        probabilities: also give a probability map for each class.
        uncertainty: also give an uncertainty map, and a range for each volume.
    """

    def __init__(
        self,
        bundle: str | Path = "infection",
        *,
        lungs_bundle: str | Path | None = None,
        supports: Sequence[Mapping[str, Any]] | None = None,
        device: Device = None,
        threshold: float | None = None,
        probabilities: bool = False,
        uncertainty: bool = False,
    ) -> None:
        wanted = ["lungs", "lobes", "effusion", "infection"] if supports is None else ["lungs", "mask"]
        *anatomy, root = find_stages(bundle, wanted[-1], lungs_bundle, trust=True)
        settings = {} if threshold is None else {"threshold": threshold, "slice_threshold": threshold}
        last = Stage(root, device, settings, probabilities=probabilities, uncertainty=uncertainty)
        parser = last.bundle.parser
        if settings and "@threshold" not in str(parser["postprocessing"]):  # MONAI accepts an override that is unused.
            raise InputError(f"{bundle}: its postprocessing has no threshold to set; leave the option out.")
        self.notes = (f"A threshold of {threshold:g} was used in place of the model's own.",) if settings else ()
        self.supports: list[Support] = []
        if supports is not None:
            self.supports = list(map(parser.get_parsed_content("support_reader"), supports))
            class_names(self.supports)  # refuses supports that disagree, before any scan is read
            last.inputs = {"supports": self.supports}
        super().__init__([*(Stage(stage, device) for stage in anatomy), last], wanted)

    def __call__(self, scan: Scan, given: Mapping[str, LabelMap] | None = None) -> Result:
        scan, given = check_with_maps(scan, given or {})
        known = next(({"lungs": support.lungs()} for support in self.supports if support.is_of(scan)), {})
        return super().__call__(scan, {**known, **given}).with_warnings(*self.notes)
