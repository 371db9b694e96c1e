"""Cases as slices: prepared once, kept on disk, and read one at a time."""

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
from torch.utils.data import Dataset, Sampler

from lungseg_monai.bundle.loaded import apply
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.scans.masks import IGNORED, tells_classes_apart
from lungseg_monai.training.ranks import rank

logger = logging.getLogger(__name__)


def _fingerprint(case: dict[str, Any], settings: Any) -> str:
    """Changes with the case's entry, its files and the settings."""
    paths = [Path(case[key]) for key in ("image", "label", "lungs") if key in case]
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
    return hashlib.sha256(json.dumps([case, stamps, settings], sort_keys=True).encode()).hexdigest()[:32]


class SliceDataset(Dataset):
    """Every slice of every case, as ``image`` and, if the case has one, ``label``: uint8 (1, rows, columns).

    Slices that are wholly ``IGNORED`` are left out. If no label holds a class but 1, the masks are binary, and their
    1 is given as ``UNKNOWN_CLASS``.

    Args:
        data: the cases, as ``load_datalist`` gives them.
        transform: turns a case into ``image`` in 0..1 and ``label``, each (1, slices, rows, columns).
        cache_dir: where the prepared cases are kept. Memory does not grow with their number.
        settings: whatever ``transform`` depends on; cases are prepared again when it changes.
    """

    def __init__(
        self, data: Sequence[dict[str, Any]], transform: Compose, cache_dir: str, settings: Any = None
    ) -> None:
        self.data = data
        self.transform = transform
        self.files = [Path(cache_dir) / f"{_fingerprint(case, settings)}.npy" for case in data]

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each case's first slice, then the total. The first use prepares the cases."""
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
        labels = (planes[1] for file in files for planes in np.load(file, mmap_mode="r"))
        return not any(tells_classes_apart(np.unique(label[label > 1]).tolist(), range(IGNORED)) for label in labels)

    def _planes(self, index: int) -> tuple[int, np.ndarray]:
        """The number of a slice's case, and its planes: the image, then the label if there is one."""
        case = int(np.searchsorted(self.starts, index, side="right")) - 1
        planes = np.load(self.files[case], mmap_mode="r")[index - self.starts[case]].copy()
        if self.classless and "label" in self.data[case]:
            planes[1][planes[1] == 1] = UNKNOWN_CLASS
        return case, planes

    def _prepare(self, case: dict[str, Any], file: Path) -> None:
        prepared = apply(self.transform, case)
        planes = [(prepared["image"] * 255).round().to(torch.uint8), *([prepared["label"]] if "label" in case else [])]
        slices = torch.cat(planes).transpose(0, 1)
        self._save(case, slices[(slices[:, 1] != IGNORED).flatten(1).any(1)] if "label" in case else slices, file)

    def _save(self, case: dict[str, Any], slices: torch.Tensor, file: Path) -> None:
        if not len(slices):
            raise InputError(f"{case['label']}: has no slice to learn from around the lungs; label one, or remove it.")
        with replacing(file) as partial, partial.open("wb") as stream:
            np.save(stream, slices.contiguous().numpy())

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        planes = torch.from_numpy(self._planes(index)[1])
        return dict(zip(("image", "label"), planes[:, None], strict=False))

    @cached_property
    def _chances(self) -> np.ndarray:
        weights = np.array([case.get("weight", 1.0) for case in self.data])
        return weights / weights.sum()

    def draw(self, random: np.random.Generator) -> int:
        """A random slice's index. Cases are equally likely, unless they have a ``weight``."""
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


class VolumeDataset(SliceDataset):
    """Each case whole, as ``image`` and ``label``: uint8 (channels, slabs, rows, columns)."""

    classless = False

    def _prepare(self, case: dict[str, Any], file: Path) -> None:
        prepared = apply(self.transform, case)
        self._save(case, torch.cat([(prepared["image"] * 255).round().to(torch.uint8), prepared["label"]])[None], file)

    def __getitem__(self, index: int) -> dict[str, torch.Tensor]:
        planes = torch.from_numpy(self._planes(index)[1])
        return {"image": planes[:-1], "label": planes[-1:]}
