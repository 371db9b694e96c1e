"""Write a scan as NIfTI with another number of slices over the same length, to vary the size of a job.

python benchmarks/resliced.py SCAN SLICES FILE.nii
"""

import sys

import nibabel
import numpy as np

from lungseg_monai.scans.read import read_scan


def main(source: str, slices: int, path: str) -> None:
    scan = read_scan(source)
    stored = scan.grid.to_stored(scan.hu)
    step = stored.shape[2] / slices
    picks = (np.arange(slices) * step).astype(int)
    nibabel.save(nibabel.Nifti1Image(stored[:, :, picks], scan.grid.affine @ np.diag([1, 1, step, 1])), path)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
