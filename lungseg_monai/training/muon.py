"""Muon (Jordan 2024) for convolutions. ``torch.optim.Muon`` takes only matrices, and leaves biases to another."""

from collections.abc import Iterable

import torch

from lungseg_monai.inference.precision import autocast


def _orthogonal(matrix: torch.Tensor) -> torch.Tensor:
    """The matrix with all its singular values brought near 1, by five Newton-Schulz steps."""
    x = matrix / (matrix.norm() + 1e-12)
    with autocast(x.device):
        for _ in range(5):
            gram = x @ x.T
            x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Steps each kernel along its orthogonalised momentum, and each bias along its momentum's sign.

    The steps have about the size of AdamW's, so the same ``lr`` and ``weight_decay`` suit both.
    """

    def __init__(
        self, params: Iterable[torch.Tensor], lr: float = 1e-3, weight_decay: float = 0.0, momentum: float = 0.95
    ) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weights in (weights for weights in group["params"] if weights.grad is not None):
                state = self.state[weights]
                if not state:
                    state["mean"] = torch.zeros_like(weights)
                ahead = weights.grad.lerp(state["mean"].lerp_(weights.grad, 1 - group["momentum"]), group["momentum"])
                if weights.ndim > 1:
                    matrix = ahead.flatten(1)
                    change = _orthogonal(matrix).view(weights.shape) * max(matrix.shape) ** 0.5
                    weights.mul_(1 - group["lr"] * group["weight_decay"])
                else:
                    change = ahead.sign()
                weights.add_(change, alpha=-0.2 * group["lr"])
