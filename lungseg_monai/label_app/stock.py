"""Our bundles in MONAI Label's own ``monaibundle`` app, unchanged."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from lungseg_monai.label_app.install import PREFIX
from lungseg_monai.sharing.upgrade import upgrade


def make_stock_app(folder: Path, sources: Mapping[str, Path]) -> dict[str, str]:
    """Copies the app to ``folder`` with the bundles that it can run, and returns its ``conf``."""
    shutil.copytree(PREFIX / "monailabel" / "sample-apps" / "monaibundle", folder)
    names = []
    for name, source in sources.items():
        if json.loads((source / "configs" / "inference.json").read_bytes()).get("labels"):  # It cannot pass supports.
            upgrade(source, folder / "model" / name)
            names.append(name)
    # Its trainer would take any final label for any model, and never use the result.
    return {"models": ",".join(names), "zoo_source": "local", "sam2": "false", "skip_trainers": "true"}
