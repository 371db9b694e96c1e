"""DICOM Segmentation files (binary, fractional or label map) as label arrays."""

from collections.abc import Collection, Sequence

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.grid import SAME_VOXEL, Grid
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.dicom.frames import Frame, frames_of, group
from lungseg_monai.scans.dicom.geometry import frame_affine
from lungseg_monai.scans.dicom.header import Header, number, read_header, text
from lungseg_monai.scans.dicom.pixels import iter_pixels
from lungseg_monai.scans.files import File, reading
from lungseg_monai.scans.limits import check_size


def segment_names(file: File) -> dict[int, str]:
    with reading(file, "DICOM SEG"):
        segments = _open(file).dataset.SegmentSequence
        return {int(item.SegmentNumber): text(item, "SegmentLabel") for item in segments if item.SegmentNumber}


def read_seg(file: File, scan: Scan | None, segments: Collection[int] | None = None) -> tuple[np.ndarray, Grid]:
    """Upright segment numbers, on the scan's grid or else the file's own. Where segments overlap, the higher wins."""
    header = _open(file)
    frames = frames_of(header)
    if not frames or not all(frame.placed for frame in frames):
        raise InputError(f"{file}: does not say where its frames lie. Export the mask as NIfTI.")
    if scan is not None and scan.headers:
        spaces = [text(dataset, "FrameOfReferenceUID") for dataset in (header.dataset, scan.headers[0])]
        if all(spaces) and spaces[0] != spaces[1]:
            raise InputError(f"{file}: was drawn on another scan than {scan.name}. Give the scan that it belongs to.")

    with reading(file, "DICOM SEG"):
        grid = _own_grid(file, frames) if scan is None else scan.grid
        labels = np.zeros(grid.upright_shape, np.uint8)
        for frame, pixels in zip(frames, iter_pixels(header), strict=True):
            if scan is not None and _fills_a_gap(frame, grid):
                continue
            values = _segment_numbers(frame, pixels)
            if segments is not None:
                values = values * np.isin(values, list(segments))
            if values.max() > 255:
                raise InputError(f"{file}: has segment numbers above 255. Export only the segments that you need.")
            if not _paint(grid.to_stored(labels), grid, frame, values):
                raise InputError(
                    f"{file}: its frames do not lie on {'one grid' if scan is None else f'the voxels of {scan.name}'}. "
                    "Export it on the grid of the series that it was drawn on, and give that series."
                )
    return labels, grid


def _open(file: File) -> Header:
    header = read_header(file)
    if header is None or header.modality != "SEG":
        raise InputError(f"{file}: is not a mask. Give NIfTI, NRRD, MetaImage, PNG or a DICOM Segmentation.")
    return header


def _fills_a_gap(frame: Frame, grid: Grid) -> bool:
    """Our own ``seg.dcm`` has frames with no source image between the slices of an uneven scan."""
    if grid.offsets is None or frame.header.dataset.get("Manufacturer") != "lungseg-monai":
        return False
    return not frame.header.dataset.PerFrameFunctionalGroupsSequence[frame.index].get("DerivationImageSequence")


def _segment_numbers(frame: Frame, pixels: np.ndarray) -> np.ndarray:
    dataset = frame.header.dataset
    if dataset.SegmentationType == "LABELMAP":
        return pixels * (pixels != number(dataset, "PixelPaddingValue", 0))
    segment = group(dataset, frame.index, "SegmentIdentificationSequence").ReferencedSegmentNumber
    whole = number(dataset, "MaximumFractionalValue", 255) if dataset.SegmentationType == "FRACTIONAL" else 1
    return (pixels > whole / 2) * np.uint16(segment)


def _own_grid(file: File, frames: Sequence[Frame]) -> Grid:
    """From the first frame to the last, with the empty slices between them, which the file may leave out."""
    normal = frames[0].normal
    positions = np.array([frame.position for frame in frames])
    depths, indices = np.unique((positions @ normal).round(2), return_index=True)
    first = frames[int(indices[0])]
    measures = group(first.header.dataset, first.index, "PixelMeasuresSequence")
    stated = abs(number(measures, "SpacingBetweenSlices", 0))
    count, step, offsets = 1, normal * (stated or first.thickness or 1), None
    if len(depths) > 1:
        span = positions[indices[-1]] - positions[indices[0]]
        places = (depths - depths[0]) / (stated or np.diff(depths).min())
        if abs(places - places.round()).max() < SAME_VOXEL and np.diff(places).min() > 0.5:
            count = round(places[-1]) + 1
        else:
            count, offsets = len(depths), np.linalg.norm(positions[indices] - positions[indices[0]], axis=1)
        step = span / (count - 1)
    shape = (first.size[0], first.size[1], count)
    check_size(file, shape)
    return Grid(shape=shape, affine=frame_affine(file, first, step), offsets=offsets)


def _paint(stored: np.ndarray, grid: Grid, frame: Frame, values: np.ndarray) -> bool:
    """Add a frame to a stored array, whichever way the frame is turned. False if it does not lie on the grid."""
    rows, columns = np.nonzero(values)
    if not rows.size:
        return True
    width, height = frame.size
    corners = np.array([[0, 0, 0, 1], [width, 0, 0, 1], [0, height, 0, 1]])
    places = grid.locate((corners @ frame_affine(frame.header.file, frame, frame.normal).T)[:, :3])
    origin = places[0].round().astype(int)
    steps = ((places[1:] - places[0]) / [[width], [height]]).round().astype(int)
    expected = origin + corners[:, :2] @ steps
    if abs(places - expected).max() > SAME_VOXEL or (abs(steps).sum(axis=1) != 1).any():
        return False
    voxels = origin[:, None] + np.outer(steps[0], columns) + np.outer(steps[1], rows)
    if voxels.min() < 0 or (voxels.max(axis=1) >= stored.shape).any():
        return False
    stored[tuple(voxels)] = np.maximum(stored[tuple(voxels)], values[rows, columns])
    return True
