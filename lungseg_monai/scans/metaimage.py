"""MetaImage, whose header is lines of ``key = value``."""

import numpy as np

from lungseg_monai.scans.files import File, reading
from lungseg_monai.scans.volume import Volume, check_affine, check_one_value, lps_volume, spatial_shape
from lungseg_monai.scans.voxels import Encoding, read_voxels, text_header

_TYPES = {
    **{"MET_CHAR": "i1", "MET_SHORT": "i2", "MET_INT": "i4", "MET_LONG": "i4", "MET_LONG_LONG": "i8"},
    **{"MET_UCHAR": "u1", "MET_USHORT": "u2", "MET_UINT": "u4", "MET_ULONG": "u4", "MET_ULONG_LONG": "u8"},
    **{"MET_FLOAT": "f4", "MET_DOUBLE": "f8"},
}


def read_metaimage(file: File) -> Volume:
    with reading(file, "MetaImage"):
        header = text_header(file)
        lines = (line.partition("=") for line in header.decode("latin-1").split("\n"))
        fields = {key.strip(): value.strip() for key, _, value in lines}
        sizes = [int(size) for size in fields["DimSize"].split()]
        shape = spatial_shape(file, sizes)
        check_one_value(file, int(fields.get("ElementNumberOfChannels", 1)))
        affine = _affine(fields, len(sizes))
        check_affine(file, affine)

        big_endian = _is_true(_first(fields, "BinaryDataByteOrderMSB", "ElementByteOrderMSB"))
        dtype = np.dtype(_TYPES[fields["ElementType"]]).newbyteorder(">" if big_endian else "<")
        encoding: Encoding = "deflated" if _is_true(fields.get("CompressedData", "")) else "raw"
        if not _is_true(fields.get("BinaryData", "True")):
            encoding = "text"
        skip = int(fields.get("HeaderSize", 0))
        if skip > 0 and fields["ElementDataFile"].upper() == "LOCAL":  # It counts from the start of the file.
            skip = max(0, skip - len(header))
        stored = read_voxels(file, header, shape, dtype, encoding=encoding, skip=skip)
    return lps_volume(stored, affine, format="MetaImage", measured=len(sizes) > 2)


def _affine(fields: dict[str, str], dimensions: int) -> np.ndarray:
    """Index to LPS millimetres. As in ITK, AnatomicalOrientation does not count."""

    def values(default: np.ndarray, *keys: str) -> np.ndarray:
        words = _first(fields, *keys).split()
        return np.array(words, dtype=float).reshape(default.shape) if words else default

    directions = values(np.eye(dimensions), "TransformMatrix", "Rotation", "Orientation")
    spacing = values(np.ones(dimensions), "ElementSpacing", "ElementSize")
    affine, count = np.eye(4), min(3, dimensions)
    affine[:count, :count] = (directions.T * spacing)[:count, :count]
    affine[:count, 3] = values(np.zeros(dimensions), "Origin", "Offset", "Position")[:count]
    return affine


def _first(fields: dict[str, str], *synonyms: str) -> str:
    return next((fields[key] for key in synonyms if key in fields), "")


def _is_true(value: str) -> bool:
    return value.startswith(("T", "t", "1"))
