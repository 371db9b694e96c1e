"""Scans and pictures with faults of orientation, order, spacing and framing, and ones that only look faulty."""

import io

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from lungseg_monai.core.grid import Grid
from lungseg_monai.core.poses import UPRIGHT, turn
from lungseg_monai.core.scan import Scan


def steps_of(scan):
    return np.array([scan.grid.widths(axis).mean() for axis in range(3)])


def scan_from(hu, steps):
    """A scan whose header says that ``hu`` is upright, and has these steps in mm."""
    grid = Grid(shape=hu.shape[::-1], affine=np.diag([-steps[2], -steps[1], steps[0], 1.0]))
    return Scan(name="ct", kind="volume", hu=np.ascontiguousarray(hu, np.int16), grid=grid)


def mislaid(scan, pose):
    """The body in another pose than its header says. Each axis keeps its own spacing."""
    steps = steps_of(scan)[["SIPALR".index(letter) // 2 for letter in pose]]
    return scan_from(turn(scan.hu, UPRIGHT, pose), steps)


def breathed_out(hu):
    """Another phase: the diaphragm is higher, and the patient has shifted."""
    slices = np.linspace(0.12 * len(hu), len(hu) - 1, len(hu)).round().astype(int)
    return np.roll(hu[slices], 2, axis=1)


def disorders(hu):
    count, other = len(hu), breathed_out(hu)
    return {
        "sorted as text": hu[sorted(range(count), key=str)],
        "shuffled": hu[np.random.default_rng(0).permutation(count)],
        "halves exchanged": np.roll(hu, count // 2, axis=0),
        "two phases": np.concatenate([hu, other]),
        "two phases, there and back": np.concatenate([hu, other[::-1]]),
        "two phases, interleaved": np.stack([hu, other], axis=1).reshape(-1, *hu.shape[1:]),
    }


def filled(hu, region, share):
    """With that share of a region's air replaced by fluid."""
    return np.where(ndimage.binary_dilation(region), hu + share * (30 - hu).clip(0), hu)


def illnesses(hu, lungs):
    back = np.arange(hu.shape[1])[:, None] > np.nonzero(lungs.any(axis=0))[0].mean()
    return {
        "white right lung": filled(hu, lungs == 1, 1),
        "white left lung": filled(hu, lungs == 2, 1),
        "ground-glass everywhere": filled(hu, lungs > 0, 0.5),
        "fluid at the back": filled(hu, (lungs > 0) & back, 1),
        "fluid at the front, as when prone": filled(hu, (lungs > 0) & ~back, 1),
    }


def views(scan):
    """Other ways in which the same patient might have been scanned."""
    hu, steps, count = scan.hu, steps_of(scan), len(scan.hu)
    thick, middle = max(round(10 / steps[0]), 1), hu.shape[2] // 2
    longer = np.pad(hu, [(count, count // 2), (0, 0), (0, 0)], mode="edge")
    tilt = np.tan(np.radians(20)) * steps[0] / steps[1]
    sheared = np.stack([np.roll(plane, round(tilt * (z - count / 2) / 2), axis=0) for z, plane in enumerate(hu)])
    return {
        "lower third": scan_from(hu[: count // 3], steps),
        "upper half": scan_from(hu[count // 2 :], steps),
        "eight slices": scan_from(hu[count // 2 :][:8], steps),
        "a slice at the apices": scan_from(hu[round(0.85 * count) :][:1], steps),
        "left side": scan_from(hu[:, :, middle:], steps),
        "right side": scan_from(hu[:, :, :middle], steps),
        "10 mm slices": scan_from(hu[::thick], steps * [thick, 1, 1]),
        "a child's size": scan_from(hu, steps * [0.35, 0.4, 0.4]),
        "a long scan": scan_from(longer, steps),
        "tilted": scan_from(sheared, steps),
        "rolled by 30 degrees": scan_from(ndimage.rotate(hu, 30, axes=(1, 2), order=0, cval=-1000), steps),
    }


def grey(hu, low=-1250, high=250):
    return Image.fromarray(np.uint8(np.rint(np.clip((hu - low) / (high - low), 0, 1) * 255)))


def jpeg(picture):
    stream = io.BytesIO()
    picture.save(stream, "JPEG", quality=85)
    return Image.open(stream)


def framed(picture):
    """The picture in several frames. It starts at column 150 and row 90 of each."""
    size = (picture.width + 420, picture.height + 200)
    frames = {name: Image.new("L", size, level) for name, level in [("white", 255), ("grey", 128), ("viewer", 0)]}
    draw = ImageDraw.Draw(frames["viewer"])
    draw.rectangle((0, 0, size[0], 50), fill=190)
    draw.rectangle((size[0] - 200, 51, size[0], size[1]), fill=60)
    for top in range(60, size[1] - 20, 30):
        draw.text((8, top), "Se 3  Im 41/120", fill=255, font_size=14)
    frames["viewer"].paste(picture.resize((70, 60)), (size[0] - 150, 80))
    ImageDraw.Draw(frames["white"]).text((150, 50), "Figure 2. Axial CT on admission", fill=0, font_size=18)
    for frame in frames.values():
        frame.paste(picture, (150, 90))
    return frames | {"viewer as JPEG": jpeg(frames["viewer"])}


def page(paper=255, ink=0, noise=0):
    picture = Image.new("L", (600, 800), paper)
    for top in range(60, 740, 22):
        ImageDraw.Draw(picture).text(
            (50, top), "The lungs are clear, and the heart is of normal size.", ink, font_size=19
        )
    return Image.fromarray(np.uint8((picture + np.random.default_rng(0).normal(0, noise, (800, 600))).clip(0, 255)))


def clouds(seed, size):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((300, 300)), size)
    return grey(-450 + 450 * field / field.std())


def wrong_pictures(scan, index):
    """Pictures made from a scan that must be refused, each with words of its cause."""
    hu, steps = scan.hu, steps_of(scan)
    plane, high = hu[index], round(len(hu) * steps[0] / steps[1])
    coronal, sagittal = hu[::-1, round(0.55 * hu.shape[1])], hu[::-1, :, round(0.32 * hu.shape[2])]
    return {
        "mediastinal window": (grey(plane, -160, 240), "window"),
        "bone window": (grey(plane, -450, 1050), "window"),
        "whole range": (grey(plane, -1024, 1500), "window"),
        "-1000 to 400": (grey(plane, -1000, 400), "window"),
        "inverted": (grey(plane, 250, -1250), "inverted"),
        "coronal": (grey(coronal).resize((hu.shape[2], high)), "coronal"),
        "sagittal": (grey(sagittal).resize((hu.shape[1], high)), "sagittal"),
        "transposed": (grey(plane.T), "turned"),
        "upside down": (grey(plane[::-1]), "turned"),
        "four slices": (grey(np.tile(np.pad(plane, 6, constant_values=-1250), (2, 2))), "several"),
    }
