"""The images in a DICOM file, alike for a classic file with one and a multi-frame file with many."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_description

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
        lacks: in words, why it is not placed.
        scaling: slope and intercept.
        unit: what scaled values are, as DICOM's Rescale Type.
        acquisition: the same for frames from one pass of the scanner.
    """

    header: Header
    index: int
    size: tuple[int, int]
    position: np.ndarray | None
    axes: np.ndarray | None
    lacks: str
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
    origin = numbers(position, "ImagePositionPatient", 3) if placed else None
    directions, spacing = _directions(orientation), _spacing(measures)
    parts = {"Image Position (Patient)": origin, "Image Orientation (Patient)": directions, "Pixel Spacing": spacing}
    return Frame(
        header=header,
        index=index,
        size=size,
        position=origin,
        axes=None if directions is None or spacing is None else directions * spacing[:, None],
        lacks="a usable " + " or ".join(tag for tag, value in parts.items() if value is None),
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
    for keyword in ("RescaleSlope", "RescaleIntercept"):
        if values.get(keyword) and number(values, keyword) is None:
            raise ValueError(f"its {dictionary_description(keyword)} is not a number")
    return number(values, "RescaleSlope") or 1.0, number(values, "RescaleIntercept", 0.0)


def _directions(orientation: Dataset) -> np.ndarray | None:
    """Unit steps to the next column and to the next row."""
    if (cosines := numbers(orientation, "ImageOrientationPatient", 6)) is None:
        return None
    directions = cosines.reshape(2, 3)
    products = directions @ directions.T
    return None if abs(products - np.eye(2)).max() > 0.05 else directions / np.sqrt(products.diagonal())[:, None]


def _spacing(measures: Dataset) -> np.ndarray | None:
    """Millimetres to the next column and to the next row. The tag has the rows' first."""
    spacing = numbers(measures, "PixelSpacing", 2)
    return None if spacing is None or spacing.min() <= 0 else spacing[::-1]
