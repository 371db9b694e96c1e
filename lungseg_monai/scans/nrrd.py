"""NRRD, and 3D Slicer's segmentations in it."""

import re
from typing import Any

import numpy as np
from nrrd import read_header

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.files import File, reading
from lungseg_monai.scans.limits import check_size
from lungseg_monai.scans.volume import LPS_TO_RAS, Volume, check_affine, check_one_value, lps_volume, spatial_shape
from lungseg_monai.scans.voxels import Encoding, read_voxels, text_header

_TYPE_NAMES = {
    "i1": "signed char, int8",
    "u1": "uchar, unsigned char, uint8",
    "i2": "short, signed short, int16",
    "u2": "ushort, unsigned short, uint16",
    "i4": "int, signed int, int32",
    "u4": "uint, unsigned int, uint32",
    "i8": "longlong, long long, signed long long, int64",
    "u8": "ulonglong, unsigned long long, uint64",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split(", ")}
_ENCODINGS: dict[str, Encoding] = {
    **{"raw": "raw", "gzip": "deflated", "gz": "deflated"},
    **{"ascii": "text", "text": "text", "txt": "text"},
}
_TO_LPS = {
    **dict.fromkeys(("left-posterior-superior", "lps"), np.eye(4)),
    **dict.fromkeys(("right-anterior-superior", "ras"), LPS_TO_RAS),
    **dict.fromkeys(("left-anterior-superior", "las"), np.diag([1.0, -1, 1, 1])),
}


def read_nrrd(file: File, *, labels: bool = False) -> Volume:
    """With ``labels``, the layers of a 3D Slicer segmentation are merged."""
    with reading(file, "NRRD"):
        header = text_header(file)
        fields = read_header(header.splitlines(keepends=True))
        sizes = [int(size) for size in fields["sizes"]]
        spatial = _spatial_axes(fields)
        shape = spatial_shape(file, [sizes[axis] for axis in spatial])
        layers = int(np.delete(sizes, spatial).prod())
        check_size(file, (*shape, layers))
        segmentation = labels and "Segment0_ID" in fields
        if not segmentation:
            check_one_value(file, layers)
        affine = _affine(file, fields, spatial[:3])

        encoding = _ENCODINGS.get(fields["encoding"].lower())
        skip = fields.get("byte skip", fields.get("byteskip", 0))
        if encoding is None or fields.get("line skip") or fields.get("lineskip") or (skip and encoding != "raw"):
            raise InputError(f"{file}: packs its voxels in a way that cannot be read. Save it raw or with gzip.")
        values = read_voxels(file, header, sizes, _dtype(fields), encoding=encoding, skip=skip)
        values = np.moveaxis(values, spatial, range(len(spatial))).reshape((*shape, layers), order="F")
        stored = _merge_layers(values, fields) if layers > 1 else values[..., 0]
    return lps_volume(stored, affine, format="NRRD", measured=len(spatial) > 2, cropped=segmentation)


def _dtype(fields: dict[str, Any]) -> np.dtype:
    name = fields["type"].lower().removesuffix("_t")
    dtype = np.dtype(_TYPES.get(name) or _TYPES[name.removesuffix(" int")])
    return dtype.newbyteorder(">" if fields.get("endian") == "big" else "<")


def _spatial_axes(fields: dict[str, Any]) -> list[int]:
    """The others hold a voxel's several values."""
    if "space directions" in fields:
        return [axis for axis, step in enumerate(fields["space directions"]) if not np.isnan(step).all()]
    kinds = fields.get("kinds", ["domain"] * len(fields["sizes"]))
    return [axis for axis, kind in enumerate(kinds) if kind in ("domain", "space", "none", "???")]


def _affine(file: File, fields: dict[str, Any], spatial: list[int]) -> np.ndarray:
    """Index to LPS millimetres."""
    to_lps = _TO_LPS.get(fields.get("space", "").lower().removesuffix("-time"))
    if len(spatial) > 2 and (to_lps is None or "space directions" not in fields):
        raise InputError(
            f"{file}: has no orientation (no 'space' field in the patient's terms, or no 'space directions'), so left "
            "cannot be told from right. Export it again from the original scan."
        )
    affine = np.eye(4)
    if "space directions" in fields:
        steps = np.asarray(fields["space directions"])[spatial, :3]
        affine[: steps.shape[1], : len(spatial)] = steps.T
    elif "spacings" in fields:
        affine[:2, :2] = np.diag(np.nan_to_num(fields["spacings"][spatial], nan=1))
    if len(spatial) == 2:
        normal = np.cross(*affine[:3, :2].T)
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    origin = np.nan_to_num(fields.get("space origin", ()))[:3]
    affine[: len(origin), 3] = origin
    affine = affine if to_lps is None else to_lps @ affine
    check_affine(file, affine)
    return affine


def read_nrrd_names(file: File) -> dict[int, str]:
    """The names of a 3D Slicer segmentation's segments, by the values that ``read_nrrd`` gives them."""
    with reading(file, "NRRD"):
        header = text_header(file)
        segments = _segments(read_header(header.splitlines(keepends=True)))
    names = dict(re.findall(r"^Segment(\d+)_Name:=(.*)$", header.decode(errors="replace"), re.MULTILINE))
    return {label: names.get(str(place), "") for place, (_, _, label) in enumerate(segments)}


def _segments(fields: dict[str, Any]) -> list[tuple[int, int, int]]:
    """Each segment's layer, its value there, and its label.

    Slicer puts overlapping segments in layers, and may use a value again in each. If so, the labels count from 1.
    """
    segments: list = []
    while f"Segment{len(segments)}_ID" in fields:
        keys = (f"Segment{len(segments)}_Layer", f"Segment{len(segments)}_LabelValue")
        segments.append([int(fields[key]) for key in keys] if fields.keys() >= set(keys) else [len(segments), 1])
    distinct = len({value for _, value in segments}) == len(segments)
    return [(layer, value, value if distinct else place) for place, (layer, value) in enumerate(segments, 1)]


def _merge_layers(layers: np.ndarray, fields: dict[str, Any]) -> np.ndarray:
    merged = np.zeros(layers.shape[:-1], np.uint16, order="F")
    for layer, value, label in _segments(fields):
        merged[layers[..., layer] == value] = label
    return merged
