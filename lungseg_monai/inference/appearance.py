"""What an outlined class looks like: features of a scan's pixels, and a tiny network that is fitted to them."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from torch.nn import functional as F

_WINDOWS = ((-1000, 200), (-150, 250))  # lung and soft tissue
_BLURS_MM = (1.4, 3, 7)
_ACROSS_MM = 3
_LANDMARK_HU = (-400, -40, 180)  # where air, fat and bone or contrast begin
_FAR_MM = 200
_NOISE_HU = 10

_WIDTH, _STEPS, _BATCH, _RATE, _NOISE = 32, 150, 512, 0.02, 0.15


def signed_distance(mask: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Each pixel's distance in mm from the edge of a 2D mask, positive inside."""
    inside, outside = (cv2.distanceTransform(part.view(np.uint8), cv2.DIST_L2, 5) for part in (mask, ~mask))
    pixels = np.where(mask, inside - 0.5, 0.5 - outside).clip(-_FAR_MM / pixel_mm, _FAR_MM / pixel_mm)
    return pixels * np.float32(pixel_mm)


def blur(plane: np.ndarray, pixels: float) -> np.ndarray:
    return cv2.GaussianBlur(plane, (0, 0), pixels)


def describe(hu: np.ndarray, heights: np.ndarray, level: int, pixel_mm: float) -> list[np.ndarray]:
    """Maps of one slab of ``hu``: density at several scales in two windows, its slopes, and distances to landmarks."""
    near = np.flatnonzero(abs(heights - heights[level]) <= 2.5 * _ACROSS_MM)
    weights = np.exp(-(((heights[near] - heights[level]) / _ACROSS_MM) ** 2) / 2).astype(np.float32)
    maps = []
    for low, high in _WINDOWS:
        plane, around = (((part.clip(low, high) - low) * (4 / (high - low))) for part in (hu[level], hu[near]))
        fine, middle, coarse = (blur(plane, mm / pixel_mm) for mm in _BLURS_MM)
        slopes = (cv2.Sobel(middle, -1, *order, ksize=1, scale=3 / pixel_mm) for order in ((0, 1), (1, 0)))
        across = blur(np.einsum("z,zyx->yx", weights / weights.sum(), around), _BLURS_MM[0] / pixel_mm)
        maps += [plane, fine, middle, coarse, *slopes, across]
    smooth = blur(hu[level], 1 / pixel_mm)
    return maps + [2 * np.tanh(signed_distance(smooth < edge, pixel_mm) / 10) for edge in _LANDMARK_HU]


def by_density(hu: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Logits for ``hu`` by a linear discriminant between two samples of densities. A few pixels are enough."""
    high, low = np.median(inside), np.median(outside)
    variance = np.pi / 4 * (abs(inside - high).mean() ** 2 + abs(outside - low).mean() ** 2) + _NOISE_HU**2
    return (high - low) / variance * (hu - (high + low) / 2)


def fit(features: np.ndarray, inside: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Learns which rows of ``features`` are ``inside``, and returns the function from rows to logits.

    The same rows always give the same function. Adam is written out because importing ``torch.optim``'s takes longer
    than the whole fit.
    """
    random = np.random.default_rng(0)
    mean, spread = features.mean(axis=0), features.std(axis=0) + 0.05
    rows, wanted = torch.from_numpy((features - mean) / spread), torch.from_numpy(inside).float()
    shapes = [(_WIDTH, rows.shape[1]), (_WIDTH,), (_WIDTH, _WIDTH), (_WIDTH,), (1, _WIDTH), (1,)]
    weights = [torch.zeros(shape) for shape in shapes]
    for layer in weights[0], weights[2]:
        layer += torch.from_numpy(random.standard_normal(layer.shape, np.float32)) / layer.shape[1] ** 0.5

    def logits(x: torch.Tensor) -> torch.Tensor:
        return F.linear(F.linear(F.linear(x, *weights[:2]).relu_(), *weights[2:4]).relu_(), *weights[4:])[:, 0]

    moments = [torch.zeros(2, *shape) for shape in shapes]
    with torch.enable_grad():
        for layer in weights:
            layer.requires_grad_()
        for step in range(1, _STEPS + 1):
            chosen = torch.from_numpy(random.integers(len(rows), size=_BATCH))
            noisy = rows[chosen] + _NOISE * torch.from_numpy(
                random.standard_normal((_BATCH, rows.shape[1]), np.float32)
            )
            slopes = torch.autograd.grad(F.binary_cross_entropy_with_logits(logits(noisy), wanted[chosen]), weights)
            rate = _RATE * (1 - step / (_STEPS + 1)) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
            for layer, slope, (first, second) in zip(weights, slopes, moments, strict=True):
                size = second.lerp_(slope.square(), 0.001).sqrt().add_(1e-9)
                layer.data.addcdiv_(first.lerp_(slope, 0.1), size, value=-rate)
    weights = [layer.detach() for layer in weights]
    return lambda other: logits(torch.from_numpy((other - mean) / spread)).numpy()
