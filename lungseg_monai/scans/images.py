"""Images that a program already holds in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import Grid
from lungseg_monai.scans.volume import LPS_TO_RAS, Volume, check_affine, identity_warnings, spatial_shape

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}
_NAME = "The image"


@dataclass(frozen=True, kw_only=True, eq=False)
class Image:
    """
    Args:
        arrange: gives an array in stored order the shape and the order of axes of the caller's own voxels.
    """

    volume: Volume
    arrange: Callable[[np.ndarray], np.ndarray]


def take_image(image: Any, affine: Any = None) -> Image:
    """A nibabel, ITK or SimpleITK image, a ``MetaTensor``, or an array with its affine to RAS millimetres."""
    if isinstance(image, tuple) and len(image) == 2 and affine is None:
        image, affine = image
    voxels, own_affine, reversed_axes = _parts(image)
    if affine is None and own_affine is None:
        raise InputError(f"{_NAME}: has no geometry. Give its 4 x 4 affine too, or a nibabel or ITK image.")
    if voxels.dtype.kind not in "iuf":
        raise InputError(f"{_NAME}: is of type {type(image).__name__}, and holds no numbers. Give the CT's voxels.")
    affine = np.array(own_affine if affine is None else affine, float)
    if affine.shape != (4, 4):
        raise InputError(f"{_NAME}: its affine has the shape {affine.shape}. Give a 3D image with a 4 x 4 affine.")
    check_affine(_NAME, affine)
    stored = voxels.T if reversed_axes else voxels
    channel_first = stored.ndim == 4 and stored.shape[0] == 1
    shape = spatial_shape(_NAME, stored.shape[channel_first:])
    warnings = identity_warnings(LPS_TO_RAS @ affine if reversed_axes else affine)
    volume = Volume(
        stored=stored.reshape(shape), grid=Grid(shape=shape, affine=affine), format="array", warnings=warnings
    )
    return Image(volume=volume, arrange=lambda mask: (mask.T if reversed_axes else mask).reshape(voxels.shape))


def _parts(image: Any) -> tuple[np.ndarray, np.ndarray | None, bool]:
    """The voxels, the affine if there is one, and whether the voxels' axes are in the reverse of its order."""
    if isinstance(image, SpatialImage):
        unit = image.header.get_xyzt_units()[0] if hasattr(image.header, "get_xyzt_units") else "mm"
        scale = np.diag([_MM_PER_UNIT.get(unit, 1.0)] * 3 + [1])
        return np.asanyarray(image.dataobj), None if image.affine is None else scale @ image.affine, False
    if hasattr(image, "GetDirection"):
        return _itk_parts(image)
    if hasattr(image, "detach"):
        affine = np.asarray(image.affine.cpu()) if hasattr(image, "affine") else None
        in_lps = affine is not None and affine.shape == (4, 4) and str(image.meta.get("space")) == "LPS"
        return image.detach().cpu().numpy(), LPS_TO_RAS @ affine if in_lps and affine is not None else affine, False
    return np.asarray(image), None, False


def _itk_parts(image: Any) -> tuple[np.ndarray, np.ndarray, bool]:
    """The caller has imported the library that made the image. It is no dependency of ours."""
    if type(image).__module__.startswith("SimpleITK"):
        import SimpleITK

        voxels = SimpleITK.GetArrayViewFromImage(image)
    else:
        voxels = np.asarray(image)
    if len(image.GetSpacing()) != 3:
        raise InputError(f"{_NAME}: has {len(image.GetSpacing())} dimensions. Give one 3D scan.")
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * np.array(image.GetSpacing())
    affine[:3, 3] = image.GetOrigin()
    return voxels, LPS_TO_RAS @ affine, True
