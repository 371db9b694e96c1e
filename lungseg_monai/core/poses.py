"""The 48 ways in which a body can lie in an array.

A *pose* is three letters, as nibabel's axis codes are: each says where in the patient one of the array's axes runs to.
"""

from functools import cache
from itertools import permutations, product

import numpy as np
from nibabel import orientations

UPRIGHT = "SPL"
DIRECTIONS = "SIPALR"
"""Head and feet, back and front, left and right."""

POSES = tuple("".join(pose) for pairs in permutations(("SI", "PA", "LR")) for pose in product(*pairs))
"""Upright comes first."""


def pose_of(affine: np.ndarray) -> str:
    """The pose that is nearest to what an affine to RAS millimetres says."""
    return "".join(orientations.aff2axcodes(affine))


@cache
def between(start: str, end: str) -> np.ndarray:
    """For each axis in the pose ``start``, a row: which axis it is in ``end``, and 1 or, if it is reversed, -1."""
    return orientations.ornt_transform(orientations.axcodes2ornt(start), orientations.axcodes2ornt(end)).astype(int)


def turn(array: np.ndarray, start: str, end: str) -> np.ndarray:
    """A view of an array in another pose. Axes after the third stay where they are."""
    return orientations.apply_orientation(array, between(start, end))


def follow(pose: str, start: str, end: str) -> str:
    """The pose that a body in ``pose`` has once its array is turned from ``start`` to ``end``."""
    return "".join(DIRECTIONS[DIRECTIONS.index(pose[axis]) ^ int(sign < 0)] for axis, sign in between(end, start))


def mirrored(pose: str) -> str:
    """With left and right exchanged."""
    return pose.translate(str.maketrans("LR", "RL"))
