"""Labels as the trainer handles them.

A *soft label* is float (batch, classes, rows, columns): one channel for each foreground class, then one for
foreground of unknown class. Background is what is left, so zero padding is background.
"""

from collections.abc import Mapping

import torch
from torch.nn import functional as F

from lungseg_monai.inference.result import UNKNOWN_CLASS


def soften(batch: Mapping[str, torch.Tensor], classes: int, device: torch.device) -> dict[str, torch.Tensor]:
    """A data set's uint8 batch on the device, with ``image`` in 0..1 and a soft ``label``."""
    soft = {"image": batch["image"].to(device, non_blocking=True) / 255}
    if "label" in batch:
        values = torch.tensor([*range(1, classes), UNKNOWN_CLASS], dtype=torch.uint8, device=device)
        soft["label"] = (batch["label"].to(device, non_blocking=True) == values[:, None, None]).float()
    return soft


def predicted_label(logits: torch.Tensor, temperature: float) -> torch.Tensor:
    """A prediction as a soft label. A temperature under 1 sharpens it."""
    return F.pad((logits.float() / temperature).softmax(dim=1)[:, 1:], (0, 0, 0, 0, 0, 1))


def target(label: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    """A soft label as probabilities, background first, for a loss.

    Foreground of unknown class is shared out as the network itself would. Under cross-entropy that gives the gradient
    of the marginal likelihood, so such labels teach where the foreground is and nothing of its class.
    """
    foreground = label[:, :-1] + label[:, -1:] * logits[:, 1:].detach().softmax(dim=1)
    return torch.cat([(1 - foreground.sum(dim=1, keepdim=True)).clamp(min=0), foreground], dim=1)
