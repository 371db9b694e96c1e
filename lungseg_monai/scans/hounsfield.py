"""From a file's values to Hounsfield units, and the refusal of values that are something else."""

import math

import numpy as np

from lungseg_monai.core.errors import InputError

AIR = -1024
_INT16 = np.iinfo(np.int16)
PADDING = _INT16.min
Pair = tuple[float, float]


def check_options(window: Pair | None, rescale: Pair | None) -> None:
    if window is not None and rescale is not None:
        raise InputError("--window and --rescale both say what the values are. Give only one.")
    if window is not None and not (np.isfinite(window).all() and window[0] < window[1]):
        raise InputError(f"--window {window[0]:g} {window[1]:g}: give the HU of black, then the higher HU of white.")
    if rescale is not None and not (np.isfinite(rescale).all() and rescale[0] != 0):
        raise InputError(f"--rescale {rescale[0]:g} {rescale[1]:g}: give a slope other than 0, then the intercept.")


def compose(first: Pair, second: Pair | None) -> Pair:
    """The slope and intercept that do ``first`` and then ``second``."""
    return first if second is None else (first[0] * second[0], first[1] * second[0] + second[1])


def window_scaling(window: Pair, white: float) -> Pair:
    """The slope and intercept that take 0 and ``white`` to the ends of a window."""
    return (window[1] - window[0]) / white, window[0]


def scale_into(out: np.ndarray, values: np.ndarray, scaling: Pair) -> None:
    """Write scaled, rounded values into an int16 array. NaN, which resampling leaves outside the scan, is padding."""
    slope, intercept = scaling
    if values.dtype.kind in "iu" and values.itemsize <= 2 and slope == 1 and intercept % 1 == 0:
        ends = (intercept, int(values.min()) + intercept, int(values.max()) + intercept)
        if _INT16.min <= min(ends) and max(ends) <= _INT16.max:  # Any wrapping round cancels out.
            np.add(values, int(intercept), out=out, dtype=np.int16, casting="unsafe")
            return
        scaled = np.add(values, int(np.clip(intercept, -(2**20), 2**20)), dtype=np.int32)
    else:
        scaled = np.multiply(values, slope, dtype=np.float64)
        scaled += intercept
        np.rint(scaled, out=scaled)
        if values.dtype.kind == "f":
            scaled[~np.isfinite(scaled)] = PADDING
    np.clip(scaled, _INT16.min, _INT16.max, out=out, casting="unsafe")


def to_hounsfield(
    name: object, upright: np.ndarray, *, scaling: Pair = (1, 0), window: Pair | None = None, in_place: bool = False
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Checked HU as contiguous int16, and warnings.

    Args:
        scaling: the slope and intercept from ``upright`` to the values that should be HU.
        window: if they run from 0 to 1 or to 255 instead, the HU of those two ends.
        in_place: reuse ``upright`` if it is contiguous int16 already.
    """
    sample = _sample(name, upright) * scaling[0] + scaling[1]
    warnings: tuple[str, ...] = ()
    if window is not None:
        if white := _white(sample):
            slope, intercept = window_scaling(window, white)
            scaling, sample = compose(scaling, (slope, intercept)), sample * slope + intercept
        elif not _fault(sample):
            warnings = ("--window was ignored: the values are Hounsfield units already.",)
    if fault := _fault(sample):
        raise InputError(
            f"{name}: its values run from {sample.min():.5g} "
            f"to {sample.max():.5g}, which are not the Hounsfield units of a chest. {fault}"
        )
    reuse = in_place and upright.dtype == np.int16 and upright.flags.c_contiguous and upright.flags.writeable
    hu = upright if reuse else np.empty(upright.shape, np.int16)
    if not reuse or scaling != (1, 0):
        for out, plane in zip(hu, upright, strict=True):
            scale_into(out, plane, scaling)
    return np.maximum(hu, AIR, out=hu), warnings


def _sample(name: object, values: np.ndarray) -> np.ndarray:
    """About 100,000 of the finite values, spread evenly."""
    step = max(1, int(math.sqrt(values.size / 100_000)))
    rows, columns = (min(step, max(1, size // 8)) for size in values.shape[1:])
    sample = values[:, rows // 2 :: rows, columns // 2 :: columns].astype(np.float64).ravel()
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        raise InputError(f"{name}: holds no numbers, only NaN or infinity. Export it again.")
    return sample


def _white(sample: np.ndarray) -> int | None:
    """1 or 255, for values that run from 0 to that. Interpolation may have overshot a little."""
    low, high = sample.min(), sample.max()
    return next((white for white in (1, 255) if low >= -0.2 * white and 0.2 * white < high <= 1.2 * white), None)


def _fault(sample: np.ndarray) -> str | None:
    """What to do about values that are not HU, or None if they are."""
    lowest = sample.min()
    rescale = "--rescale SLOPE INTERCEPT"
    if lowest > -400:  # Nothing is as dark as lung.
        if lowest == sample.max():
            return "The image is blank: export it again."
        if white := _white(sample):
            return f"Give the HU of 0 and {white} with --window, such as --window -1250 250 for a lung window."
        if np.mean(sample > 800) < 0.02:
            return f"Use the original CT, not MR or a windowed or normalised copy, or convert with {rescale}."
    # Padding can pass for air, but then nothing lies between it and the rest, and soft tissue looks like bone.
    padded = np.mean(sample > 800) > 0.1 and np.mean((sample > lowest) & (sample < -400)) < 0.02
    if lowest > -400 or padded:
        if lowest > 30_000:
            return "If it is CT stored with an offset of 32768, add --rescale 1 -32768."
        return f"If it is CT stored with an offset of 1024, add --rescale 1 -1024; for another scale, {rescale}."
    # Far below air there should be only padding, which takes one value, or two after resampling.
    counts = np.sort(np.unique(sample[sample < -1500], return_counts=True)[1])
    if counts[:-2].sum() > 0.05 * sample.size:
        return f"Air should be near -1000 and water near 0: convert with {rescale}."
    return None
