"""Runs a few-shot network on a scan's slabs."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.inferers import Inferer

from lungseg_monai.inference.precision import autocast
from lungseg_monai.inference.supports import Shot
from lungseg_monai.networks.few_shot import FewShotNet

logger = logging.getLogger(__name__)
_ABSENT = -100.0  # the logit of a class that no shot guides
_LEAST_FOUND = 0.1  # of an outline's area


@dataclass(frozen=True, kw_only=True, eq=False)
class Guidance:
    """The shots for a scan, and the classes in the order of their channels, of which the ``wanted`` are looked for.

    Args:
        pair: gives the weights of some shots in each slab, (slabs, shots).
        unlearnt: here the inferer notes the classes that no shot has taught the network.
    """

    shots: list[Shot]
    values: list[int]
    wanted: Collection[int]
    pair: Callable[[Sequence[Shot]], np.ndarray]
    unlearnt: set[int] = field(default_factory=set)


class FewShotInferer(Inferer):
    """Gives each class's logits, by ``pool_shots`` over the shots that guide a slab; the background's are zero.

    MONAI passes an inferer only the image and the network, so the image, (1, 1, slabs, rows, columns), carries its
    ``Guidance`` in its metadata. A slab is encoded once whatever the classes and shots, and a shot once for all scans.
    Shots are encoded one at a time, and the batch of slabs is halved for as long as the GPU runs out of memory.
    """

    def __init__(self, batch_size: int = 4, amp: bool = True) -> None:
        self.batch_size, self.amp = batch_size, amp

    @torch.no_grad()
    def __call__(self, inputs: torch.Tensor, network: Any, *args: Any, **kwargs: Any) -> torch.Tensor:
        assert isinstance(inputs, MetaTensor)
        guidance, slabs = inputs.meta["guidance"], inputs.as_tensor()[0].transpose(0, 1)
        network.to(memory_format=torch.channels_last)
        logits, start = torch.zeros(1 + len(guidance.values), len(slabs), *slabs.shape[2:]), 0
        with autocast(slabs.device, enabled=self.amp):
            weights = _weights(network, slabs, guidance)
        while start < len(slabs) and weights.any():
            batch = slice(start, start + self.batch_size)
            try:
                with autocast(slabs.device, enabled=self.amp):
                    logits[1:, batch] = _segment(network, slabs[batch], guidance, weights[:, batch])
                start = batch.stop
            except torch.OutOfMemoryError:
                if self.batch_size == 1:
                    raise
                self.batch_size //= 2
                logger.info("Out of GPU memory; going on with batches of %d", self.batch_size)
        logits[1:][weights.sum(dim=(1, 2)) == 0] = _ABSENT
        return logits[None]


def _learn(network: FewShotNet, shot: Shot, device: torch.device) -> tuple[list[torch.Tensor], set[int]]:
    """A shot's features, and the classes that it teaches: those that the network then finds in its mirror image.

    Unmirrored, the network would pass by copying the mask. Areas are compared, so a class may have a side.
    """
    if network not in shot.features:
        image, masks = shot.planes[None, :1].to(device), shot.planes[None, 1:].to(device)
        support = network.encode_support(image, masks)
        found = network.segment(network.encode_query(image.flip(-1)), support) > 0
        enough = (found.sum(dim=(0, 2, 3)) >= _LEAST_FOUND * masks.sum(dim=(0, 2, 3))).tolist()
        shot.features[network] = support, set(compress(shot.values, enough))
    return shot.features[network]


def _weights(network: FewShotNet, slabs: torch.Tensor, guidance: Guidance) -> torch.Tensor:
    """(classes, slabs, shots). A shot that does not teach a class would only shrink it, so it yields to one that does.

    Shots are tried only once a slab takes them, which keeps a scan's time flat in the number of supports.
    """
    weights, shots = np.zeros((len(guidance.values), len(slabs), len(guidance.shots)), np.float32), guidance.shots
    for row, value in zip(weights, guidance.values, strict=True):
        if value not in guidance.wanted:
            continue
        usable = holding = [at for at, shot in enumerate(shots) if value in shot.values]
        while usable:
            paired = guidance.pair([shots[at] for at in usable])
            taken = compress(usable, paired.any(axis=0))
            if not (failed := {at for at in taken if value not in _learn(network, shots[at], slabs.device)[1]}):
                break
            usable = [at for at in usable if at not in failed]
        else:
            guidance.unlearnt.add(value)
            usable, paired = holding, guidance.pair([shots[at] for at in holding])
        row[:, usable] = paired
    return torch.from_numpy(weights)


def _segment(network: FewShotNet, slabs: torch.Tensor, guidance: Guidance, weights: torch.Tensor) -> torch.Tensor:
    query = network.encode_query(slabs)
    votes: dict[tuple[int, int], list[tuple[torch.Tensor, torch.Tensor]]] = {}
    for at in weights.sum(dim=(0, 1)).nonzero()[:, 0].tolist():
        shot, guided = guidance.shots[at], weights[..., at].sum(dim=0).nonzero()[:, 0]
        support = [part.expand(len(guided), *part.shape[1:]) for part in _learn(network, shot, slabs.device)[0]]
        found = network.segment(query if len(guided) == len(slabs) else [part[guided] for part in query], support)
        for value, maps in zip(shot.values, found.float().cpu().unbind(1), strict=True):
            channel = guidance.values.index(value)
            for slab, plane in zip(guided.tolist(), maps, strict=True):
                if weight := weights[channel, slab, at]:
                    votes.setdefault((channel, slab), []).append((plane, weight))
    logits = torch.zeros(len(guidance.values), len(slabs), *slabs.shape[2:])
    with torch.autocast("cpu", enabled=False):  # bfloat16 cannot count pixels
        for place, cast in votes.items():
            logits[place] = pool_shots(*map(torch.stack, zip(*cast, strict=True)))
    return logits


def pool_shots(logits: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """One map of logits from those of several shots, (shots, rows, columns), whose weights add up to 1.

    The mean probability ranks the pixels, and as many are positive as the shots mark on average. A plain mean would
    keep only what most shots mark, so a class that they disagree on would shrink with each further shot.
    """
    if len(logits) == 1:
        return logits[0]
    pooled = torch.tensordot(weights, logits.sigmoid(), 1).logit(eps=1e-6)
    area = round(float(weights @ (logits > 0).sum(dim=(1, 2)).float()))
    if not 0 < area < pooled.numel():
        return pooled
    rest = pooled.numel() - area
    return pooled - float(np.partition(pooled.numpy().ravel(), [rest - 1, rest])[rest - 1 : rest + 1].mean())
