"""Random looks that scanners, reconstructions and viewers give to one and the same chest."""

from collections.abc import Hashable, Mapping
from typing import Any

import torch
from monai.config import KeysCollection
from torch.nn import functional as F

from lungseg_monai.transforms.batch import Batch, RandBatchd, beside, noise


def blur(image: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
    """A Gaussian blur of (batch, channels, rows, columns), with a ``sigma`` in pixels, up to 1.5, for each sample."""
    taps = torch.arange(-3, 4, device=image.device)
    kernel = (-0.5 * (taps / sigma.reshape(-1, 1)) ** 2).softmax(dim=1)[:, None, None]
    planes = F.pad(image.transpose(0, 1), (3, 3, 3, 3), mode="replicate")
    planes = F.conv2d(F.conv2d(planes, kernel, groups=len(image)), kernel.transpose(2, 3), groups=len(image))
    return planes.transpose(0, 1)


class RandScannerBatchd(RandBatchd):
    """Varies each image of a batch, (batch, channels, rows, columns) in 0..1, in ways that must not change its label.

    All channels are taken for CT and change alike, as neighbouring slices would; each has noise of its own.

    Args:
        prob: the chance of each of: a ghost (motion, or the next slice showing through a thick one), a soft or sharp
            kernel, noise, and haze that grows towards the patient's back.
        contrast: the spread of gamma and of the window's ends; 0.1 is about 100 HU at each end.
        noise: the greatest standard deviation of noise.
        haze: the greatest haze; 0.1 is 150 HU.
    """

    def __init__(
        self,
        prob: float = 0.35,
        contrast: float = 0.1,
        noise: float = 0.05,
        haze: float = 0.09,
        keys: KeysCollection = "image",
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, prob, allow_missing_keys)
        self.contrast, self.noise, self.haze = contrast, noise, haze

    def __call__(self, data: Mapping[Hashable, Any]) -> Batch:
        return {**data, **{key: self._vary(data[key]) for key in self.key_iterator(data)}}

    def _vary(self, image: torch.Tensor) -> torch.Tensor:
        shape = (len(image), 1, 1, 1)

        def draw(low: float, high: float, prob: float = 1.0) -> torch.Tensor:
            return beside(image, self.R.uniform(low, high, shape) * (self.R.rand(*shape) < prob))

        ghost = image.roll(self.R.randint(-3, 4, 2).tolist(), dims=(2, 3))
        image = torch.lerp(image, ghost, draw(0.1, 0.5, self.prob / 2))
        image = torch.lerp(image, blur(image, draw(0.7, 1.4)), draw(-1.3, 1.0, 2 * self.prob).clamp(max=0.7) / 0.7)
        depth = torch.linspace(0, 1, image.shape[2], device=image.device)[:, None] ** 2
        image = image + draw(0, self.haze, self.prob) * depth * ((0.8 - image) / 0.55).clamp(0, 1)
        if image.is_cpu:  # another stream of noise would change where a stored checkpoint's run ends
            grain = beside(image, self.R.standard_normal(image.shape))
        else:
            grain = noise(self.R, image.shape, image.device)
        grain = blur(grain, draw(0.3, 0.9))
        image = image + grain / grain.std(dim=(2, 3), keepdim=True) * draw(0, self.noise, self.prob)
        image = image.clamp(0, 1) ** draw(-2.5 * self.contrast, 2.5 * self.contrast).exp()
        black, white = draw(-self.contrast, 0.7 * self.contrast), 1 + draw(-self.contrast, 1.3 * self.contrast)
        return (black + image * (white - black)).clamp(0, 1)
