"""The losses of the shipped bundles, but for DBF-Net's."""

import torch
from monai.losses import DiceLoss
from torch import nn
from torch.nn import functional as F


class ForegroundLoss(nn.Module):
    """Cross-entropy, plus Dice of the foreground as a whole, plus ``class_weight`` times the Dice of its classes.

    Takes logits and target probabilities, both (batch, classes, *space).
    """

    def __init__(self, class_weight: float = 0.5) -> None:
        super().__init__()
        self.class_weight = class_weight
        self.dice = DiceLoss(batch=True, soft_label=True, smooth_nr=50, smooth_dr=50)

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        log_probabilities = logits.log_softmax(dim=1)
        probabilities = log_probabilities.exp()
        entropy = -(target * log_probabilities).sum(dim=1).mean()
        whole = self.dice(1 - probabilities[:, :1], 1 - target[:, :1])
        return entropy + whole + self.class_weight * self.dice(probabilities[:, 1:], target[:, 1:])


class VolumeLoss(nn.Module):
    """Cross-entropy plus the mean Dice loss of the foreground's classes, for logits and target probabilities.

    Args:
        smooth: voxels that are added to both sides of each Dice. With few, a class that most volumes lack, such as
            effusion, is punished so hard for every trace that the network never learns it.
    """

    def __init__(self, smooth: float = 4000, entropy_weight: float = 3.0) -> None:
        super().__init__()
        self.smooth, self.entropy_weight = smooth, entropy_weight

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        log_probabilities, target = logits.log_softmax(dim=1).flatten(2), target.flatten(2)
        probabilities = log_probabilities.exp()
        entropy = -(target * log_probabilities).sum() / target[:, 0].numel()
        both, found, true = ((probabilities * target).sum((0, 2)), probabilities.sum((0, 2)), target.sum((0, 2)))
        return self.entropy_weight * entropy + 1 - ((2 * both + self.smooth) / (found + true + self.smooth))[1:].mean()


class ManifoldEmbeddingLoss(nn.Module):
    """Pulls together hidden features with one label, and pushes the others apart up to a margin (Baur 2017).

    ``samples`` pixels are drawn from each map, half of them from its class. Every two pixels of the batch make a pair,
    so features of labelled slices meet those of pseudo-labelled ones. Distances are cosine distances.
    """

    def __init__(self, margin: float = 0.5, samples: int = 64) -> None:
        super().__init__()
        self.margin, self.samples = margin, samples

    def forward(self, features: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        """``features`` is (maps, channels, rows, columns), and ``masks`` (maps, 1, ...) of any size."""
        inside = (F.interpolate(masks, size=features.shape[2:], mode="area").flatten(1) > 0.5).float()
        share = inside.mean(dim=1, keepdim=True)
        chosen = torch.multinomial(1 / torch.where(inside > 0, share, 1 - share), self.samples, replacement=True)
        picked = features.flatten(2).gather(2, chosen[:, None].expand(-1, features.shape[1], -1))
        picked = F.normalize(picked.float(), dim=1, eps=1e-3).transpose(1, 2).flatten(0, 1)
        labels, distance = inside.gather(1, chosen).flatten(), 1 - picked @ picked.T
        return torch.where(labels[:, None] == labels, distance, (self.margin - distance).relu()).mean()


class EpisodeLoss(nn.Module):
    """Dice, plus weights of the manifold embedding loss and of cross-entropy, for each class on its own.

    Takes logits and targets, both with the background first. ``watch`` must be given the layer to embed.
    """

    def __init__(self, embedding_weight: float = 0.05, entropy_weight: float = 1.0) -> None:
        super().__init__()
        self.embedding_weight, self.entropy_weight = embedding_weight, entropy_weight
        self.dice = DiceLoss(sigmoid=True, soft_label=True, smooth_nr=100, smooth_dr=100)
        self.embedding = ManifoldEmbeddingLoss()

    def watch(self, layer: nn.Module) -> None:
        layer.register_forward_hook(lambda _, __, output: setattr(self, "features", output))

    def forward(self, logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        logits, target = logits[:, 1:], target[:, 1:]
        loss = self.dice(logits, target) + self.entropy_weight * F.binary_cross_entropy_with_logits(logits, target)
        return loss + self.embedding_weight * self.embedding(self.features, target.flatten(0, 1)[:, None])
