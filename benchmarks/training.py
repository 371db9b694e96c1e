"""Training speed in slices a second, beside the same network in float32 with MONAI's stock transforms and trainer.

    python benchmarks/training.py DATA_SET [--bundle lungs] [--steps 30]

Both sides start from the same prepared slices, and use the same patch, batch, loss and optimiser, and no pseudo-labels.
Each runs in a process of its own.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from ignite.engine import Engine, Events
from monai import transforms as stock
from monai.bundle import ConfigParser
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedTrainer

from lungseg_monai.bundle.locate import find_bundle

WARM_UP = 3


def stock_trainer(config: ConfigParser) -> Engine:
    part, keys = config.get_parsed_content, ["image", "label"]
    augment = [
        stock.ScaleIntensityRanged("image", 0, 255, 0, 1),
        stock.AsDiscreted("label", to_onehot=len(part("labels")) + 1),
        stock.RandFlipd(keys, prob=0.5, spatial_axis=1),
        stock.Rand2DElasticd(
            keys, (40, 40), (1, 3), part("patch"), prob=1, rotate_range=0.35, scale_range=0.25, translate_range=30
        ),
        stock.RandGaussianSmoothd("image", prob=0.35),
        stock.RandGaussianSharpend("image", prob=0.35, alpha=(0.5, 1.5)),
        stock.RandGaussianNoised("image", prob=0.35, std=0.05),
        stock.RandAdjustContrastd("image", prob=1, gamma=(0.8, 1.3)),
        stock.RandScaleIntensityd("image", 0.1, prob=1),
        stock.RandShiftIntensityd("image", 0.1, prob=1),
    ]
    slices = [part("train#dataset")[index] for index in part("train#sampler")]
    slices = [{**item, "label": item["label"].clamp(max=len(part("labels")))} for item in slices]
    loader = DataLoader(Dataset(slices, stock.Compose(augment)), batch_size=part("batch_size"))
    network = part("network").to(part("device"))
    return SupervisedTrainer(part("device"), 1, loader, network, part("optimizer"), part("loss"), decollate=False)


def rate(side: str, args: argparse.Namespace, cache: str) -> float:
    root, config = find_bundle(args.bundle), ConfigParser()
    config.read_config(root / "configs" / "train.json")
    config.update({"bundle_root": str(root), "dataset_dir": args.data, "cache_dir": cache, "pseudo_labels": None})
    config.update({"epochs": 1, "steps": args.steps + WARM_UP, "train#handlers": []})
    trainer = stock_trainer(config) if side == "stock" else config.get_parsed_content("train#trainer")
    times: list[float] = []
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: times.append(time.perf_counter()))
    trainer.run()
    return config["batch_size"] / np.diff(times[WARM_UP - 1 :]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--bundle", default="infection")
    parser.add_argument("--steps", type=int, default=30)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as cache,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        theirs, ours = (pool.submit(rate, side, args, cache).result() for side in ("stock", "ours"))
    print(f"{args.bundle}: {ours:.1f} slices a second, against {theirs:.1f}: {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
