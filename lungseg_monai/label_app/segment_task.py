"""Inference for one scan, and for many."""

import logging
from collections.abc import Callable
from typing import Any

from monailabel.interfaces.tasks.batch_infer import BatchInferTask, run_infer_task
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from lungseg_monai.core.errors import InputError
from lungseg_monai.inference.checks import check_scan
from lungseg_monai.label_app.mask_files import temporary_mask
from lungseg_monai.label_app.served import Served
from lungseg_monai.label_app.studies import Studies

logger = logging.getLogger(__name__)


class SegmentTask(InferTask):
    """Runs the bundle as the command line does."""

    def __init__(self, model: Served) -> None:
        super().__init__(InferType.SEGMENTATION, {n: value for value, n in model.labels.items()}, 3, model.description)
        self.model = model

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        scan, bundle = check_scan(self.model.read(request["image"])), self.model.open()
        mask = bundle.run({"image": scan})["mask"]
        file = temporary_mask(mask, scan.grid, self.model.labels, request.get("result_extension"))
        about = {"version": bundle.info.version, "sha256": bundle.info.sha256, "warnings": list(scan.warnings)}
        return file, {"label_names": self.labels, **about}


class BatchTask(BatchInferTask):
    """One scan after another. MONAI Label's own needs a GPU by default, and stops at the first bad scan."""

    def __call__(self, request: dict[str, Any], datastore: Studies, infer: Callable) -> dict[str, Any]:
        images = sorted(self.get_images(request, datastore))[: request.get("max_batch_size") or None]
        results = {}
        for number, image in enumerate(images, 1):
            one = {"label_tag": "original", **request, "image": image, "save_label": True}
            try:
                results[image] = run_infer_task(one, datastore, infer)
                logger.info("Segmented scan %d of %d", number, len(images))
            except InputError as error:
                results[image] = {"error": str(error)}
                logger.warning("Failed on scan %d of %d: %s", number, len(images), error)
        return results
