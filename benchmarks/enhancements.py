"""Time the four enhancements on a 384×384 slice, each beside MONAI's nearest stock transform, on one thread."""

import statistics
import time
import timeit

import torch
from monai import transforms as stock
from monai.data import MetaTensor

from lungseg_monai.transforms.in_painting import RandInPainting
from lungseg_monai.transforms.local_shuffle import RandLocalShuffle
from lungseg_monai.transforms.out_painting import RandOutPainting
from lungseg_monai.transforms.remap import RandRemap

# The stock transforms are set to change about as many pixels, in boxes of about the same size.
PAIRS = {
    "remap": (RandRemap(1), stock.RandHistogramShift(prob=1)),
    "local shuffle": (RandLocalShuffle(1), stock.RandCoarseShuffle(4608, 4, prob=1)),
    "in-painting, swap": (RandInPainting(1), stock.RandCoarseDropout(10, 38, prob=1)),
    "in-painting, noise": (RandInPainting(1, mode="noise"), stock.RandCoarseDropout(5, 38, prob=1)),
    "out-painting": (RandOutPainting(1), stock.RandCoarseDropout(5, 250, dropout_holes=False, prob=1)),
}


def milliseconds(transform: stock.RandomizableTransform) -> float:
    """The median CPU time of a call."""
    image = MetaTensor(torch.rand(1, 384, 384))
    transform.set_random_state(0)
    return 1000 * statistics.median(
        timeit.repeat(lambda: transform(image), timer=time.process_time, number=1, repeat=21)
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Enhancement | ms | MONAI's nearest | ms |\n|---|---|---|---|")
    for name, (ours, theirs) in PAIRS.items():
        print(f"| {name} | {milliseconds(ours):.2f} | `{type(theirs).__name__}` | {milliseconds(theirs):.2f} |")
