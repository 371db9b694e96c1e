"""The frames of a binary Segmentation, in little time and memory."""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from pydicom import Dataset

from lungseg_monai.reports.dicom_bytes import element, encode, head, sequence, set_items
from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import Plane, decimals, references
from lungseg_monai.reports.dicom_stack import Layer, Stack


def set_frames(
    seg: Dataset, segments: Sequence[Segment], stack: Stack, sources: Sequence[Plane], *, keep_empty: bool
) -> Iterator[bytes]:
    """Replace the one frame that highdicom wrote with each segment's frames, and their sources.

    Returns the encoded pixel data, which is made piece by piece as it is taken.
    """
    frames = [
        (number, index)
        for index, layer in enumerate(stack.layers)
        for number, segment in enumerate(segments)
        if keep_empty or (layer.maps[segment.label_map] == segment.value).any()
    ]
    # dciodvfy judges by the first frame whether any has a source.
    frames.sort(key=lambda frame: (stack.layers[frame[1]].source is None, frame))
    seg.NumberOfFrames = len(frames)
    set_items(seg.ReferencedSeriesSequence[0], "ReferencedInstanceSequence", references(sources))
    del seg.PixelData, seg.SourceImageSequence  # The second is optional, and each frame names its own.

    (derivation,) = seg.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence
    if stack.shape != (sources[0].header.Rows, sources[0].header.Columns):
        derivation.SourceImageSequence[0].SpatialLocationsPreserved = "NO"
    set_items(seg, "PerFrameFunctionalGroupsSequence", _groups(derivation, frames, stack.layers))
    masks = (stack.frame(stack.layers[at], segments[number].label_map, segments[number].value) for number, at in frames)
    return _pixel_data(masks, len(frames), math.prod(stack.shape))


def _pixel_data(frames: Iterator[np.ndarray], count: int, size: int) -> Iterator[bytes]:
    """Frames run on from bit to bit, so they are packed as many at a time as fill whole bytes."""
    length = -(-count * size // 8)
    yield head("PixelData", length + length % 2, "OB")
    while batch := list(islice(frames, 8 // math.gcd(size, 8))):
        yield np.packbits(batch if len(batch) > 1 else batch[0], bitorder="little").tobytes()
    yield bytes(length % 2)


def _groups(derivation: Dataset, frames: list[tuple[int, int]], layers: Sequence[Layer]) -> Iterator[bytes]:
    """Each frame's functional groups. What the frames of one slice or one segment share is encoded once."""
    purpose = encode(derivation.SourceImageSequence[0]["SpatialLocationsPreserved":])  # type: ignore[misc]
    method = encode(derivation["DerivationCodeSequence":])  # type: ignore[misc]
    segments, slices = {}, {}
    for rank, segment in enumerate(sorted({segment for segment, _ in frames}), 1):
        number = element("ReferencedSegmentNumber", struct.pack("<H", segment + 1))
        segments[segment] = rank, sequence("SegmentIdentificationSequence", number)
    for rank, index in enumerate(sorted({index for _, index in frames}), 1):
        derived = []
        if source := layers[index].source:
            frame = element("ReferencedFrameNumber", str(source.frame)) if source.frame else b""
            derived.append(sequence("SourceImageSequence", source.reference + frame + purpose) + method)
        position = element("ImagePositionPatient", "\\".join(decimals(layers[index].position)))
        slices[index] = rank, sequence("DerivationImageSequence", *derived), sequence("PlanePositionSequence", position)
    for segment, index in frames:
        (segment_rank, identification), (slice_rank, origin, place) = segments[segment], slices[index]
        ranks = element("DimensionIndexValues", struct.pack("<2L", segment_rank, slice_rank))
        yield origin + sequence("FrameContentSequence", ranks) + place + identification
