"""The images in a DICOM file, alike for a classic file with one and a multi-frame file with many."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from lungseg_monai.scans.dicom.header import Header, number, numbers, text
from lungseg_monai.scans.files import reading
from lungseg_monai.scans.limits import check_size


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    """
    Args:
        index: its place in its file.
        size: columns, rows.
        position: of its first pixel, in LPS millimetres.
        axes: the LPS steps in mm to the next column and to the next row. None if orientation or spacing is missing.
        scaling: slope and intercept.
        unit: what scaled values are, as DICOM's Rescale Type.
        acquisition: the same for frames from one pass of the scanner.
    """

    header: Header
    index: int
    size: tuple[int, int]
    position: np.ndarray | None
    axes: np.ndarray | None
    thickness: float | None
    scaling: tuple[float, float]
    unit: str
    acquisition: tuple[str, ...]

    @cached_property
    def normal(self) -> np.ndarray:
        assert self.axes is not None
        normal = np.cross(*self.axes)
        return normal / np.linalg.norm(normal)

    @property
    def placed(self) -> bool:
        return self.position is not None and self.axes is not None


def frames_of(header: Header) -> list[Frame]:
    if header.pixels_at is None:
        return []
    dataset = header.dataset
    with reading(header.file, "DICOM"):
        size = int(dataset.Columns), int(dataset.Rows)
        count = int(number(dataset, "NumberOfFrames") or 1)
        check_size(header.file, (*size, count))
        if count > 1 and count != len(dataset.get("PerFrameFunctionalGroupsSequence", ())):
            return [_frame(header, 0, size, placed=False)]  # A film or a dose report: pages, not slices.
        return [_frame(header, index, size) for index in range(count)]


def group(dataset: Dataset, index: int, sequence: str) -> Dataset:
    """Where a frame's tags of one kind are: its own functional group, the shared one, or the top level."""
    for keyword, place in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if (groups := dataset.get(keyword)) and (items := groups[place].get(sequence)):
            return items[0]
    return dataset


def _frame(header: Header, index: int, size: tuple[int, int], *, placed: bool = True) -> Frame:
    dataset = header.dataset
    enhanced = "PerFrameFunctionalGroupsSequence" in dataset or "SharedFunctionalGroupsSequence" in dataset
    position, orientation, measures, values, content = (
        group(dataset, index, f"{kind}Sequence") if enhanced else dataset
        for kind in ("PlanePosition", "PlaneOrientation", "PixelMeasures", "PixelValueTransformation", "FrameContent")
    )
    passes = ("FrameAcquisitionNumber", "StackID", "TemporalPositionIndex") if enhanced else ("AcquisitionNumber",)
    thickness = number(measures, "SliceThickness", 0)
    return Frame(
        header=header,
        index=index,
        size=size,
        position=numbers(position, "ImagePositionPatient", 3) if placed else None,
        axes=_axes(numbers(orientation, "ImageOrientationPatient", 6), numbers(measures, "PixelSpacing", 2)),
        thickness=thickness if thickness > 0 else None,
        scaling=_scaling(values),
        unit=text(values, "RescaleType").upper(),
        acquisition=(
            *(text(content, keyword) for keyword in passes),
            text(dataset, "ConvolutionKernel"),
            f"{thickness}",
        ),
    )


def _scaling(values: Dataset) -> tuple[float, float]:
    """Either tag may be missing or empty, but one that is there must be a number."""
    slope, intercept = float(values.get("RescaleSlope") or 1), float(values.get("RescaleIntercept") or 0)
    if not np.isfinite([slope, intercept]).all():
        raise ValueError("its rescale slope or intercept is not a number")
    return slope, intercept


def _axes(cosines: np.ndarray | None, spacing: np.ndarray | None) -> np.ndarray | None:
    if cosines is None or spacing is None or spacing.min() <= 0:
        return None
    directions = cosines.reshape(2, 3)
    products = directions @ directions.T
    if abs(products - np.eye(2)).max() > 0.05:
        return None
    return directions * (spacing[::-1] / np.sqrt(products.diagonal()))[:, None]  # PixelSpacing has the rows' first.
