"""Labels as the trainer handles them.

A *soft label* is float (batch, channels, *space), in any number of spatial dimensions: one channel for each foreground
class, then one for foreground of unknown class, then one for what is ignored. Background is what is left, so zero
padding is background, and whatever moves or mixes the channels alike keeps a soft label true.
"""

from collections.abc import Mapping

import torch

from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.scans.masks import IGNORED

_CERTAIN = 20.0  # as a logit


def soften(batch: Mapping[str, torch.Tensor], classes: int, device: torch.device) -> dict[str, torch.Tensor]:
    """A data set's uint8 batch on the device, with ``image`` in 0..1 and a soft ``label``."""
    soft = {"image": batch["image"].to(device, non_blocking=True) / 255}
    if "label" in batch:
        label = batch["label"].to(device, non_blocking=True)
        if classes == 2:  # the unknown class can only be the one
            label = label.masked_fill(label == UNKNOWN_CLASS, 1)
        soft["label"] = torch.cat([label == value for value in (*range(1, classes), UNKNOWN_CLASS, IGNORED)], 1).float()
    return soft


def with_all_known(foreground: torch.Tensor) -> torch.Tensor:
    """The foreground classes' channels as a soft label, in which nothing is of unknown class or ignored."""
    return torch.cat([foreground, foreground.new_zeros(len(foreground), 2, *foreground.shape[2:])], dim=1)


def ignored(label: torch.Tensor) -> torch.Tensor:
    """Where a soft label says nothing: boolean, with one channel."""
    return label[:, -1:] > 0.5


def predicted_label(logits: torch.Tensor, temperature: float) -> torch.Tensor:
    """A prediction as a soft label. A temperature under 1 sharpens it."""
    return with_all_known((logits.float() / temperature).softmax(dim=1)[:, 1:])


def for_loss(logits: torch.Tensor, label: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A loss's two arguments: the logits, and a soft label as probabilities, background first.

    Foreground of unknown class is shared out as the network itself would. Under cross-entropy that gives the gradient
    of the marginal likelihood, so such labels teach where the foreground is and nothing of its class.

    Where the label is ignored, both become certain background. So no loss, be it a sum over voxels or an overlap,
    depends on what the network says there.
    """
    skipped = ignored(label)
    foreground = label[:, :-2] + label[:, -2:-1] * logits[:, 1:].detach().softmax(dim=1)
    foreground = (foreground / (1 - label[:, -1:]).clamp(min=0.5)).masked_fill(skipped, 0)
    target = torch.cat([(1 - foreground.sum(dim=1, keepdim=True)).clamp(min=0), foreground], dim=1)
    return torch.where(skipped, _CERTAIN * (2 * target - 1), logits), target
