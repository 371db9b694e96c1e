"""The end of a run: its output folder becomes a bundle."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
from ignite.engine import Events
from torch import nn

from lungseg_monai import __version__
from lungseg_monai.bundle.allowed import BUILD_NETWORK, from_model
from lungseg_monai.bundle.formats import as_text, current_bytes, read_config, read_metadata
from lungseg_monai.bundle.locate import OWN_CODE, check_inside
from lungseg_monai.bundle.manifest import LICENCE, WEIGHTS
from lungseg_monai.bundle.model import saved_settings
from lungseg_monai.bundle.weights import UNKNOWN_ROOT, unknown_root
from lungseg_monai.bundle.workflow import Launch
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import replacing
from lungseg_monai.training.trainer import SliceTrainer

logger = logging.getLogger(__name__)


def _halved(values: torch.Tensor) -> torch.Tensor:
    """In half precision if it fits there, which a batch norm's variance may not."""
    return values.half() if values.is_floating_point() and values.half().isfinite().all() else values


def save_weights(weights: dict[str, torch.Tensor], path: Path) -> None:
    # Through a stream, or torch would store the file's name in it.
    with replacing(path) as partial, partial.open("wb") as stream:
        torch.save({name: _halved(values).cpu().contiguous() for name, values in weights.items()}, stream)


class ExportBundle:
    """Writes the averaged weights in half precision, beside the source bundle's configs, licence and scripts.

    Args:
        network: the train config's ``network_def``.
        settings: the other settings that define the model. These and the network's replace those in the copied
            configs, so that an overlay's network or classes carry over to inference.
    """

    def __init__(
        self, launch: Launch, bundle_root: str, output_dir: str, network: nn.Module, settings: Mapping[str, Any]
    ) -> None:
        self.launch, self.bundle_root, self.output = launch, bundle_root, Path(output_dir)
        self.network, self.settings = network, settings

    def attach(self, engine: SliceTrainer) -> None:
        engine.add_event_handler(Events.STARTED, self._plan)
        if engine.state.rank == 0:
            engine.add_event_handler(Events.COMPLETED, self._export)

    def _plan(self) -> None:
        """Reads all that the new bundle takes from the old one, so that a fault shows before the training."""
        root = self.launch.root if self.bundle_root == UNKNOWN_ROOT else self.bundle_root
        if root == UNKNOWN_ROOT:
            raise unknown_root()
        source = Path(root)
        if self.output.resolve() == source.resolve():
            raise InputError(f"{self.output}: is the bundle that is being trained; choose another output folder.")
        files = (file for pattern in ("configs/*", LICENCE, OWN_CODE) for file in source.glob(pattern))
        names = [file.relative_to(source).as_posix() for file in files if file.is_file()]
        check_inside(source, names, root)
        self.files = {name: current_bytes(source, source / name) for name in names}
        self.metadata = read_metadata(source)
        model = saved_settings(self.launch, self.network, self.settings)
        for name in ("train", "inference"):
            config = read_config(source, name)
            own = [key for key in model if key in config and config[key] not in (from_model(key), BUILD_NETWORK)]
            if isinstance(config.get("model"), dict):
                config["model"].pop("shipped", None)
            self.files[f"configs/{name}.json"] = as_text(config | {key: model[key] for key in own}).encode()

    def _export(self, engine: SliceTrainer) -> None:
        self.files["configs/metadata.json"] = as_text(self._describe(self.metadata, engine)).encode()
        for name, content in self.files.items():
            with replacing(self.output / name) as partial:
                partial.write_bytes(content)
        save_weights(engine.average.module.state_dict(), self.output / WEIGHTS)
        state = engine.state
        logger.info("Wrote the bundle after %d steps in %.1f minutes", state.iteration, state.seconds / 60)

    def _describe(self, metadata: dict[str, Any], engine: SliceTrainer) -> dict[str, Any]:
        formats = metadata["network_data_format"]
        image, pred = formats["inputs"]["image"], formats["outputs"]["pred"]
        if "size" in self.settings:
            image["spatial_shape"] = pred["spatial_shape"] = self.settings["size"]
        if "labels" in self.settings and "supports" not in metadata["needs"]:  # its classes are the labels
            pred |= {"num_channels": engine.classes, "channel_def": {"0": "background", **self.settings["labels"]}}
            channels = len(engine.data_loader.dataset[0]["image"])  # type: ignore[union-attr]
            if channels != image["num_channels"]:
                image |= {"num_channels": channels, "channel_def": {str(at): "image" for at in range(channels)}}
        metrics = {name: value for name, value in engine.state.metrics.items() if isinstance(value, int | float)}
        return metadata | {
            "version": metadata["version"].partition("+")[0] + "+retrained",
            "monai_version": monai.__version__,
            "pytorch_version": torch.__version__.partition("+")[0],
            "numpy_version": np.__version__,
            "required_packages_version": metadata.get("required_packages_version", {}) | {"lungseg-monai": __version__},
            "eval_metrics": {name: round(value, 4) for name, value in metrics.items()},
        }
