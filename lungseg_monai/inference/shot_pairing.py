"""Which shots guide which slabs of a query."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from lungseg_monai.inference.supports import Shot

_ALIKE_FOR_A_SLICE = 10
_ALIKE_FOR_A_STACK = 2  # keeps a scan's time flat in the number of supports


def pair_shots(slabs: torch.Tensor, heights: np.ndarray | None, shots: Sequence[Shot]) -> np.ndarray:
    """Each shot's weight in each slab, (slabs, shots); a row adds up to 1.

    A slab takes the nearest shot below and the nearest above in relative height, each by its nearness. Where either
    side has no height, it takes those that look most like it.
    """
    weights = np.zeros((len(slabs), len(shots)))
    levels = np.array([np.nan if heights is None or shot.height is None else shot.height for shot in shots])
    placed, loose = np.flatnonzero(~np.isnan(levels)), np.flatnonzero(np.isnan(levels))
    if heights is not None and placed.size:
        steps, step_of, sharing = np.unique(levels[placed], return_inverse=True, return_counts=True)
        nearness = np.stack([np.interp(heights, steps, row) for row in np.eye(len(steps))], axis=1)
        weights[:, placed] = (nearness / sharing)[:, step_of]
    if loose.size:
        shown = torch.stack([shots[at].planes[0] for at in loose])
        queries, supports = (F.adaptive_avg_pool2d(images, 12).flatten(1) for images in (slabs, shown))
        distances = torch.cdist(queries, supports, p=1)
        alike = distances.argsort(dim=1, stable=True)[
            :, : _ALIKE_FOR_A_SLICE if len(slabs) == 1 else _ALIKE_FOR_A_STACK
        ]
        np.put_along_axis(weights, loose[alike.numpy()], 1 / alike.shape[1], axis=1)
    return weights / weights.sum(axis=1, keepdims=True)
