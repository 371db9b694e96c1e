"""The cases that training draws from: prepared once, kept on disk, and read a slice or a volume at a time."""

import hashlib
import json
import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose
from torch.nn import functional as F
from torch.utils.data import Dataset, Sampler

from lungseg_monai.bundle.loaded import apply
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum, replacing
from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.scans.masks import IGNORED, tells_classes_apart
from lungseg_monai.training.ranks import rank

logger = logging.getLogger(__name__)
Sample = dict[str, torch.Tensor]
_PATHS = ("image", "label", "lungs")


def _files(path: str) -> list[Path]:
    return sorted(Path(path).rglob("*")) if Path(path).is_dir() else [Path(path)]


def cache_name(case: dict[str, Any], settings: Any) -> str:
    """Changes with the case's entry, its files and the settings."""
    files = [file for key in _PATHS if key in case for file in _files(case[key])]
    stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
    return hashlib.sha256(json.dumps([case, stamps, settings], sort_keys=True).encode()).hexdigest()[:32] + ".npy"


def padded(samples: list[Sample]) -> list[Sample]:
    """Samples of one size, as a batch needs. Each lies in the middle of black that its label ignores."""
    size = np.max([sample["image"].shape[1:] for sample in samples], axis=0)

    def pad(values: torch.Tensor, fill: int) -> torch.Tensor:
        missing = (size - values.shape[1:])[::-1].tolist()
        return F.pad(values, [side for count in missing for side in (count // 2, count - count // 2)], value=fill)

    return [{key: pad(values, IGNORED * (key == "label")) for key, values in sample.items()} for sample in samples]


class ScanDataset(Dataset):
    """Every slice or volume of the cases, as uint8 ``image`` (channels, *space) and, if there is one, ``label``.

    Samples that are wholly ``IGNORED`` are left out. If no label holds a class but 1, the masks are binary, and their
    1 is given as ``UNKNOWN_CLASS``.

    Args:
        data: the cases, as ``load_datalist`` gives them.
        transform: turns a case into ``image`` in 0..1 and ``label``, each (channels, slices, rows, columns).
        cache_dir: where the prepared cases are kept. Memory does not grow with their number.
        settings: whatever ``transform`` depends on; cases are prepared again when it changes.
        spatial_dims: 2 gives each slice on its own, and 3 each case whole.
    """

    def __init__(
        self,
        data: Sequence[dict[str, Any]],
        transform: Compose,
        cache_dir: str,
        settings: Any = None,
        spatial_dims: int = 2,
    ) -> None:
        self.data, self.transform, self.settings, self.spatial_dims = data, transform, settings, spatial_dims
        self.files = [Path(cache_dir) / cache_name(case, [settings, spatial_dims]) for case in data]

    @cached_property
    def contents(self) -> str:
        """The cases and the settings, with each file named by its bytes, so that a copy of the data gives the same."""
        cases = [
            case | {key: [checksum(at) for at in _files(case[key]) if at.is_file()] for key in _PATHS if key in case}
            for case in self.data
        ]
        return hashlib.sha256(json.dumps([cases, self.settings], sort_keys=True).encode()).hexdigest()

    def format_1_names(self) -> list[str]:
        """The names that these files had in 0.1.0, by which its checkpoints know their data."""
        if not isinstance(self.settings, list):
            return [cache_name(case, self.settings) for case in self.data]
        settings = []
        for item in self.settings:
            if isinstance(item, dict) and "slab_mm" in item:
                settings += [item.get(name) for name in ("labels", "label_map", "size", "slab_mm")]
            else:
                settings.append("lungs" if item is None else item)
        return [cache_name(case, settings) for case in self.data]

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each case's first sample, then the total. The first use prepares the cases."""
        missing = [(case, file) for case, file in zip(self.data, self.files, strict=True) if not file.exists()]
        if missing:
            logger.info("Preparing %d cases", len(missing))
        for case, file in missing[rank() :] + missing[: rank()]:
            if not file.exists():
                self._prepare(case, file)
        return np.cumsum([0, *(len(np.load(file, mmap_mode="r")) for file in self.files)])

    @cached_property
    def classless(self) -> bool:
        """Whether there are labels, and they say only where the foreground is."""
        files = [file for case, file in zip(self.data, self.files, strict=True) if "label" in case]
        if not files or not len(self):
            return False
        labels = (planes[-1] for file in files for planes in np.load(file, mmap_mode="r"))
        return not any(tells_classes_apart(np.unique(label[label > 1]).tolist(), range(IGNORED)) for label in labels)

    def _planes(self, index: int) -> tuple[int, np.ndarray]:
        """The number of a sample's case, and its planes: the image's channels, then the label if there is one."""
        case = int(np.searchsorted(self.starts, index, side="right")) - 1
        planes = np.load(self.files[case], mmap_mode="r")[index - self.starts[case]].copy()
        if self.classless and "label" in self.data[case]:
            planes[-1][planes[-1] == 1] = UNKNOWN_CLASS
        return case, planes

    def _prepare(self, case: dict[str, Any], file: Path) -> None:
        prepared = apply(self.transform, case)
        planes = [(prepared["image"] * 255).round().to(torch.uint8), *([prepared["label"]] if "label" in case else [])]
        samples = torch.cat(planes).transpose(0, 1) if self.spatial_dims == 2 else torch.cat(planes)[None]
        self._save(case, samples[(samples[:, -1] != IGNORED).flatten(1).any(1)] if "label" in case else samples, file)

    def _save(self, case: dict[str, Any], slices: torch.Tensor, file: Path) -> None:
        if not len(slices):
            raise InputError(f"{case['label']}: has no slice to learn from around the lungs; label one, or remove it.")
        with replacing(file) as partial, partial.open("wb") as stream:
            np.save(stream, slices.contiguous().numpy())

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker reads the prepared files. It is not sent the transform, which may hold a lambda."""
        return vars(self) | {"starts": self.starts, "classless": self.classless, "transform": None}

    def __getitem__(self, index: int) -> Sample:
        case, stored = self._planes(index)
        planes = torch.from_numpy(stored)
        return {"image": planes[:-1], "label": planes[-1:]} if "label" in self.data[case] else {"image": planes}

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """What a ``DataLoader`` makes a batch of."""
        return padded([self[index] for index in indices])

    @cached_property
    def _chances(self) -> np.ndarray:
        weights = np.array([case.get("weight", 1.0) for case in self.data])
        return weights / weights.sum()

    def draw(self, random: np.random.Generator) -> int:
        """A random sample's index. Cases are equally likely, unless they have a ``weight``."""
        case = random.choice(len(self.data), p=self._chances)
        return int(random.integers(self.starts[case], self.starts[case + 1]))


class DrawSampler(Sampler):
    """``count`` draws an epoch from a data set's ``draw``, fixed by the seed, the epoch and the process's rank."""

    def __init__(self, dataset: Any, count: int, seed: int = 0) -> None:
        self.dataset, self.count, self.seed, self.epoch = dataset, count, seed, 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        random = np.random.default_rng([self.seed, self.epoch, rank()])
        return iter([self.dataset.draw(random) for _ in range(self.count)])
