"""NRRD and MetaImage, through ITK, which takes seconds to load and so is imported only when needed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lungseg_monai.errors import InputError
from lungseg_monai.scans.files import File, reading, split_extension
from lungseg_monai.scans.grid import Grid
from lungseg_monai.scans.itk_checks import check_voxels, data_files, text_header
from lungseg_monai.scans.limits import check_size
from lungseg_monai.scans.volume import LPS_TO_RAS, Volume, check_affine, identity_warnings, spatial_shape


def read_itk(file: File, *, labels: bool = False) -> Volume:
    """With ``labels``, the layers of a 3D Slicer segmentation are merged."""
    nrrd = split_extension(file.name)[1] not in (".mha", ".mhd")
    format = "NRRD" if nrrd else "MetaImage"
    with reading(file, format), _on_disk(file) as path:
        header = text_header(file)
        import itk

        image_io = (itk.NrrdImageIO if nrrd else itk.MetaImageIO).New()
        image_io.SetFileName(str(path))
        image_io.ReadImageInformation()
        axes = range(image_io.GetNumberOfDimensions())
        shape = spatial_shape(file, [image_io.GetDimensions(axis) for axis in axes])
        tags = image_io.GetMetaDataDictionary()
        segmentation = labels and tags.HasKey("Segment0_ID")
        layers = image_io.GetNumberOfComponents()
        check_size(file, (*shape, layers))
        if layers > 1 and not segmentation:
            raise InputError(f"{file}: holds {layers} values a voxel. Save each phase or channel as a file of its own.")
        if nrrd and len(axes) > 2 and not tags.HasKey("NRRD_space"):
            raise InputError(
                f"{file}: has no orientation (no 'space' field), so left cannot be told from right. "
                "Export it again from the original scan."
            )
        affine = _affine(image_io)
        check_affine(file, affine)
        check_voxels(file, path, header, image_io.GetImageSizeInBytes())

        exact = {"unsigned_char": itk.UC, "char": itk.SS, "short": itk.SS, "unsigned_short": itk.US}
        pixel = exact.get(image_io.GetComponentTypeAsString(image_io.GetComponentType()), itk.F)
        reader = itk.ImageFileReader[(itk.VectorImage if layers > 1 else itk.Image)[pixel, 3]].New()
        reader.SetImageIO(image_io)
        reader.SetFileName(str(path))
        reader.Update()
        values = np.array(itk.array_view_from_image(reader.GetOutput()))
        if layers > 1:
            values = _merge_layers(values, tags)
    return Volume(
        stored=values.T,
        grid=Grid(shape=shape, affine=LPS_TO_RAS @ affine, measured=len(axes) > 2),
        format=format,
        warnings=identity_warnings(affine),
        cropped=segmentation,
    )


@contextmanager
def _on_disk(file: File) -> Iterator[Path]:
    if not file.member:
        yield file.path
        return
    with tempfile.TemporaryDirectory() as folder:
        for part in (file, *data_files(file)):
            with part.open() as packed, (Path(folder) / part.name).open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked)
        yield Path(folder) / file.name


def _affine(image_io: Any) -> np.ndarray:
    """Index to LPS millimetres."""
    affine = np.eye(4)
    count = min(3, image_io.GetNumberOfDimensions())
    for axis in range(count):
        affine[:count, axis] = np.array(image_io.GetDirection(axis))[:count] * image_io.GetSpacing(axis)
        affine[axis, 3] = image_io.GetOrigin(axis)
    return affine


def _merge_layers(layers: np.ndarray, tags: Any) -> np.ndarray:
    """Slicer puts overlapping segments in layers, and may use a value again in each. If so, they count from 1."""
    segments: list = []
    while tags.HasKey(f"Segment{len(segments)}_ID"):
        keys = (f"Segment{len(segments)}_Layer", f"Segment{len(segments)}_LabelValue")
        segments.append([int(tags[key]) for key in keys] if all(map(tags.HasKey, keys)) else [len(segments), 1])
    distinct = len({value for _, value in segments}) == len(segments)
    merged = np.zeros(layers.shape[:-1], np.uint16)
    for place, (layer, value) in enumerate(segments, 1):
        merged[layers[..., layer] == value] = value if distinct else place
    return merged
