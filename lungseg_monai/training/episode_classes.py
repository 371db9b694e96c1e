"""The classes that an episode can ask for.

A network that meets only two classes learns to ignore its support, so most of these cost no labelling. Each takes the
support, the query and a generator, and gives a boolean mask of each slice.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from lungseg_monai.core.result import UNKNOWN_CLASS

Masks = tuple[np.ndarray, np.ndarray]
_AERATED = 140  # about -425 HU


@dataclass(frozen=True, eq=False)
class Slice:
    """uint8 planes of one size. A label or lungs that are not known are zero."""

    image: np.ndarray
    label: np.ndarray
    lungs: np.ndarray
    patient: str


def _part_or_whole(part: Masks, whole: Masks) -> Masks:
    """A support that cannot tell a part from its whole means the whole: with ground-glass alone, all infection."""
    return whole if part[0].sum() > 0.96 * whole[0].sum() else part


def foreground(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    """Everything that is labelled."""
    return support.label > 0, query.label > 0


def one_label(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    values = np.unique(support.label)
    if not values.any() or UNKNOWN_CLASS in values or UNKNOWN_CLASS in query.label:
        return foreground(support, query, random)
    value = random.choice(values[values > 0])
    return _part_or_whole((support.label == value, query.label == value), foreground(support, query, random))


def restyled(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    """Within one patient, the foreground as another hand would draw it: taking in the haze around it, or less of it."""
    if support.patient != query.patient:
        return foreground(support, query, random)
    reach, faintest = random.choice([1, 9, 17, 25]), random.uniform(-25, 15)
    hazy = np.percentile(_smooth(support, 5)[support.label > 0], 10) + faintest if support.label.any() else 0
    first, second = (
        ndimage.maximum_filter(at.label > 0, reach) & (at.lungs > 0) & (_smooth(at, 5) > hazy)
        for at in (support, query)
    )
    return first, second


def lungs(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    return support.lungs > 0, query.lungs > 0


def one_lung(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    side = random.integers(1, 3)
    return _part_or_whole((support.lungs == side, query.lungs == side), lungs(support, query, random))


def clear_lung(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    """Aerated lung that has no label."""
    first, second = ((at.lungs > 0) & (at.label == 0) & (_smooth(at, 5) < _AERATED) for at in (support, query))
    return _part_or_whole((first, second), lungs(support, query, random))


def _smooth(source: Slice, size: int) -> np.ndarray:
    return ndimage.uniform_filter(source.image, size)


def _like(support: Slice, query: Slice, random: np.random.Generator) -> tuple[tuple[int, ...], Masks]:
    """A random pixel of the support, and all that has about its grey; half the time, only on its side of the pleura."""
    seed = tuple(int(random.integers(length // 16, length - length // 16)) for length in support.image.shape)
    size = int(random.choice([3, 5, 7]))
    greys = _smooth(support, size), _smooth(query, size)
    low, high = int(greys[0][seed]) + random.uniform(8, 55, 2) * [-1, 1]
    first, second = ((grey > low) & (grey < high) for grey in greys)
    if random.random() < 0.5:
        in_lung = support.lungs[seed] > 0
        return seed, (first & ((support.lungs > 0) == in_lung), second & ((query.lungs > 0) == in_lung))
    return seed, (first, second)


def _unless_labelled(masks: Masks, support: Slice) -> Masks:
    """A made-up class that is mostly labelled tissue would contradict the real one, and is dropped."""
    return (masks[0] & False, masks[1] & False) if (support.label[masks[0]] > 0).sum() > masks[0].sum() / 2 else masks


def grey_band(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    return _unless_labelled(_like(support, query, random)[1], support)


def region(support: Slice, query: Slice, random: np.random.Generator) -> Masks:
    """A superpixel (after Ouyang 2020), grown from a pixel within an ellipse, and what continues it in the query."""
    seed, alike = _like(support, query, random)
    rows, columns = support.image.shape
    y, x = np.ogrid[-seed[0] : rows - seed[0], -seed[1] : columns - seed[1]]
    angle, radii = random.uniform(0, np.pi), rows * np.exp(random.uniform(np.log(0.05), np.log(0.45), 2))
    along, across = y * np.cos(angle) + x * np.sin(angle), x * np.cos(angle) - y * np.sin(angle)
    ellipse = (along / radii[0]) ** 2 + (across / radii[1]) ** 2 < 1
    first, second = (
        ndimage.label(ndimage.uniform_filter(mask * ellipse * np.uint8(255), 5) > 127)[0] for mask in alike
    )
    grown = (first == first[seed]) & (first > 0)
    return _unless_labelled((grown, np.isin(second, np.unique(second[grown])) & (second > 0)), support)


CLASSES: dict[str, Callable[[Slice, Slice, np.random.Generator], Masks]] = {
    kind.__name__: kind for kind in (foreground, one_label, restyled, lungs, one_lung, clear_lung, grey_band, region)
}
