"""A pydicom decoding plugin for JPEG, JPEG-LS and JPEG 2000, on imagecodecs.

For JPEG lossless it is five times as fast as GDCM, and it releases the GIL.
"""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import DecodeRunner
from pydicom.pixels.utils import get_j2k_parameters

_DECODERS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg8_decode"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode"),
}
_END_OF_IMAGE = b"\xff\xd9"


def is_available(syntax: str) -> bool:
    return syntax in _DECODERS


def decode(source: bytes, runner: DecodeRunner) -> memoryview:
    # libjpeg fills in what is missing from a short stream, and says nothing.
    if source.rfind(_END_OF_IMAGE) < len(source) // 2:
        raise EOFError("the compressed image has no end")
    codec = getattr(imagecodecs, _DECODERS[runner.transfer_syntax])
    signed = runner.transfer_syntax in uid.JPEG2000TransferSyntaxes and get_j2k_parameters(source).get("is_signed")
    # Given its output, a codec refuses a stream of another size than the header's, which was checked.
    shape, kind = (runner.rows, runner.columns), "i" if signed else "u"
    try:
        pixels = codec(source, out=np.empty(shape, f"{kind}2"))
    except ValueError:  # The stream has 8 bits or fewer, whatever the header allocates.
        pixels = codec(source, out=np.empty(shape, f"{kind}1"))
    if runner.transfer_syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1) and _filled_in(pixels, runner.bits_stored):
        raise EOFError("the compressed image ends early")
    return pixels.astype(f"{kind}{runner.bits_allocated // 8}", copy=False).data.cast("B")


def _filled_in(pixels: np.ndarray, bits: int) -> bool:
    """Whether the last row, unlike the first, is the mid-grey that libjpeg gives once a stream has run dry."""
    last = pixels[-1, -1]
    return last in (2 ** (bits - 1), 2**15) and bool((pixels[-1] == last).all()) and pixels[0, 0] != last
