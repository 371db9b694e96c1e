"""A chest CT made from formulas, for demos, self-tests and benchmarks. It is no patient's.

Lengths are in mm from the middle of the field of view: x to the patient's left, y to the back, z to the head.
A *depth* is roughly the distance inside a shape's surface, and negative outside it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from lungseg_monai.core.files import replacing
from lungseg_monai.core.grid import Grid
from lungseg_monai.core.scan import Scan

_FIELD_OF_VIEW = np.array([300.0, 360.0, 360.0])
_AIR, _LUNG, _GROUND_GLASS, _FAT, _MUSCLE, _LIVER, _MARROW, _BONE = -1000, -860, -520, -100, 45, 60, 190, 750
_CARINA = 45.0

# Label, centre (z, y, x) and radii. They lie under the pleura and mostly at the back, as in COVID-19.
_LESIONS = [
    (1, (-10, 52, -92), (62, 42, 44)),
    (1, (50, -18, -108), (30, 34, 24)),
    (1, (-20, 48, 100), (55, 40, 34)),
    (1, (68, 45, 66), (24, 22, 26)),
    (2, (-28, 74, -72), (36, 20, 34)),
    (2, (-40, 72, 80), (26, 17, 26)),
]


@dataclass(frozen=True, kw_only=True, eq=False)
class SyntheticChest:
    """A scan and its true masks, upright, with the labels that `lungseg segment` writes."""

    scan: Scan
    lungs: np.ndarray
    infection: np.ndarray

    def save(self, path: Path) -> Path:
        """Write the scan as NIfTI. The file appears whole or not at all."""
        image = nibabel.Nifti1Image(self.scan.grid.to_stored(self.scan.hu), self.scan.grid.affine)
        image.header.set_xyzt_units("mm")
        with replacing(path) as draft:
            nibabel.save(image, draft)
        return path


def synthetic_chest(*, shape: tuple[int, int, int] = (60, 256, 256), seed: int = 0) -> SyntheticChest:
    """A whole chest with ground-glass and consolidation, 300 mm long and 360 mm across whatever the shape.

    Args:
        shape: slices, rows and columns.
        seed: moves the vessels, the lesions and the noise. One seed always gives one scan.
    """
    rng = np.random.default_rng(seed)
    steps = _FIELD_OF_VIEW / shape
    axes = [((np.arange(n) - (n - 1) / 2) * step).astype(np.float32) for n, step in zip(shape, steps, strict=True)]
    vessels = _vessels(axes, steps, rng)
    lesions = [(label, np.add(centre, rng.uniform(-7, 7, 3)), radii) for label, centre, radii in _LESIONS]
    coarse, fine = rng.standard_normal((16, 20, 20)), rng.standard_normal((50, 80, 80))

    hu, lungs, infection = np.empty(shape, np.int16), np.empty(shape, np.uint8), np.empty(shape, np.uint8)
    for index, z in enumerate(axes[0]):
        plane = _Plane(float(z), axes[1][:, None], axes[2][None, :], edge=float(max(steps[1:].mean(), 1.2)))
        lumps, grain = plane.sample(coarse), plane.sample(fine)
        cavity = _draw_wall(plane, lumps, grain)
        airway = _airway(plane)
        lung = _lung_depth(plane, cavity, airway)
        lungs[index] = (lung > 0) * np.where(plane.x < 0, 1, 2)
        plane.paint(lung, _LUNG + 0.35 * plane.y + 14 * grain)
        infection[index] = _draw_lesions(plane, lesions, lung, lumps, grain)
        plane.hu += (lung > 0) * (vessels[index] / np.float32(255)) * (_MUSCLE - plane.hu)
        plane.paint(airway + 2, _MUSCLE)
        plane.paint(airway, _AIR)
        noise = ndimage.gaussian_filter(rng.standard_normal(shape[1:], dtype=np.float32), 0.6)
        hu[index] = np.maximum(plane.hu + 34 * noise, -1024)

    affine = np.diag([-steps[2], -steps[1], steps[0], 1.0])
    affine[:3, 3] = -axes[2][0], -axes[1][0], axes[0][0]
    grid = Grid(shape=shape[::-1], affine=affine)
    scan = Scan(name="synthetic-chest", kind="volume", hu=hu, grid=grid)
    return SyntheticChest(scan=scan, lungs=lungs, infection=infection)


class _Plane:
    """One axial slice, painted from back to front. Edges blur over ``edge`` mm, as a scanner's do."""

    def __init__(self, z: float, y: np.ndarray, x: np.ndarray, *, edge: float) -> None:
        self.z, self.y, self.x, self.edge = z, y, x, edge
        self.hu = np.full((y.size, x.size), _AIR, np.float32)

    def paint(self, depth: np.ndarray, hu: np.ndarray | float) -> None:
        self.hu += np.clip(depth / self.edge + 0.5, 0, 1) * (hu - self.hu)

    def oval(self, y: float, x: float, height: float, width: float, power: float = 2) -> np.ndarray:
        """The depth in an ellipse with these radii. A higher power makes it squarer."""
        radius = (np.abs((self.y - y) / height) ** power + np.abs((self.x - x) / width) ** power) ** (1 / power)
        return (1 - radius) * min(height, width)

    def ellipsoid(self, centre: np.ndarray | tuple, radii: tuple) -> np.ndarray:
        axes: list[np.ndarray | float] = [self.z, self.y, self.x]
        z, y, x = ((at - float(c)) / r for at, c, r in zip(axes, centre, radii, strict=True))
        return (1 - np.sqrt(z * z + y * y + x * x)) * min(radii)

    def along(self, heights: list[float], values: list[float]) -> float:
        """A size that changes from the feet to the head."""
        return float(np.interp(self.z, heights, values))

    def sample(self, field: np.ndarray) -> np.ndarray:
        """This slice of a small random field that is stretched over the field of view."""
        below, share = divmod((self.z / _FIELD_OF_VIEW[0] + 0.5) * (len(field) - 1), 1)
        cut = (1 - share) * field[int(below)] + share * field[int(below) + 1]
        return ndimage.zoom(cut, np.divide(self.hu.shape, cut.shape), order=1, output=np.float32)


