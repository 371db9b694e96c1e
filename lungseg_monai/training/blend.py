"""Averages a model with the one that it was fine-tuned from, which keeps some of what fine-tuning forgets.

python -m lungseg_monai.training.blend BEFORE.pt AFTER.pt OUT.pt --share 0.5
"""

from pathlib import Path

import fire
import torch

from lungseg_monai.bundle.weights import read_tensors
from lungseg_monai.training.export import save_weights


def blend(before: str, after: str, output: str, share: float = 0.5) -> None:
    """``share`` is that of ``after``."""
    first, second = read_tensors(before), read_tensors(after)
    weights = {
        name: torch.lerp(first[name].float(), values.float(), share) if values.is_floating_point() else values
        for name, values in second.items()
    }
    save_weights(weights, Path(output))


if __name__ == "__main__":
    fire.Fire(blend)
