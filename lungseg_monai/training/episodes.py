"""Episodes: a query slice, a support slice, and masks of the same classes in both.

An episode is a function of its index alone, so it is the same in any loader worker and after a resume. Its ``image``
is what a few-shot network takes, as uint8: the query, the support, and the support's masks in 0 or 255. Its ``label``
is the query's masks in 0 or 1.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch.utils.data import Dataset

from lungseg_monai.bundle.loaded import apply
from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.masks import IGNORED
from lungseg_monai.training.dataset import ScanDataset
from lungseg_monai.training.episode_classes import CLASSES, Masks, Slice

Episode = dict[str, torch.Tensor]
_TRIES = 30
_LEAST_SHARE = 0.001  # of a slice, for it to hold a class
_REACHES = (5, 15, 40)  # in slices, from a support to a query of the same patient


class EpisodeSlices(ScanDataset):
    """A ``ScanDataset`` that also keeps the lungs, and whatever label its transform predicts.

    Any slice may become a support, whose mask must be complete, so those with ``IGNORED`` pixels are left out.
    """

    def _prepare(self, case: dict[str, Any], file: Path) -> None:
        prepared = apply(self.transform, case)
        image = (prepared["image"][0] * 255).round().to(torch.uint8)
        label = prepared["label"][0] if "label" in prepared else torch.zeros_like(image)
        lungs = prepared["frame"].sample_labels(prepared["lungs"]) if "lungs" in prepared else torch.zeros_like(image)
        self._save(case, torch.stack([image, label, lungs], dim=1)[(label != IGNORED).flatten(1).all(1)], file)

    def read(self, index: int) -> Slice:
        case, (image, label, lungs) = self._planes(index)
        return Slice(image, label, lungs, patient=str(self.data[case].get("patient", case)))


def _holds(mask: np.ndarray) -> bool:
    return bool(np.count_nonzero(mask) > _LEAST_SHARE * mask.size)


def _pack(query: Slice, support: Slice, masks: Sequence[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.stack([query.image, support.image, *(mask * np.uint8(255) for mask in masks)]))


def _episode(query: Slice, support: Slice, classes: Sequence[Masks]) -> Episode:
    shown, wanted = zip(*classes, strict=True)
    return {"image": _pack(query, support, shown), "label": torch.from_numpy(np.stack(wanted).astype(np.uint8))}


def _roughen(mask: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The mask as a quick hand might draw it: rounder, and a few pixels off."""
    drift = ndimage.zoom(random.normal(0, 0.2, (7, 7)), np.array(mask.shape) / 7, order=1).clip(-0.45, 0.45)
    rough = ndimage.uniform_filter(mask.astype(np.float32), 2 * random.integers(1, 7) + 1) + drift > 0.5
    return rough if _holds(rough) else mask


