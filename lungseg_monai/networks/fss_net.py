"""FSS-2019-nCov as published (Abdel-Basset et al. 2021)."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Literal

import torch
from torch import nn
from torch.nn import functional as F

from lungseg_monai.networks.blocks.context import ContextEnrichment, SACKind
from lungseg_monai.networks.blocks.decoder import DecoderBlock
from lungseg_monai.networks.blocks.rr import Interaction, InteractionKind, steer
from lungseg_monai.networks.few_shot import FewShotNet, for_each_class
from lungseg_monai.networks.res2net import Res2NetEncoder
from lungseg_monai.networks.resnet_unet import ResNetEncoder

_ENCODERS = {"res2net": (Res2NetEncoder, 4), "resnet": (ResNetEncoder, 1)}
_PLACES = {"encoder": (0, 1, 2, 3), "context": (4,), "decoder": (5, 6, 7, 8)}


class FSSPath(nn.Module):
    """Nine stages: four of the encoder, the context enrichment and four of the decoder. It ends with ``last``."""

    def __init__(
        self,
        in_channels: int,
        *,
        encoder: str,
        widths: Sequence[int],
        blocks: Sequence[int],
        decoder: Sequence[int],
        sac: SACKind,
        mpp: bool,
        skips: bool,
        last: int = 8,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        build, expansion = _ENCODERS[encoder]
        encoded = [expansion * width for width in widths]
        self.channels = [*encoded, widths[-1], *decoder]
        self.encoder = build(in_channels, widths, blocks)
        self.context = ContextEnrichment(encoded[-1], widths[-1], sac, mpp) if last >= 4 else None
        self.dropout = nn.Dropout2d(dropout)
        joined = [*encoded[-2::-1], widths[0]] if skips else [0] * 4
        self.decoder = nn.ModuleList(map(DecoderBlock, self.channels[4:last], decoder, joined, strict=False))

    def forward(self, image: torch.Tensor, signals: dict[int, torch.Tensor], gated: bool) -> list[torch.Tensor]:
        """Each stage's output, steered by that stage's signal if there is one."""
        stem = F.relu(self.encoder.bn1(self.encoder.conv1((image - 0.5) * 4)))
        stages: list[torch.Tensor] = []
        x = _add_stage(stages, self.encoder.layer1(self.encoder.maxpool(stem)), signals, gated)
        x = _add_stage(stages, self.encoder.layer2(x), signals, gated)
        x = _add_stage(stages, self.encoder.layer3(x), signals, gated)
        x = _add_stage(stages, self.encoder.layer4(x), signals, gated)
        if self.context is not None:
            x = _add_stage(stages, self.dropout(self.context(x)), signals, gated)
        skips = [stages[2], stages[1], stages[0], stem]
        for at, block in enumerate(self.decoder):
            x = _add_stage(stages, block(x, skips[at]), signals, gated)
        return stages


def _add_stage(
    stages: list[torch.Tensor], x: torch.Tensor, signals: dict[int, torch.Tensor], gated: bool
) -> torch.Tensor:
    stages.append(steer(x, signals[len(stages)], gated) if len(stages) in signals else x)
    return stages[-1]


class FSSNet(FewShotNet):
    """A conditioner sees the support with its mask, and steers a segmenter of the same layout, which sees the query.

    The defaults are the paper's BLK-12 on Res2Net-50. With ``encoder="resnet"`` they give ResNet-34.

    Args:
        widths, blocks: of the encoder's four stages.
        decoder: the filters of the four decoder blocks.
        places: where the paths interact: any of ``encoder``, ``context`` and ``decoder``.
        skips: the paths that have skip connections: ``conditioner``, ``segmenter``, both or none.
        dropout: the share of the segmenter's context channels that is dropped in training.
    """

    def __init__(
        self,
        encoder: Literal["res2net", "resnet"] = "res2net",
        widths: Sequence[int] = (64, 128, 256, 512),
        blocks: Sequence[int] = (3, 4, 6, 3),
        decoder: Sequence[int] = (512, 256, 128, 64),
        places: Collection[str] = tuple(_PLACES),
        interaction: InteractionKind = "rr",
        sac: SACKind = "smoothed",
        mpp: bool = True,
        skips: Collection[str] = (),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        if encoder not in _ENCODERS:
            raise ValueError(f"encoder is {encoder!r}; choose res2net or resnet.")
        if not places or set(places) - _PLACES.keys():
            raise ValueError(f"places is {places!r}; list one or more of {', '.join(_PLACES)}.")
        if set(skips) - {"conditioner", "segmenter"}:
            raise ValueError(f"skips is {skips!r}; list conditioner, segmenter, both or neither.")
        self.stages = sorted({stage for place in places for stage in _PLACES[place]})
        path = partial(FSSPath, encoder=encoder, widths=widths, blocks=blocks, decoder=decoder, sac=sac, mpp=mpp)
        self.conditioner = path(2, skips="conditioner" in skips, last=self.stages[-1])
        self.segmenter = path(1, skips="segmenter" in skips, dropout=dropout)
        self.interactions = nn.ModuleList(Interaction(self.segmenter.channels[at], interaction) for at in self.stages)
        self.gated = bool(self.interactions[0].gated)
        self.hidden, self.head = nn.Identity(), nn.Conv2d(decoder[-1], 1, 1)

    def encode_query(self, image: torch.Tensor) -> list[torch.Tensor]:
        """The support steers the segmenter from its first stage on, so nothing can be done ahead."""
        return [image]

    def encode_support(self, image: torch.Tensor, masks: torch.Tensor) -> list[torch.Tensor]:
        pairs = torch.stack([image.expand_as(masks), masks], dim=2).flatten(0, 1)
        nothing: dict[int, torch.Tensor] = {}
        stages, signals = self.conditioner(pairs, nothing, self.gated), []
        for at, interaction in enumerate(self.interactions):
            signals.append(interaction(stages[self.stages[at]]).unflatten(0, masks.shape[:2]))
        return signals

    def segment(self, query: list[torch.Tensor], support: list[torch.Tensor]) -> torch.Tensor:
        image, classes = query[0], support[0].shape[1]
        signals = {stage: support[at].flatten(0, 1) for at, stage in enumerate(self.stages)}
        x = self.hidden(self.segmenter(for_each_class(image, classes), signals, self.gated)[-1])
        logits = F.interpolate(self.head(x), size=image.shape[2:], mode="bilinear")
        return logits.reshape(-1, classes, image.shape[2], image.shape[3])
