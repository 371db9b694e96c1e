"""A scan and supports in, the supports' classes out."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from lungseg_monai.bundle.loaded import open_bundle
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.few_shot_result import FewShotResult
from lungseg_monai.inference.supports import class_names


class FewShotSegmenter:
    """Loads a few-shot bundle and reads its supports, for any number of scans.

    Args:
        supports: each has an ``image`` and a ``mask``, as ``SupportReader`` takes them.
        bundle: a shipped bundle's name, or a folder that ``find_bundle`` has accepted.
    """

    def __init__(
        self,
        supports: Sequence[Mapping[str, Any]],
        bundle: str | Path = "fss_ncov",
        *,
        device: torch.device | str | None = None,
    ) -> None:
        self.bundle = open_bundle(bundle, device)
        if "support_reader" not in self.bundle.parser:
            raise InputError(f"{bundle}: is no few-shot model; give one such as fss_ncov.")
        setting = self.bundle.parser.get_parsed_content
        self.models = {
            "lungs": open_bundle(setting("lungs_bundle"), setting("device")).info,
            "few_shot": self.bundle.info,
        }
        self.supports = list(map(setting("support_reader"), supports))
        self.labels = class_names(self.supports)

    def __call__(self, scan: Scan) -> FewShotResult:
        case = self.bundle.run({"image": scan, "supports": self.supports})
        return FewShotResult(
            scan=scan,
            mask=case["mask"],
            labels=self.labels,
            support_slices=sum(len(support.shots) for support in self.supports),
            own_slices=len({z for support in case["own_supports"] for z in support.outlines.planes}),
            warnings=case["warnings"],
            models=self.models,
        )
