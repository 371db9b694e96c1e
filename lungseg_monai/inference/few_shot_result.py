"""What few-shot inference hands to its report."""

from dataclasses import dataclass

import numpy as np

from lungseg_monai.core.result import ModelInfo
from lungseg_monai.core.scan import Scan


@dataclass(frozen=True, kw_only=True, eq=False)
class FewShotResult:
    """
    Args:
        mask: upright uint8, with the values of the supports' masks, which ``labels`` names.
        support_slices: how many outlined slices there were to follow.
        own_slices: how many slices of this scan were outlined, and are in the mask as they were drawn.
    """

    scan: Scan
    mask: np.ndarray
    labels: dict[int, str]
    support_slices: int
    own_slices: int
    warnings: list[str]
    models: dict[str, ModelInfo]
