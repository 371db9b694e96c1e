"""Ways to carry a support's masks over to a query. Masks are (batch, classes, rows, columns) in 0..1."""

import torch
from torch import nn
from torch.nn import functional as F


def masked_mean(features: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Each mask's prototype, (batch, classes, channels)."""
    return (masks.flatten(2) @ features.flatten(2).transpose(1, 2)) / (masks.sum(dim=(2, 3))[..., None] + 0.01)


def coverage(parts: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """The share of each soft part of the support that each mask covers, (batch, classes, parts)."""
    return (masks.flatten(2) @ parts.flatten(2).transpose(1, 2)) / (parts.sum(dim=(2, 3))[:, None] + 1)


def project(features: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """A map for each class: the sum of the channels under its (batch, classes, channels) weights."""
    return (weights @ features.flatten(2)).reshape(features.shape[0], -1, features.shape[2], features.shape[3])


class Alignment(nn.Module):
    """Lets each pixel of the query read the support where that looks alike: once anywhere, and once nearby."""

    def __init__(self) -> None:
        super().__init__()
        self.log_sharpness = nn.Parameter(torch.tensor([15.0, 15.0]).log())
        self.log_nearness = nn.Parameter(torch.tensor([2.0, 80.0]).log())

    def forward(self, query_keys: torch.Tensor, support_keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        """Keys have unit length. ``values`` is (batch, channels, rows, columns); the result has its channels twice."""
        batch, _, rows, columns = query_keys.shape
        y = torch.linspace(-0.5, 0.5, rows, device=values.device)[:, None].expand(rows, columns)
        x = torch.linspace(-0.5, 0.5, columns, device=values.device)[None].expand(rows, columns)
        place = torch.stack([y, x]).flatten(1).expand(batch, 2, -1)
        # Up to a constant for each query pixel, -|p - q|² is (p, 1) . (2q, -|q|²), so one product gives both terms.
        asking = torch.cat([query_keys.flatten(2), place, torch.ones_like(place[:, :1])], dim=1).transpose(1, 2)
        closeness = torch.cat([2 * place, -place.square().sum(dim=1, keepdim=True)], dim=1)
        sharpness, nearness = self.log_sharpness.exp(), self.log_nearness.exp()
        read = []
        for head in range(2):
            scores = asking @ torch.cat([sharpness[head] * support_keys.flatten(2), nearness[head] * closeness], dim=1)
            # The floor keeps denormal numbers, which are slow on a CPU, out of the weights.
            scores = (scores - scores.detach().amax(dim=2, keepdim=True)).clamp(min=-25.0)
            read.append(values.flatten(2) @ F.softmax(scores, dim=2).transpose(1, 2))
        return torch.stack(read, dim=2).reshape(batch, -1, rows, columns)
