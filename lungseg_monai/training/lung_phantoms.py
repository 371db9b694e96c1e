"""Made-up CT of the inside of the lungs, for the patients whose lobes are public but whose scans are not.

Each lobe gets vessel trees of its own, which stop short of its border, and the fissures are faint, incomplete sheets.
Those are the two signs by which lobes are told apart in real scans.
"""

import numpy as np
from scipy import ndimage

_SIDES = ((1, 2, 3), (4, 5))
_DROP_MM3 = 0.45  # vessels are drawn as drops of this volume


def _field(random: np.random.Generator, shape: tuple[int, ...], cell: int) -> np.ndarray:
    coarse = random.standard_normal([size // cell + 2 for size in shape], dtype=np.float32)
    return 1.6 * ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)


def _tree(random: np.random.Generator, root: np.ndarray, tips: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each branch's start, end and number of tips, by halving the tips again and again (Tawhai 2000)."""
    group, starts, branches = np.zeros(len(tips), int), root[None], []
    while len(tips):
        counts = np.bincount(group)
        centres = np.stack([np.bincount(group, axis) for axis in tips.T], axis=1) / counts[:, None]
        reach = np.where(counts > 1, random.uniform(0.25, 0.48, len(counts)), 1)
        ends = starts + reach[:, None] * (centres - starts)
        branches.append((starts, ends, counts))
        offsets, across = tips - centres[group], random.standard_normal(centres.shape)
        heading = (centres - starts) / (np.linalg.norm(centres - starts, axis=1, keepdims=True) + 1e-6)
        for _ in range(2):  # towards the longest axis of the group that lies across the branch
            along = (offsets * across[group]).sum(axis=1)
            across = np.stack([np.bincount(group, along * axis) for axis in offsets.T], axis=1)
            across -= 0.7 * heading * (across * heading).sum(axis=1, keepdims=True)
        halves, more = 2 * group + ((offsets * across[group]).sum(axis=1) > 0), counts[group] > 1
        kept, group = np.unique(halves[more], return_inverse=True)
        tips, starts = tips[more], ends[kept // 2]
    return tuple(np.concatenate(part) for part in zip(*branches, strict=True))


def _drops(random: np.random.Generator, root: np.ndarray, tips: np.ndarray, tip_radius: float) -> np.ndarray:
    """Points that fill a tree's vessels evenly. A vessel's radius grows with the tips that it feeds."""
    starts, ends, counts = _tree(random, root, tips)
    radii = tip_radius * counts ** (1 / 2.8) * random.lognormal(0, 0.15, len(counts))
    volumes = np.pi * radii**2 * np.linalg.norm(ends - starts, axis=1)
    branch = np.repeat(np.arange(len(counts)), np.floor(volumes / _DROP_MM3 + random.random(len(counts))).astype(int))
    along = random.random((len(branch), 1))
    scatter = random.uniform(-0.9, 0.9, (len(branch), 3)) * radii[branch, None]
    return starts[branch] * (1 - along) + ends[branch] * along + scatter


def _vessels(random: np.random.Generator, lobes: np.ndarray, fissures: np.ndarray, mm: float) -> np.ndarray:
    """The share of each voxel that is blood."""
    to_fissure = ndimage.distance_transform_edt(fissures < 0.5, sampling=mm)
    clear = random.uniform(0, 4.5) + 1.5 * _field(random, lobes.shape, 12)
    room = ndimage.binary_erosion(lobes > 0) & (to_fissure > clear)
    tips_per_ml, tip_radius, drops = random.uniform(0.6, 2.4), random.uniform(0.28, 0.44), [np.zeros((0, 3))]
    for side, inwards in zip(_SIDES, (85, 15), strict=True):
        voxels = np.argwhere(np.isin(lobes, side)) * mm
        hilum = np.array([np.percentile(axis, at) for axis, at in zip(voxels.T, (62, 45, inwards), strict=True)])
        for lobe in side:
            places = np.argwhere(room & (lobes == lobe))
            count = int(len(places) * mm**3 / 1000 * tips_per_ml)
            for lower in (0, 22) if count > 1 else ():  # the veins leave below the arteries
                tips = (random.choice(places, count) + random.uniform(-0.5, 0.5, (count, 3))) * mm
                root = hilum - [lower, 0, 0] + random.normal(0, 6, 3)
                drops.append(_drops(random, root + 0.15 * (tips.mean(axis=0) - root), tips, tip_radius))
    cells = np.ravel_multi_index(tuple(np.rint(np.concatenate(drops) / mm).astype(int).T), lobes.shape, mode="clip")
    blood = np.bincount(cells, minlength=lobes.size).reshape(lobes.shape).astype(np.float32) * (_DROP_MM3 / mm**3)
    return ndimage.gaussian_filter(blood, random.uniform(0.5, 0.72)).clip(max=1)


def lung_phantom(lobes: np.ndarray, mm: float, seed: int) -> np.ndarray:
    """Hounsfield units for an upright map of the five lobes, with cubic voxels. Outside the lungs is plain tissue."""
    random = np.random.default_rng(seed)
    shares = np.stack([ndimage.gaussian_filter((lobes == lobe).astype(np.float32), 1.1) for lobe in range(1, 6)])
    shares /= shares.sum(axis=0) + 1e-6
    second, first = np.partition(shares, 3, axis=0)[3:]
    fissures = np.exp(-(((first - second) / random.uniform(0.3, 0.5)) ** 2)) * (second > 0.02)
    complete = (_field(random, lobes.shape, 14) + random.uniform(0.2, 2)).clip(0, 1)
    backwards = np.linspace(-0.5, 0.5, lobes.shape[1], dtype=np.float32)[:, None]
    air = random.triangular(-950, -890, -690) + np.tensordot(random.normal(0, 8, 5), shares, 1)
    air += random.uniform(0, 0.5) * (air + 1000) * backwards + random.uniform(4, 16) * _field(random, lobes.shape, 3)
    air += random.triangular(0, 18, 80) * fissures * complete
    air += random.uniform(3, 14) * random.standard_normal(lobes.shape, dtype=np.float32)
    inside = ndimage.gaussian_filter((lobes > 0).astype(np.float32), 0.6)
    return (30 + (air - 30) * inside * (1 - _vessels(random, lobes, fissures, mm))).astype(np.int16)
