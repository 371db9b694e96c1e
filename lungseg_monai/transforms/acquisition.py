"""Random ways in which one and the same chest may have been scanned, for networks that see it in three dimensions."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from lungseg_monai.transforms.batch import RandBatchd
from lungseg_monai.transforms.painting import RandPaintBatchd, blurred, grain, ramp, spread


class RandAcquisitionBatchd(RandPaintBatchd):
    """Varies the slices' thickness, the kernel, the noise and the calibration, and adds streaks from metal.

    Densities move by no more than they do between scanners, because they tell fluid from lung.

    Args:
        noise: the greatest standard deviation of noise, in HU.
    """

    def __init__(self, keys: Sequence[str] = ("image", "label"), prob: float = 0.9, noise: float = 25) -> None:
        super().__init__(keys, prob)
        self.noise = noise

    def paint(self, hu: torch.Tensor, label: torch.Tensor) -> None:
        changed = blurred(hu, self.R.uniform(-0.22, 0.06))  # mostly sharper, as the random warp has blurred it
        if self.R.rand() < 0.2:
            changed = blurred(changed, self.R.uniform(0.15, 0.33), axes=[0])
        if self.R.rand() < 0.5:
            changed += self.noise * self.R.rand() ** 2 * grain(self.R, hu)
        if self.R.rand() < 0.08:
            first, last = np.sort(self.R.randint(len(hu) + 1, size=2))
            changed[first:last] += streaks(self.R, hu[0], strength=self.R.uniform(500, 4000))
        shading = self.R.normal(0, 9) + self.R.uniform(0, 8) * grain(self.R, hu, 40)
        hu.copy_(changed * self.R.uniform(0.93, 1.04) + shading)


def streaks(random: np.random.RandomState, like: torch.Tensor, strength: float) -> torch.Tensor:
    """Bright and dark rays in HU across a slice, from a piece of metal; ``strength`` is HU times pixels of distance."""
    centre = np.array(like.shape) * (
        random.uniform(0.1, 0.9, 2) if random.rand() < 0.4 else random.normal([0.8, 0.5], 0.06)
    )
    y, x = (ramp(like, axis) - float(at) for axis, at in zip(np.eye(2), centre, strict=True))
    angle, distance = torch.atan2(y, x), torch.hypot(y, x)
    counts, phases = random.randint(2, random.randint(8, 50), 6), random.uniform(0, 7, 6)
    rays = sum(torch.sin(angle * int(count) + float(phase)) for count, phase in zip(counts, phases, strict=True)) / 3
    return rays * strength / (distance + len(like) / 20) + 3000 * (distance < len(like) / 70)


class RandGasPocketsBatchd(RandPaintBatchd):
    """Blows pockets of air into the tissue outside the labelled organs, as in the bowel or under the skin."""

    def paint(self, hu: torch.Tensor, label: torch.Tensor) -> None:
        tissue = (hu > -300) * (1 - label.sum(0)).clamp(min=0)
        field = grain(self.R, hu, self.R.uniform(4, 16)).clamp(max=2.5) * (spread(tissue, 3) * tissue) ** 5
        hu.lerp_(
            torch.full_like(hu, self.R.uniform(-1000, -800)), torch.sigmoid(20 * (field - self.R.uniform(0.9, 1.7)))
        )


class RandPartialViewBatchd(RandBatchd):
    """Blanks all but a part of each volume of a batch, in every key: a short run of slices, or one side of the body."""

    def __init__(self, keys: Sequence[str] = ("image", "label"), prob: float = 0.25) -> None:
        super().__init__(keys, prob)

    def _draw(self, shape: Sequence[int]) -> tuple[slice, ...]:
        if self.R.rand() < 0.6:
            length = int(shape[0] * self.R.uniform(0.15, 0.8))
            start = int(np.clip(self.R.randint(-length // 2, shape[0] - length // 2), 0, shape[0] - length))
            return slice(start, start + length), slice(None), slice(None)
        cut = int(shape[2] * self.R.uniform(0.3, 0.7))
        return slice(None), slice(None), slice(cut) if self.R.rand() < 0.5 else slice(cut, None)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        batch, first = dict(data), data[self.keys[0]]
        chosen = np.flatnonzero(self.R.rand(len(first)) < self.prob)
        if chosen.size:
            kept = torch.ones_like(first[:, :1])
            for sample in chosen:
                kept[sample] = 0
                kept[sample, 0][self._draw(first.shape[2:])] = 1
            batch |= {key: batch[key] * kept for key in self.key_iterator(batch)}
        return batch
