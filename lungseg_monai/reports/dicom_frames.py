"""The frames of a binary Segmentation, in little time and memory."""

import math
import struct
from collections.abc import Iterator, Sequence
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.encaps import itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag

from lungseg_monai.reports.dicom_segments import Segment
from lungseg_monai.reports.dicom_source import Plane, decimals
from lungseg_monai.reports.dicom_stack import Layer, Stack

_PER_FRAME = Tag("PerFrameFunctionalGroupsSequence")
_RANKS = struct.Struct("<2L")


def set_frames(
    seg: Dataset, segments: Sequence[Segment], stack: Stack, sources: Sequence[Plane], *, keep_empty: bool
) -> None:
    """Replace the one frame that highdicom wrote with each segment's frames, and their sources."""
    frames = [
        (number, index)
        for number, segment in enumerate(segments)
        for index, layer in enumerate(stack.layers)
        if keep_empty or (layer.maps[segment.label_map] == segment.value).any()
    ]
    # dciodvfy judges by the first frame whether any has a source.
    frames.sort(key=lambda frame: stack.layers[frame[1]].source is None)
    seg.NumberOfFrames = len(frames)
    masks = (stack.frame(stack.layers[at], segments[number].label_map, segments[number].value) for number, at in frames)
    seg.PixelData = _pixels(masks, math.prod(stack.shape))
    seg["PixelData"].VR = "OB"

    instances = {source.header.SOPInstanceUID: _reference(source) for source in sources}
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(instances.values())
    del seg.SourceImageSequence  # Optional, and each frame names its own.

    (derivation,) = seg.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence
    if stack.shape != (sources[0].header.Rows, sources[0].header.Columns):
        derivation.SourceImageSequence[0].SpatialLocationsPreserved = "NO"
    groups = _groups(derivation, frames, stack.layers)
    seg[_PER_FRAME] = RawDataElement(_PER_FRAME, "SQ", len(groups), groups, 0, False, True)
    seg.set_original_encoding(False, True, ["UTF8"])  # pydicom then writes those bytes without parsing them.


def _pixels(frames: Iterator[np.ndarray], size: int) -> BytesIO:
    """Frames run on from bit to bit, so they are packed as many at a time as fill whole bytes."""
    pixels = BytesIO()
    while batch := list(islice(frames, 8 // math.gcd(size, 8))):
        pixels.write(np.packbits(batch if len(batch) > 1 else batch[0], bitorder="little").data)
    pixels.write(bytes(pixels.tell() % 2))
    pixels.seek(0)
    return pixels


def _groups(derivation: Dataset, frames: list[tuple[int, int]], layers: Sequence[Layer]) -> bytes:
    """The encoded per-frame groups. What the frames of one slice or one segment share is encoded once."""
    segments, slices = {}, {}
    for rank, segment in enumerate(sorted({segment for segment, _ in frames}), 1):
        segments[segment] = rank, _encode(SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=segment + 1)])
    for rank, index in enumerate(sorted({index for _, index in frames}), 1):
        source, image = layers[index].source, derivation.SourceImageSequence[0]
        if source:
            image.update(_reference(source))
            if source.frame:
                image.ReferencedFrameNumber = source.frame
        position = _item(ImagePositionPatient=decimals(layers[index].position))
        origin = _encode(DerivationImageSequence=[derivation] if source else [])
        slices[index] = rank, origin, _encode(PlanePositionSequence=[position])
    items = []
    content_head = _encode(FrameContentSequence=[_item(DimensionIndexValues=[0, 0])])[: -_RANKS.size]
    for segment, index in frames:
        (segment_rank, identification), (slice_rank, origin, place) = segments[segment], slices[index]
        content = content_head + _RANKS.pack(segment_rank, slice_rank)
        items.append(itemize_fragment(origin + content + place + identification))  # In the order of their tags.
    return b"".join(items)


def _reference(source: Plane) -> Dataset:
    return _item(ReferencedSOPClassUID=source.header.SOPClassUID, ReferencedSOPInstanceUID=source.header.SOPInstanceUID)


def _item(**attributes: Any) -> Dataset:
    item = Dataset()
    item.update(attributes)  # type: ignore[arg-type]
    return item


def _encode(**attributes: Any) -> bytes:
    buffer = DicomBytesIO()
    buffer.is_little_endian, buffer.is_implicit_VR = True, False
    write_dataset(buffer, _item(**attributes))
    return buffer.getvalue()
