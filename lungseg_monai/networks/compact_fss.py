"""The shipped few-shot network: FSS-2019-nCov's blocks on one frozen backbone, with skips and matching."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import nn
from torch.nn import functional as F

from lungseg_monai.networks.blocks.cbr import CBR
from lungseg_monai.networks.blocks.context import ContextEnrichment, SACKind
from lungseg_monai.networks.blocks.matching import Alignment, coverage, masked_mean, project
from lungseg_monai.networks.blocks.rr import Interaction, InteractionKind, steer
from lungseg_monai.networks.few_shot import FewShotNet, for_each_class
from lungseg_monai.networks.resnet_unet import ResNetUNet, UpBlock


def _resize(x: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return F.interpolate(x, size=like.shape[2:], mode="bilinear")


def _halve(x: torch.Tensor) -> torch.Tensor:
    return F.avg_pool2d(x, 2, ceil_mode=True)


def _stack(maps: list[torch.Tensor]) -> torch.Tensor:
    """Maps of (batch, classes, rows, columns) as the channels of (batch * classes, maps, rows, columns)."""
    return torch.stack(maps, dim=-1).flatten(0, 1).permute(0, 3, 1, 2)


class CompactFSSNet(FewShotNet):
    """Both paths share a segmentation network as their backbone, and a small decoder weighs what the support says.

    The support speaks through masked pooling (a prototype of the class and one of the rest), through the share that
    its mask covers of each grey level, learnt cluster and backbone class, and through conditioner features, which are
    aligned to the query and then gate the decoder.

    Args:
        widths, blocks, decoder, known_classes: the backbone, a ``ResNetUNet`` with that many output channels.
        channels: the width of the trained part.
        frozen: whether training leaves the backbone as it is.
        dropout: the share of the context's channels that is dropped in training.
    """

    def __init__(
        self,
        widths: Sequence[int] = (64, 128, 256),
        blocks: Sequence[int] = (2, 2, 2),
        decoder: Sequence[int] = (96, 48, 24),
        known_classes: int = 3,
        channels: int = 32,
        interaction: InteractionKind = "rr",
        sac: SACKind = "smoothed",
        mpp: bool = True,
        frozen: bool = True,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        wide, self.narrow, fine = 2 * channels, channels // 2, channels // 4
        self.backbone = ResNetUNet(1, known_classes, widths, blocks, decoder).requires_grad_(not frozen)
        self.frozen = frozen
        self.context = nn.Sequential(ContextEnrichment(widths[-1], wide, sac, mpp), nn.Dropout2d(dropout))
        self.up8, self.up4 = UpBlock(wide, widths[1], wide), UpBlock(wide, widths[0], channels)
        self.keys = nn.Sequential(nn.Conv2d(wide + widths[1], wide, 1, bias=False), nn.BatchNorm2d(wide))
        self.embedding = nn.Sequential(nn.Conv2d(channels, channels, 1, bias=False), nn.BatchNorm2d(channels))
        self.clusters = nn.Conv2d(channels, channels, 1)

        self.conditioner_image = nn.Conv2d(wide, self.narrow - 1, 1)
        self.conditioner = CBR(self.narrow, self.narrow - 1)
        self.summary = nn.Sequential(
            nn.Linear(2 * channels + 3 * known_classes + 1, 2 * wide), nn.ReLU(), nn.Linear(2 * wide, wide), nn.ReLU()
        )
        self.shift, self.trust = nn.Linear(wide, channels), nn.Linear(wide, known_classes)
        self.alignment = Alignment()
        self.interaction = Interaction(2 * self.narrow, interaction)

        self.query8, self.query2 = nn.Conv2d(wide, channels, 1), nn.Conv2d(widths[0], fine, 1)
        self.merge8 = CBR(channels + 2 * self.narrow + 7, 2 * self.narrow, 1)
        self.decode8 = nn.Sequential(CBR(2 * self.narrow, channels), CBR(channels, channels))
        self.hidden = UpBlock(channels, channels + 6, 3 * fine)
        self.below2, self.evidence2 = nn.Conv2d(3 * fine, fine, 1), nn.Conv2d(4, fine, 1)
        self.head = nn.Conv2d(fine, 1, 3, padding=1)
        self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self

    def encode_query(self, image: torch.Tensor) -> list[torch.Tensor]:
        features = self.backbone.encoder(image.contiguous())
        x = features[-1]
        for at, block in enumerate(self.backbone.decoder):
            x = block(x, features[-2 - at])
        known = self.backbone.head(x).float().softmax(dim=1)
        known = torch.cat([1 - known[:, :1], known[:, 1:]], dim=1)  # any class, then each
        x8 = self.up8(self.context(features[-1]), features[2])
        x4 = self.up4(x8, features[1])
        keys = F.normalize(self.keys(torch.cat([x8, features[2]], dim=1)), dim=1)
        embedding = F.normalize(self.embedding(x4), dim=1)
        clusters = (3 * self.clusters(x4)).clamp(-12.0, 12.0).softmax(dim=1)
        levels = torch.arange(16, device=image.device)[:, None, None]
        greys = (1 - (15 * _halve(image) - levels).abs()).clamp(min=0)
        return [image, known, greys, clusters, embedding, keys, x8, x4, features[0]]

    def encode_support(self, image: torch.Tensor, masks: torch.Tensor) -> list[torch.Tensor]:
        _, known, greys, clusters, embedding, keys, x8, _, _ = self.encode_query(image)
        batch, classes = masks.shape[0], masks.shape[1]
        masks2 = _halve(masks)
        masks4 = _halve(masks2)
        masks8 = _halve(masks4)
        inside, outside = masked_mean(embedding, masks4), masked_mean(embedding, 1 - masks4)
        recall, precision = coverage(known, masks2), masked_mean(known, masks2)
        dice = 2 * recall * precision / (recall + precision + 0.001)
        area = (masks8.mean(dim=(2, 3))[..., None] + 0.001).log() / 3 + 1
        summary = self.summary(
            torch.cat([inside, outside, 4 * recall - 2, 4 * precision - 2, 4 * dice - 2, area], dim=2)
        )
        mask = masks8.flatten(0, 1)[:, None]
        seen = self.conditioner(torch.cat([for_each_class(self.conditioner_image(x8), classes), 4 * mask], dim=1))
        values = torch.cat([4 * mask, seen], dim=1).reshape(batch, -1, x8.shape[2], x8.shape[3])
        return [
            self.trust(summary) + dice.square() / 2,
            self.shift(summary),
            coverage(greys, masks2),
            coverage(clusters, masks4),
            F.normalize(inside, dim=2),
            F.normalize(outside, dim=2),
            keys,
            values,
            masks4,
        ]

    def segment(self, query: list[torch.Tensor], support: list[torch.Tensor]) -> torch.Tensor:
        image, known, greys, clusters, embedding, keys, x8, x4, x2 = query
        trust, shift, grey_cover, cluster_cover, inside, outside, support_keys, values, masks4 = support
        batch, classes = trust.shape[0], trust.shape[1]

        known = known.clamp(0.001, 0.999)
        vote = project((known / (1 - known)).log(), trust)
        by_grey = project(greys, grey_cover)
        grey_peak = grey_cover.amax(dim=2)[..., None, None] + 0.01
        evidence2 = _stack([vote.sigmoid(), by_grey, by_grey / grey_peak])
        maps4 = [project(embedding, inside), project(embedding, outside), project(clusters, cluster_cover)]
        evidence4 = torch.cat([_halve(evidence2), _stack(maps4)], dim=1) * 3

        aligned = self.alignment(keys, support_keys, values).reshape(batch * classes, -1, x8.shape[2], x8.shape[3])
        # The support's mask where it lies is a guide only where the two slices look alike.
        prior = _halve(masks4) * (keys * support_keys).sum(dim=1, keepdim=True)
        x = for_each_class(self.query8(x8), classes) + shift.flatten(0, 1)[..., None, None]
        x = self.merge8(torch.cat([x, aligned, _halve(evidence4), 4 * _stack([prior])], dim=1))
        x = self.decode8(steer(x, self.interaction(aligned), self.interaction.gated))
        x = self.hidden(x, torch.cat([for_each_class(x4, classes), evidence4], dim=1))

        evidence2 = torch.cat([evidence2, for_each_class(_halve(image), classes)], dim=1) * 3
        x = _resize(self.below2(x), x2) + for_each_class(self.query2(x2), classes) + self.evidence2(evidence2)
        return _resize(vote + self.head(F.relu(x)).reshape(vote.shape), image)
