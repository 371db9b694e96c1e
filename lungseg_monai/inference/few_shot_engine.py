"""Few-shot output under ``python -m monai.bundle run``."""

from typing import Any

from lungseg_monai.inference.engine import SaveMask


class SaveFewShot(SaveMask):
    """Writes each case's ``mask``, with the classes that its supports gave it."""

    def __init__(self, output_dir: str) -> None:
        super().__init__(output_dir, "mask", {})

    def _save(self, engine: Any) -> None:
        self.labels = engine.state.output["classes"]
        super()._save(engine)
