"""The real pipeline and reports, with stages that know the answer for the chest of boxes."""

from dataclasses import dataclass, replace

import nibabel
import numpy as np

from lungseg_monai.cohort.job import Job
from lungseg_monai.inference.pipeline import Pipeline
from tests.reports.phantom import arrays, segmentation, upright_grid, with_anatomy

TRUTH = with_anatomy(segmentation()).maps


def truth(name):
    return TRUTH[name].voxels.copy()


def save(path, voxels, dtype=np.uint8):
    """As another program would: with its own order of axes, and none of our header."""
    grid = upright_grid(voxels.shape)
    path.parent.mkdir(exist_ok=True)
    image = nibabel.Nifti1Image(grid.to_stored(voxels).astype(dtype), grid.affine)
    image.as_reoriented([[1, -1], [2, 1], [0, -1]]).to_filename(path)
    return path


def save_scan(path, shift=0):
    return save(path, arrays()[0] + shift, np.int16)


@dataclass
class KnownStage:
    gives: tuple[str, ...]
    version: str = "1"

    def suits(self, scan):
        return True

    def __call__(self, result):
        maps = {name: TRUTH[name] for name in self.gives if name not in result.maps}
        for name, found in maps.items():
            voxels = found.voxels if "lungs" in self.gives else found.voxels * (result.lungs > 0)
            maps[name] = replace(found, voxels=voxels, model=replace(found.model, version=self.version))
        return result.with_maps(**maps)


def pipeline(version="1"):
    stages = [KnownStage(gives, version) for gives in (("lungs", "effusion"), ("lobes",), ("infection",))]
    return Pipeline(stages, ["lungs", "lobes", "effusion", "infection"])


@dataclass(frozen=True, kw_only=True)
class PhantomJob(Job):
    version: str = "1"

    def depends_on(self):
        return super().depends_on() | {"version": self.version}

    def read(self, source):
        return replace(super().read(source), checked=True)  # Boxes would not pass for anatomy.

    def load(self):
        return pipeline(self.version)
