"""Decoding DICOM frames, in parallel and straight into one array."""

import io
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import IO

import numpy as np
from pydicom import dcmread, uid
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.decoders.base import Decoder

from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.dicom import codecs
from lungseg_monai.scans.dicom.frames import Frame
from lungseg_monai.scans.dicom.header import Header, number
from lungseg_monai.scans.files import reading
from lungseg_monai.scans.hounsfield import AIR, PADDING, Pair, compose, scale_into


def decode_into(planes: Sequence[np.ndarray], frames: Sequence[Frame], rescale: Pair | None = None) -> None:
    """Fill an int16 (row, column) plane with each frame's rescaled values."""
    by_file: dict[Header, dict[int, tuple[np.ndarray, Frame]]] = defaultdict(dict)
    for plane, frame in zip(planes, frames, strict=True):
        by_file[frame.header][frame.index] = plane, frame

    def decode(header: Header) -> None:
        for index, pixels in enumerate(iter_pixels(header)):
            if index in by_file[header]:
                plane, frame = by_file[header][index]
                scaling = compose(frame.scaling, rescale)
                scale_into(plane, pixels, scaling)
                _mark_padding(plane, pixels, header, scaling)

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        list(pool.map(decode, by_file))


def iter_pixels(header: Header) -> Iterator[np.ndarray]:
    """A file's frames, as stored. Its header is not parsed again."""
    with reading(header.file, "DICOM"), header.file.open() as stream:
        options = as_pixel_options(header.dataset, pixel_keyword="PixelData", pixel_vr="OW")
        options.setdefault("samples_per_pixel", 1)
        options.setdefault("photometric_interpretation", "MONOCHROME2")
        options.setdefault("bits_stored", options["bits_allocated"])
        count, shape = options["number_of_frames"], (options["rows"], options["columns"])
        source = _pixel_data(header, stream, count * shape[0] * shape[1] * options["bits_allocated"] // 8)
        if options["bits_allocated"] == 1 and not header.syntax.is_encapsulated:
            yield from _unpack(source.read(), count, shape)
            return
        decoded = _decoder(header).iter_array(source, raw=True, **options)  # type: ignore[arg-type]
        for _ in range(count):
            pixels, _properties = next(decoded, (None, None))
            if pixels is None:
                raise EOFError("it ends before its last frame")
            yield pixels


def _pixel_data(header: Header, stream: IO[bytes], plain_bytes: int) -> IO[bytes]:
    """A stream at the start of the pixel data."""
    if header.syntax == uid.DeflatedExplicitVRLittleEndian:
        return io.BytesIO(dcmread(stream, force=True).PixelData)  # type: ignore[arg-type]
    assert header.pixels_at is not None
    if header.syntax in uid.UncompressedTransferSyntaxes:
        if header.file.stamp()[0] - header.pixels_at < plain_bytes:
            raise EOFError("it ends before its last pixel")
        if not plain_bytes <= header.pixel_bytes <= plain_bytes + max(2, plain_bytes // 100):
            raise ValueError("its pixels do not fit its rows and columns")
    stream.seek(header.pixels_at)
    # A large file is streamed, but not from a zip: there, seeking back starts over and only the end checks the CRC.
    return io.BytesIO(stream.read()) if header.file.member or plain_bytes < 2**22 else stream


def _decoder(header: Header) -> Decoder:
    if codecs.is_available(header.syntax):
        return _jpeg_decoder(header.syntax)
    try:
        return get_decoder(header.syntax)
    except NotImplementedError:
        raise InputError(
            f"{header.file}: its compression, {header.syntax.name}, cannot be read. Export it uncompressed."
        ) from None


@cache
def _jpeg_decoder(syntax: uid.UID) -> Decoder:
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (codecs.__name__, "decode"))
    return decoder


def _unpack(data: bytes, count: int, shape: tuple[int, int]) -> Iterator[np.ndarray]:
    """Frames of one bit a pixel, which need not begin at a whole byte."""
    size = shape[0] * shape[1]
    for index in range(count):
        byte, bit = divmod(index * size, 8)
        packed = np.frombuffer(data, np.uint8, count=(bit + size + 7) // 8, offset=byte)
        yield np.unpackbits(packed, bitorder="little")[bit : bit + size].reshape(shape)


def _mark_padding(plane: np.ndarray, pixels: np.ndarray, header: Header, scaling: Pair) -> None:
    """Padding that is brighter than air becomes air, where it reaches in from the side: tissue may have its value."""
    if (value := number(header.dataset, "PixelPaddingValue")) is None:
        return
    limit = number(header.dataset, "PixelPaddingRangeLimit", value)
    ends = np.sort(np.array([value, limit], dtype=np.int64).astype(pixels.dtype))  # Files confuse US and SS here.
    if (ends * scaling[0] + scaling[1]).max() <= AIR:
        return
    padded = (pixels >= ends[0]) & (pixels <= ends[1])
    from_left, from_right = (np.logical_and.accumulate(padded[:, ::way], axis=1)[:, ::way] for way in (1, -1))
    plane[from_left | from_right] = PADDING
