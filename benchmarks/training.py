"""Training speed in samples a second, beside the same network in float32 with MONAI's stock transforms and trainer.

    python benchmarks/training.py DATA_SET [--bundle lungs] [--steps 30]

Both sides start from the same prepared samples, and use the same patch, batch, loss and optimiser, and no
pseudo-labels. Transforms that MONAI lacks, such as the painting of disease, are ours on both sides. Each side runs in
a process of its own.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai import transforms as stock
from monai.bundle import ConfigParser
from monai.data import DataLoader, Dataset
from monai.engines import SupervisedTrainer

from lungseg_monai import transforms as own
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.training import targets

WARM_UP = 3
KEYS = ["image", "label"]


def stock_geometry(transform: stock.Transform) -> list[stock.Transform]:
    turn = {"prob": 1, "rotate_range": 0.3, "scale_range": 0.2, "translate_range": 10, "padding_mode": "zeros"}
    if isinstance(transform, own.RandViewBatchd):
        return [stock.RandAffined(KEYS, [transform.size] * 3, **turn)]
    flip = stock.RandFlipd(KEYS, prob=transform.mirror, spatial_axis=-1)
    if len(transform.patch) == 2:
        return [flip, stock.Rand2DElasticd(KEYS, (40, 40), (1, 3), transform.patch, **turn)]
    return [flip, stock.Rand3DElasticd(KEYS, (5, 7), (50, 150), transform.patch, **turn)]


def stock_looks() -> list[stock.Transform]:
    return [
        stock.RandGaussianSmoothd("image", prob=0.35),
        stock.RandGaussianSharpend("image", prob=0.35, alpha=(0.5, 1.5)),
        stock.RandGaussianNoised("image", prob=0.35, std=0.05),
        stock.RandAdjustContrastd("image", prob=1, gamma=(0.9, 1.1)),
        stock.RandScaleIntensityd("image", 0.05, prob=1),
        stock.RandShiftIntensityd("image", 0.02, prob=1),
    ]


def stock_trainer(ours: Engine) -> Engine:
    looks = (own.RandScannerBatchd, own.RandAcquisitionBatchd)
    shared = [at for at in ours.strong.transforms if not isinstance(getattr(at, "transform", at), looks)]
    augment = [*stock_geometry(ours.weak.transforms[0]), *stock_looks()]
    ours.weak = stock.Compose()  # so that `prepare` only turns bytes into an image and a soft label

    def soften(index: int) -> dict[str, torch.Tensor]:
        batch = {key: values[None] for key, values in ours.data_loader.dataset[index].items()}
        return {key: values[0].cpu() for key, values in ours.prepare(batch).items()}

    def prepare_batch(batch: dict, device: torch.device, *_: object) -> tuple[torch.Tensor, torch.Tensor]:
        batch = stock.Compose(shared)({key: batch[key].as_tensor().to(device) for key in KEYS})
        return batch["image"], batch["label"]

    samples = Dataset(list(ours.data_loader.sampler), stock.Compose([soften, *augment]))
    return SupervisedTrainer(
        ours.state.device,
        1,
        DataLoader(samples, batch_size=ours.data_loader.batch_size),
        ours.network.to(memory_format=torch.contiguous_format),
        ours.optimizer,
        lambda logits, label: ours.loss_function(*targets.for_loss(logits, label)),
        prepare_batch=prepare_batch,
        decollate=False,
    )


def rate(side: str, args: argparse.Namespace, cache: str) -> float:
    root, config = find_bundle(args.bundle), ConfigParser()
    config.read_config(root / "configs" / "train.json")
    config.update({"bundle_root": str(root), "dataset_dir": args.data, "cache_dir": cache, "pseudo_labels": None})
    config.update({"epochs": 1, "steps": args.steps + WARM_UP, "train#handlers": []})
    trainer = config.get_parsed_content("train#trainer")
    trainer = stock_trainer(trainer) if side == "stock" else trainer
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
    print(f"{args.bundle}: {ours:.1f} samples a second, against {theirs:.1f}: {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
