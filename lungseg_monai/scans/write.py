"""Masks and maps as NIfTI or PNG files on the scan's own grid."""

import json
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip
from PIL import Image, PngImagePlugin

from lungseg_monai.core.colours import label_colours
from lungseg_monai.core.grid import Grid


def write_mask(mask: np.ndarray, grid: Grid, stem: Path, labels: dict[int, str]) -> Path:
    """Write an upright mask as ``stem.nii.gz``, or ``stem.png`` for a picture, with its label tables beside it."""
    write_label_tables(stem, labels)
    stored = grid.to_stored(mask.astype(np.uint8, copy=False))
    names = json.dumps({"labels": labels})
    if _is_picture(grid):
        return _write_png(stored, stem, names)
    image = _nifti(stored, grid)
    image.header.set_intent("label")
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", names.encode()))
    return _write_nifti(image, stem)


def write_map(values: np.ndarray, grid: Grid, stem: Path, meaning: str) -> Path:
    """Write an upright uint8 map in which 255 stands for 1. NIfTI readers get 0..1, by the header's slope."""
    stored = grid.to_stored(values)
    if _is_picture(grid):
        return _write_png(stored, stem, meaning)
    image = _nifti(stored, grid)
    image.header.set_slope_inter(1 / 255, 0)
    image.header["descrip"] = meaning.encode("ascii", "replace")[:79]
    image.header["cal_max"] = 1
    return _write_nifti(image, stem)


def _is_picture(grid: Grid) -> bool:
    return not grid.measured and grid.shape[2] == 1


def _write_png(stored: np.ndarray, stem: Path, description: str) -> Path:
    path = stem.with_name(f"{stem.name}.png")
    info = PngImagePlugin.PngInfo()
    info.add_text("Description", description)
    Image.fromarray(stored[:, :, 0].T).save(path, pnginfo=info)
    return path


def _nifti(stored: np.ndarray, grid: Grid) -> nib.Nifti1Image:
    image = nib.Nifti1Image(stored, grid.affine)
    # Only the sform can hold a shear, and ITK opens a sheared file only if there is a qform too.
    image.set_qform(grid.affine, code="scanner")
    image.set_sform(grid.affine, code="scanner")
    if grid.measured:
        image.header.set_xyzt_units("mm")
    return image


def _write_nifti(image: nib.Nifti1Image, stem: Path) -> Path:
    path = stem.with_name(f"{stem.name}.nii.gz")
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) as file:
        image.to_stream(file)
    return path


def write_label_tables(stem: Path, labels: dict[int, str]) -> None:
    """Write ``stem.slicer.ctbl`` and ``stem.itksnap.txt``."""
    slicer = ["# Color table: value name R G B A", "0 background 0 0 0 0"]
    snap = ["# ITK-SNAP label descriptions: value R G B opacity visible mesh name", '0 0 0 0 0 0 0 "Clear Label"']
    for value, (red, green, blue) in label_colours(labels).items():
        words = labels[value].replace('"', "'").split()
        slicer.append(f"{value} {'_'.join(words)} {red} {green} {blue} 255")
        snap.append(f'{value} {red} {green} {blue} 1 1 1 "{" ".join(words)}"')
    for suffix, lines in ((".slicer.ctbl", slicer), (".itksnap.txt", snap)):
        stem.with_name(stem.name + suffix).write_text("\n".join(lines) + "\n", encoding="utf-8")
