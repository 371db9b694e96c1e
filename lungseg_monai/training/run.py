"""Runs a bundle's own configs in this process, as ``python -m monai.bundle run`` does."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from lungseg_monai.bundle.loaded import literal, own_errors

# Settings that hold paths and patients, which are the user's text and never config syntax.
_DATA = ("dataset_dir", "output_dir", "cache_dir", "initial_weights", "dataset", "pool", "#data")


def run_config(bundle: Path, configs: Sequence[str], settings: Mapping[str, Any], *, engine: str) -> dict[str, float]:
    """Runs the named configs with ``settings`` as overrides, and returns the metrics of the engine with that id."""
    settings = {key: literal(value) if key.endswith(_DATA) else value for key, value in settings.items()}
    files = [bundle / "configs" / f"{name}.json" for name in configs]
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)  # it warns that we keep the caller's logging
    with own_errors(files[-1]):
        workflow = ConfigWorkflow(list(map(str, files)), logging_file=False, workflow_type=None, **settings)
        workflow.initialize()
        workflow.run()
        return dict(workflow.parser.get_parsed_content(engine).state.metrics)
