"""A tiny patient in which no two voxels need be alike, so that any flip or shift shows."""

import nibabel as nib
import numpy as np
import pytest

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.read import read_scan

HU = np.random.default_rng(0).integers(-1024, 400, (12, 34, 38)).astype(np.int16)
HU.flags.writeable = False
LABELS = (np.random.default_rng(1).integers(0, 3, HU.shape)).astype(np.uint8)
SPACING = (5.0, 1.5, 2.0)
VOXEL_ML = 0.015
AFFINE = np.diag([-2.0, -1.5, 5.0, 1.0])
"""For an upright array stored transposed; the same grid as tests.dicom_files gives with SPACING."""


def nifti(path, upright=HU, affine=AFFINE):
    nib.Nifti1Image(upright.T, affine).to_filename(path)
    return path


def total_ml(scan):
    return scan.grid.slice_ml(np.ones(scan.hu.shape, bool)).sum()


def refusal(path, read=read_scan, **options):
    """The message, which must be one line that names the input."""
    with pytest.raises(InputError) as caught:
        read(path, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert str(path) in message
    return message
