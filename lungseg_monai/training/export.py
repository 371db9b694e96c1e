"""The end of a run: its output folder becomes a bundle."""

import json
import logging
import shutil
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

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
    """Writes the averaged weights in half precision, beside the source bundle's configs.

    Args:
        model: the settings that define the model, as raw config values. They replace those in the copied configs,
            so that an overlay's network or classes carry over to inference.
    """

    def __init__(self, bundle_root: str, output_dir: str, model: dict[str, Any]) -> None:
        self.source, self.output, self.model = Path(bundle_root), Path(output_dir), model
        if self.output.resolve() == self.source.resolve():
            raise InputError(f"{output_dir}: is the bundle that is being trained; choose another output folder.")

    def attach(self, engine: SliceTrainer) -> None:
        if engine.state.rank == 0:
            engine.add_event_handler(Events.COMPLETED, self._export)

    def _export(self, engine: SliceTrainer) -> None:
        (self.output / "configs").mkdir(parents=True, exist_ok=True)
        for file in [*self.source.glob("configs/*"), *self.source.glob("LICENSE")]:
            shutil.copyfile(file, self.output / file.relative_to(self.source))
        for name in ("train.json", "inference.json", "metadata.json"):
            file = self.output / "configs" / name
            config = json.loads(file.read_text(encoding="utf-8"))
            if name == "metadata.json":
                self._describe(config, engine)
            else:
                config |= {key: value for key, value in self.model.items() if key in config}
            file.write_text(json.dumps(config, indent=4) + "\n", encoding="utf-8")
        save_weights(engine.average.state_dict(), self.output / "models" / "model.pt")
        logger.info("Wrote the bundle after %d steps in %.1f minutes", engine.state.iteration, engine.seconds / 60)

    def _describe(self, metadata: dict[str, Any], engine: SliceTrainer) -> None:
        metadata["version"] = metadata["version"].partition("+")[0] + "+retrained"
        metadata["eval_metrics"] = {name: round(value, 4) for name, value in engine.state.metrics.items()}
        formats = metadata["network_data_format"]
        image, pred = formats["inputs"]["image"], formats["outputs"]["pred"]
        image["spatial_shape"] = pred["spatial_shape"] = self.model["size"]
        pred |= {"num_channels": engine.classes, "channel_def": {"0": "background", **self.model["labels"]}}
