"""Small synthetic data sets, and settings that train on them in a second."""

import sys

import nibabel
import numpy as np

from lungseg_monai.scans.synthetic import synthetic_chest

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--rdzv-backend=c10d"]
TORCHRUN += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
TINY = {
    "size": [32, 48],
    "patch": [32, 32],
    "batch_size": 2,
    "steps": 3,
    "epochs": 2,
    "initial_weights": None,
    "network_def#widths": [8, 8, 8],
    "network_def#blocks": [1, 1, 1],
    "network_def#decoder": [8, 4, 4],
}


def save(upright, grid, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(np.ascontiguousarray(grid.to_stored(upright)), grid.affine).to_filename(path)
    return path


def write_data_set(folder, *, cases=2, unlabelled=0, shape=(8, 96, 96), relabel=lambda infection: infection):
    for number in range(cases + unlabelled):
        chest, name = synthetic_chest(shape=shape, seed=number), f"secret-name-{number}.nii.gz"
        parts = {"images": chest.scan.hu, "labels": relabel(chest.infection), "lungs": chest.lungs}
        for part, array in (parts if number < cases else {"unlabelled": chest.scan.hu}).items():
            save(array, chest.scan.grid, folder / part / name)
    return folder


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def only(indices, mask):
    """The mask on one slice or a list of them, as if no others were outlined."""
    return mask * np.isin(np.arange(len(mask)), indices)[:, None, None]
