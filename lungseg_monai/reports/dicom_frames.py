"""The frames of a binary Segmentation, in little time and memory."""

import struct
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.encaps import itemize_fragment
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag

from lungseg_monai.reports.dicom_source import Plane, decimals

_PER_FRAME = Tag("PerFrameFunctionalGroupsSequence")
_RANKS = struct.Struct("<2L")


def set_frames(seg: Dataset, masks: Sequence[tuple[np.ndarray, int]], sources: Sequence[Plane]) -> None:
    """Replace the one frame that highdicom wrote with each segment's frames that are not empty, and their references.

    Args:
        masks: for each segment in turn, a label map as (slice, row, column) of the source, and its value there.
    """
    frames = [
        (segment, index)
        for segment, (mask, value) in enumerate(masks)
        for index, plane in enumerate(mask)
        if (plane == value).any()
    ]
    seg.NumberOfFrames = len(frames)
    seg.PixelData = _pixels([(masks[segment][0][index], masks[segment][1]) for segment, index in frames])
    seg["PixelData"].VR = "OB"

    instances = {source.header.SOPInstanceUID: _reference(source) for source in sources}
    seg.ReferencedSeriesSequence[0].ReferencedInstanceSequence = list(instances.values())
    del seg.SourceImageSequence  # Optional, and each frame names its own.

    groups = _groups(seg.PerFrameFunctionalGroupsSequence[0].DerivationImageSequence[0], frames, sources)
    seg[_PER_FRAME] = RawDataElement(_PER_FRAME, "SQ", len(groups), groups, 0, False, True)
    seg.set_original_encoding(False, True, ["UTF8"])  # pydicom then writes those bytes without parsing them.


def _pixels(frames: list[tuple[np.ndarray, int]]) -> BytesIO:
    """Frames run on from bit to bit, so they are packed by eights, which always fill whole bytes."""
    pixels = BytesIO()
    for start in range(0, len(frames), 8):
        bits = np.array([plane == value for plane, value in frames[start : start + 8]])
        pixels.write(np.packbits(bits, bitorder="little").data)
    pixels.write(bytes(pixels.tell() % 2))
    pixels.seek(0)
    return pixels


def _groups(derivation: Dataset, frames: list[tuple[int, int]], sources: Sequence[Plane]) -> bytes:
    """The encoded per-frame groups. What the frames of one slice or one segment share is encoded once."""
    segments, slices = {}, {}
    for rank, segment in enumerate(sorted({segment for segment, _ in frames}), 1):
        segments[segment] = rank, _encode(SegmentIdentificationSequence=[_item(ReferencedSegmentNumber=segment + 1)])
    for rank, index in enumerate(sorted({index for _, index in frames}), 1):
        source, image = sources[index], derivation.SourceImageSequence[0]
        image.update(_reference(source))
        if source.frame:
            image.ReferencedFrameNumber = source.frame
        position = _item(ImagePositionPatient=decimals(source.position))
        slices[index] = rank, _encode(DerivationImageSequence=[derivation]), _encode(PlanePositionSequence=[position])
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