class Episodes(Dataset):
    """Training episodes. ``draw`` gives an index; the length is the number of labelled slices.

    Args:
        classes: how often to ask for each kind of class in ``episode_classes.CLASSES``.
        ways: the classes in an episode. They share the work of encoding the two slices.
        predicted: slices that a teacher has labelled, of which ``predicted_share`` of all slices are drawn.
        same_patient: the share of queries that are a neighbour of their support or, if there is none, the support
            itself. The others are of another patient.
        absent: the share of queries that need not hold the first class.
        rough: the share of support masks that are drawn carelessly.
    """

    def __init__(
        self,
        slices: EpisodeSlices,
        classes: Mapping[str, float],
        ways: int = 1,
        predicted: EpisodeSlices | None = None,
        predicted_share: float = 0.6,
        same_patient: float = 0.4,
        absent: float = 0.3,
        rough: float = 0.4,
    ) -> None:
        if classes.keys() - CLASSES.keys() or sum(classes.values()) <= 0:
            raise InputError(
                f"episode_classes: cannot draw from {dict(classes)}; give weights to {', '.join(CLASSES)}."
            )
        self.slices, self.predicted = slices, predicted if predicted is not None and predicted.data else None
        self.sources = [slices] if self.predicted is None else [slices, self.predicted]
        self.kinds = [CLASSES[name] for name in classes]
        self.chances = np.array(list(classes.values())) / sum(classes.values())
        self.ways, self.predicted_share, self.same_patient = ways, predicted_share, same_patient
        self.absent, self.rough = absent, rough

    def __len__(self) -> int:
        if self.predicted is not None:
            len(self.predicted)  # prepares them, before any worker starts
        return len(self.slices)

    def draw(self, random: np.random.Generator) -> int:
        return int(random.integers(2**62))

    def _pool(self, random: np.random.Generator) -> EpisodeSlices:
        return self.predicted if self.predicted is not None and random.random() < self.predicted_share else self.slices

    def _pair(self, same_patient: bool, random: np.random.Generator) -> tuple[Slice, Slice]:
        pool = self._pool(random)
        index = pool.draw(random)
        support = pool.read(index)
        if same_patient:
            for reach in _REACHES[random.integers(len(_REACHES)) :: -1]:
                near = pool.read(int(np.clip(index + random.integers(-reach, reach + 1), 0, len(pool) - 1)))
                if near.patient == support.patient:
                    return support, near
            return support, support
        for _ in range(_TRIES):
            pool = self._pool(random)
            query = pool.read(pool.draw(random))
            if query.patient != support.patient:
                break
        return support, query

    def __getitem__(self, index: int) -> Episode:
        random = np.random.default_rng(index)
        kinds = [self.kinds[at] for at in random.choice(len(self.kinds), 4 * self.ways, p=self.chances)]
        same_patient, may_lack = random.random(2) < (self.same_patient, self.absent)
        for _ in range(_TRIES):
            support, query = self._pair(same_patient, random)
            first = kinds[0](support, query, random)
            if _holds(first[0]) and (may_lack or _holds(first[1])):
                break
        classes = [first] if _holds(first[0]) else []
        for kind in kinds[1:]:
            if len(classes) == self.ways:
                break
            masks = kind(support, query, random)
            if _holds(masks[0]) and not any(np.array_equal(masks[0], shown) for shown, _ in classes):
                classes.append(masks)
        classes = [(_roughen(shown, random) if random.random() < self.rough else shown, at) for shown, at in classes]
        nothing = np.zeros_like(first[0])
        return _episode(query, support, classes + [(nothing, nothing)] * (self.ways - len(classes)))


def _labelled_support(supports: EpisodeSlices, random: np.random.Generator) -> Slice:
    for _ in range(_TRIES):
        support = supports.read(supports.draw(random))
        if _holds(support.label):
            break
    return support


class UnlabelledEpisodes(Dataset):
    """For the pseudo-label schemes: each unlabelled slice as a query, with a labelled support and one of its labels.

    The schemes take classes to be exclusive, so the other ``ways`` are left empty.
    """

    def __init__(self, slices: EpisodeSlices, supports: EpisodeSlices, ways: int = 1, seed: int = 0) -> None:
        self.slices, self.supports, self.ways, self.seed = slices, supports, ways, seed

    def __len__(self) -> int:
        return len(self.slices)

    def draw(self, random: np.random.Generator) -> int:
        return self.slices.draw(random)

    def __getitem__(self, index: int) -> Episode:
        random = np.random.default_rng([self.seed, index])
        support = _labelled_support(self.supports, random)
        mask, _ = CLASSES[random.choice(["foreground", "one_label"])](support, support, random)
        return {"image": _pack(self.slices.read(index), support, [mask] + [np.zeros_like(mask)] * (self.ways - 1))}


class ValidationEpisodes(Dataset):
    """Each validation slice with a fixed training support; a small set is gone through until there are ``least``.

    The classes are the whole foreground, each of ``labels`` and the lungs. One that the support lacks is left empty.
    """

    def __init__(
        self, slices: EpisodeSlices, supports: EpisodeSlices, labels: Mapping[str, str], least: int = 20
    ) -> None:
        self.slices, self.supports, self.values, self.least = slices, supports, [*map(int, labels)], least

    def __len__(self) -> int:
        return len(self.slices) and len(self.slices) * -(-self.least // len(self.slices))

    def __getitem__(self, index: int) -> Episode:
        support = _labelled_support(self.supports, np.random.default_rng(index))
        query = self.slices.read(index % len(self.slices))
        shown, wanted = (
            [at.label > 0, *(at.label == value for value in self.values), at.lungs > 0] for at in (support, query)
        )
        return _episode(query, support, [(mask, at & mask.any()) for mask, at in zip(shown, wanted, strict=True)])