def _draw_wall(plane: _Plane, lumps: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """Paint everything but the lungs and airways, and return the depth inside the rib cage."""
    table = 141 - plane.x**2 / 1500
    for level in (table, table + 22):
        plane.paint(np.minimum(1.6 - np.abs(plane.y - level), 172 - np.abs(plane.x)), 150)
    body = plane.oval(6, 0, plane.along([-150, 40, 150], [120, 120, 88]), 170, 2.6)
    plane.paint(body, 10)
    plane.paint(body - 2, _FAT + 6 * grain)
    plane.paint(body - 12 + 2 * lumps, _MUSCLE + 5 * grain)

    heights = [-150.0, -60, 0, 50, 85, 110, 126, 134]
    width = plane.along(heights, [138, 140, 135, 123, 106, 86, 62, 45])
    height = plane.along(heights, [92, 94, 92, 83, 68, 50, 30, 12])
    cavity = plane.oval(plane.along([40, 134], [2, 22]), 0, height, width, 2.5)
    plane.paint(1.2 - np.abs(cavity + 15 + lumps), _FAT)
    around = np.abs(np.arctan2(plane.x, plane.y))
    off_rib = ((plane.z + 30 * around) % 25 - 12.5) * 0.6
    rib = np.minimum(4.2 - np.hypot(off_rib, cavity + 5.5), (2.65 - around) * 50)
    sternum = np.minimum(plane.oval(-height - plane.along([40, 134], [4, -8]), 0, 6, 15), plane.z + 60)
    shoulder_blade = np.minimum(3 - np.abs(cavity + 23), np.minimum((0.3 - np.abs(around - 0.85)) * 60, plane.z - 10))

    plane.paint(cavity, _FAT + 25 + 20 * lumps)
    plane.paint(np.minimum(cavity, _below_diaphragm(plane) - np.clip(plane.x, 0, 6)), _LIVER + 4 * grain)
    plane.paint(plane.ellipsoid((-118, -22, 62), (20, 16, 28)), _AIR)
    for organ in _mediastinum(plane):
        plane.paint(organ - 3, _MUSCLE + 3 * grain)

    arch = np.minimum(plane.oval(83, 0, 14, 17), -plane.oval(80, 0, 9, 10))
    processes = np.maximum(plane.oval(102, 0, 13, 4), np.minimum(plane.oval(90, 0, 5, 34), 7 - abs(plane.z % 25 - 12)))
    bones = reduce(np.maximum, [rib, sternum, shoulder_blade, plane.oval(56, 0, 16, 18), arch, processes])
    plane.paint(bones, _BONE)
    plane.paint(bones - 2, _MARROW + 25 * grain)
    return cavity


def _below_diaphragm(plane: _Plane) -> np.ndarray:
    right = -52 - ((plane.x + 62) / 72) ** 2 * 48 - ((plane.y + 18) / 98) ** 2 * 62
    left = -70 - ((plane.x - 68) / 72) ** 2 * 44 - ((plane.y + 18) / 98) ** 2 * 52
    return np.maximum(np.maximum(right, left), -136) - plane.z


def _mediastinum(plane: _Plane) -> list[np.ndarray]:
    """The heart, the ascending aorta, its arch, the descending aorta and the vena cava, each with 3 mm of fat."""
    return [
        plane.ellipsoid((-35, -38, 26), (58, 52, 64)),
        plane.ellipsoid((-18, -12, -4), (52, 44, 46)),
        plane.ellipsoid((30, -34, -4), (55, 20, 20)),
        plane.ellipsoid((30, -24, 22), (26, 26, 18)),
        plane.ellipsoid((74, 2, 17), (17, 48, 17)),
        np.minimum(plane.oval(36, 23, 15, 15), 76 - plane.z),
        plane.ellipsoid((50, -18, -26), (80, 13, 12)),
    ]


def _airway(plane: _Plane) -> np.ndarray:
    """The trachea and the two main bronchi."""
    past = max(_CARINA - plane.z, 0)
    radius = plane.along([_CARINA - 38, _CARINA - 30, _CARINA, _CARINA + 10], [0.01, 4.5, 7, 9])
    y = plane.along([_CARINA, 150], [8, -14])
    depth = np.maximum(*(plane.oval(y, side * past - 3, radius, radius * (1 + past / 60)) for side in (-1.1, 1.3)))
    return np.minimum(depth, plane.z - _CARINA + 36)


def _lung_depth(plane: _Plane, cavity: np.ndarray, airway: np.ndarray) -> np.ndarray:
    middle = 3 + plane.along([60, 130], [19, 22]) * np.exp(-(((plane.y + 5) / 58) ** 4))
    limits = [cavity, np.abs(plane.x) - middle, -_below_diaphragm(plane), -plane.oval(76, 0, 44, 27), -airway - 3]
    limits += [np.array(132 - plane.z, np.float32), *(-organ for organ in _mediastinum(plane))]
    # A soft minimum rounds the corners where two surfaces meet.
    return np.asarray(-3 * np.log(sum(np.exp(-np.clip(limit, -60, 60) / 3) for limit in limits)))


def _draw_lesions(plane: _Plane, lesions: list, lung: np.ndarray, lumps: np.ndarray, grain: np.ndarray) -> np.ndarray:
    labels = np.zeros(lung.shape, np.uint8)
    for label, centre, radii in lesions:
        if abs(plane.z - centre[0]) > 2 * radii[0]:
            continue
        depth = plane.ellipsoid(centre, radii) + 5 * lumps + 2 * grain
        labels[(depth > 0) & (lung > 0)] = label
        if label == 1:
            plane.paint(np.minimum(depth / 4, lung), _GROUND_GLASS + 70 * grain + 30 * lumps)
        else:
            plane.paint(np.minimum(depth / 3, lung), np.minimum(-40 + 110 * grain, 30))
    return labels


def _vessels(axes: list[np.ndarray], steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How much of each voxel is blood, out of 255."""
    blood = np.zeros([len(axis) for axis in axes], np.uint8)
    blur = max(steps[1:].mean(), 1.2)
    squeeze = np.array([min(1, 2 * blur / steps[0]), 1, 1])  # A thick slice shows every vessel that runs within it.
    for start, end, radius in _branches(rng):
        reach = (radius + blur) / squeeze
        low, high = np.minimum(start, end) - reach, np.maximum(start, end) + reach
        box = tuple(slice(*np.searchsorted(axis, ends)) for axis, *ends in zip(axes, low, high, strict=True))
        at = np.ix_(*((axis[cut] - s) * k for axis, cut, s, k in zip(axes, box, start, squeeze, strict=True)))
        run = (end - start) * squeeze
        share = np.clip(sum(a * r for a, r in zip(at, run, strict=True)) / (run @ run), 0, 1)
        distance = np.sqrt(sum((a - share * r) ** 2 for a, r in zip(at, run, strict=True)))
        filled = np.clip((radius - distance) / blur + 0.5, 0, 1) * min(1, radius / 1.6)
        blood[box] = np.maximum(blood[box], 255 * filled)
    return blood


def _branches(rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Trees that fork outwards from each hilum, as start, end and radius."""
    trunks = [(1, -0.2, 0.4), (0.7, 0.6, 0.6), (0.3, -1, 0.6), (0, 0, 1), (-0.5, -0.6, 0.8), (-0.2, 1, 0.6)]
    trunks += [(-1, 0.6, 0.4), (-1, 0.2, 0.8)]
    growing = [(np.array([10.0, 10, 36 * side]), np.multiply(t, (1, 1, side)), 0) for side in (-1, 1) for t in trunks]
    while growing:
        start, heading, generation = growing.pop()
        heading = heading / np.linalg.norm(heading)
        end = start + heading * 29 * 0.86**generation * rng.uniform(0.7, 1.3)
        yield start, end, 4.2 * 0.71**generation
        if generation < 5:
            turn = np.cross(heading, rng.standard_normal(3))
            turn *= 0.6 / np.linalg.norm(turn)
            growing += [(end, heading + turn, generation + 1), (end, heading - turn, generation + 1)]
