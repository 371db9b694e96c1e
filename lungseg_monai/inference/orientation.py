"""Turns a scan whose header contradicts its anatomy, or refuses it."""

from dataclasses import replace

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.poses import POSES, UPRIGHT, between, follow, mirrored
from lungseg_monai.core.scan import Scan
from lungseg_monai.inference.sighting import Sighting

_SURE = 0.8  # of head and back; with a true header, no other pose was seen to pass 0.65
_SURE_OF_BACK = 0.9
_SURE_OF_SIDES = 0.75
_SURE_OF_SIDES_IN_PART = 0.9  # The bases alone can mislead, and a wrong turn would exchange the sides.
_BALANCED = 0.7  # The smaller lung seldom holds less air than this, unless a lobe is solid.
_DOUBTFUL = 0.05
_THIN_MM = 60
_SAME_SPACING = 1.25
_WORDS = {"S": "head", "I": "feet", "P": "back", "A": "front", "L": "left", "R": "right"}
_CURE = "export it again from the original scan, with its orientation."


def _either_side(seen: Sighting, pose: str) -> float:
    return seen.poses[pose] + seen.poses[mirrored(pose)]


def _is_sure(seen: Sighting, pose: str, of_sides: float = _SURE_OF_SIDES) -> bool:
    """The sides are not trusted if one holds far less air, as solid lung looks like the heart."""
    across = next(axis for axis in range(3) if pose[axis] in "LR")
    less, more = sorted(half.sum() for half in np.array_split(seen.air, 2, axis=across))
    either = _either_side(seen, pose)
    return either > _SURE and seen.poses[pose] > of_sides * either and less > _BALANCED * more


def likeliest_pose(scan: Scan, seen: Sighting) -> str:
    """Upright, as the header has it, unless the anatomy clearly shows something else than that or its mirror image."""
    pose = max(POSES, key=seen.poses.__getitem__)
    if not seen.sees_lungs or pose == mirrored(UPRIGHT):
        return UPRIGHT
    if pose[0] not in "SI":  # A few slices through the apices or the bases can look like coronal ones.
        is_clear = scan.grid.widths(0).sum() > _THIN_MM and _either_side(seen, pose) > _SURE
        return pose if is_clear else UPRIGHT
    # A part of the chest may not show which way the head is, and yet show the spine in the wrong place.
    back = seen.chance(lambda other: other[0] in "SI" and other.find(_back(pose)) == pose.find(_back(pose)))
    is_misplaced = pose[1] != "P" and back > _SURE_OF_BACK and not seen.is_whole(0, len(scan.hu))
    return pose if is_misplaced or _either_side(seen, pose) > _SURE else UPRIGHT


def _back(pose: str) -> str:
    return "P" if "P" in pose else "A"


def turned(scan: Scan, pose: str) -> Scan:
    """The scan made upright, given that its body lies in ``pose``, with a warning."""
    if pose == UPRIGHT:
        return scan
    header = scan.grid.stored_pose
    true = follow(pose, UPRIGHT, header)
    warning = (
        f"The header's orientation is wrong: the file's axes run to the patient's {_spelt(true)}, not {_spelt(header)}"
        ". The scan was measured as its anatomy lies, taking the heart to be on the left. The masks keep its header."
    )
    return scan.on(replace(scan.grid, pose=true), warning)


def check_turn(scan: Scan, seen: Sighting, pose: str) -> None:
    """Refuses to turn a scan by a guess, or to exchange axes whose spacings may not have been exchanged with them."""
    if pose == UPRIGHT:
        return
    steps = np.array([scan.grid.widths(axis).mean() for axis in range(3)])
    if (steps[between(pose, UPRIGHT)[:, 0]] / steps).max() > _SAME_SPACING:
        raise InputError(
            f"{scan.name}: its axes are in another order than its header says, as when an array is saved transposed, "
            f"so its spacing cannot be trusted; {_CURE}"
        )
    along = next(axis for axis in range(3) if pose[axis] in "SI")
    of_sides = _SURE_OF_SIDES if seen.is_whole(along, scan.hu.shape[along]) else _SURE_OF_SIDES_IN_PART
    if not _is_sure(seen, pose, of_sides):
        raise InputError(
            f"{scan.name}: its anatomy is turned or flipped against its header's orientation, and does not show for "
            f"certain which way it lies; {_CURE}"
        )


def doubts(scan: Scan, seen: Sighting) -> tuple[str, ...]:
    """Warnings for a scan that is taken as upright."""
    if seen.sees_lungs and _is_sure(seen, mirrored(UPRIGHT)):
        return (
            "The heart and the liver seem to lie on the wrong sides. Either the patient has situs inversus, or the "
            "scan is mirrored and its right and left are exchanged. It was not flipped: the sides are the header's.",
        )
    if seen.sees_lungs and _either_side(seen, UPRIGHT) < _DOUBTFUL and scan.grid.widths(0).sum() > _THIN_MM:
        return ("The anatomy does not clearly fit the header's orientation, which was trusted. Check the pictures.",)
    return ()


def _spelt(pose: str) -> str:
    return "{}, {} and {}".format(*(_WORDS[letter] for letter in pose))
