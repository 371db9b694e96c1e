"""What every few-shot network has in common."""

import torch
from torch import nn


class FewShotNet(nn.Module):
    """Segments, in a query slice, what masks show in a support slice.

    ``forward`` takes one packed tensor, (batch, 2 + classes, rows, columns): the query, the support, and a mask of the
    support for each class. It returns logits: zero for the background, then each class against it. Classes do not
    affect one another, so they may overlap.

    Inference calls the three steps itself, so as to encode each support and each query once. Every tensor that they
    pass on has the batch as its first axis. The embedding loss sees the output of the submodule ``hidden``, which is
    (batch * classes, channels, rows, columns).
    """

    def encode_query(self, image: torch.Tensor) -> list[torch.Tensor]:
        raise NotImplementedError

    def encode_support(self, image: torch.Tensor, masks: torch.Tensor) -> list[torch.Tensor]:
        raise NotImplementedError

    def segment(self, query: list[torch.Tensor], support: list[torch.Tensor]) -> torch.Tensor:
        """Logits, (batch, classes, rows, columns)."""
        raise NotImplementedError

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        masks = image[:, 2:]
        logits = self.segment(self.encode_query(image[:, :1]), self.encode_support(image[:, 1:2], masks))
        logits = logits.masked_fill(masks.amax(dim=(2, 3), keepdim=True) <= 0, -20.0)
        return torch.cat([torch.zeros_like(logits[:, :1]), logits], dim=1)


def for_each_class(x: torch.Tensor, classes: int) -> torch.Tensor:
    """(batch, channels, rows, columns) repeated to (batch * classes, channels, rows, columns)."""
    return x[:, None].expand(-1, classes, -1, -1, -1).flatten(0, 1)
