"""The app. MONAI Label loads it from a file of this name, in the server and in each background task."""

import math
import os
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.tasks.activelearning.first import First
from monailabel.tasks.activelearning.random import Random
from monailabel.utils.async_tasks.task import AsyncTask
from monailabel.utils.sessions import SessionInfo

from lungseg_monai import __version__
from lungseg_monai.core.errors import InputError
from lungseg_monai.label_app.fill_task import FillTask
from lungseg_monai.label_app.least_sure import LeastSure, Uncertainty
from lungseg_monai.label_app.segment_task import BatchTask, SegmentTask
from lungseg_monai.label_app.segments import is_anatomy
from lungseg_monai.label_app.served import Served
from lungseg_monai.label_app.studies import FINAL, Studies
from lungseg_monai.label_app.train_task import BundleTraining


class LungSegApp(MONAILabelApp):
    """``conf`` holds ``models``, each with its ``source`` and ``trained`` folders, and the options that they share."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        self.models = [
            Served(name=name, source=Path(folders["source"]), trained=Path(folders["trained"]), **conf["options"])
            for name, folders in conf["models"].items()
        ]
        # Where 3D Slicer's segments overlap, the later one is saved: infection must come after the lung it lies in.
        ordered = sorted(self.models, key=lambda model: len(model.labels) if is_anatomy(model.labels) else math.inf)
        labels = list(dict.fromkeys(name for model in ordered for name in model.labels.values()))
        description = "Lungs and COVID-19 infection from chest CT. Not a medical device."
        super().__init__(app_dir, studies, conf, "lungseg-monai", description, __version__, labels)
        self._auto_update_scoring = False  # It would start a process for each model after every request.

    def init_datastore(self) -> Studies:
        return Studies(self.studies, self.models)

    def init_infers(self) -> dict[str, Any]:
        return {model.name: SegmentTask(model) if model.labels else FillTask(model) for model in self.models}

    def init_batch_infer(self) -> BatchTask:
        return BatchTask()

    def init_trainers(self) -> dict[str, BundleTraining]:
        trainable = (model for model in self.models if (model.source / "configs" / "train.json").is_file())
        return {model.name: BundleTraining(model) for model in trainable if model.labels}

    def init_scoring_methods(self) -> dict[str, Uncertainty]:
        return {model.name: Uncertainty(model) for model in self.models if model.labels}

    def init_strategies(self) -> dict[str, Any]:
        def score_later(name: str) -> None:
            AsyncTask.run("scoring", request={"method": name})

        return {"least_sure": LeastSure(self.init_scoring_methods(), score_later), "random": Random(), "first": First()}

    def datastore(self) -> Studies:
        self._datastore.refresh()
        return self._datastore

    def info(self) -> dict[str, Any]:
        self.datastore()
        info = super().info()
        # 3D Slicer's progress bar follows whichever comes first.
        info["train_stats"] = dict(sorted(info["train_stats"].items(), key=lambda item: -item[1].get("ts", 0)))
        return info

    def infer(self, request: dict[str, Any], datastore: Studies | None = None) -> dict[str, Any]:
        """The API lets no path through, so a file here was uploaded with the request or as its session."""
        if not os.path.exists(image := str(request["image"])):
            if "client_id" in request:
                with self._datastore.viewer(request["client_id"]) as viewer:
                    image = viewer.scan_of(image)
            self.datastore().scan_path(image)
        return super().infer(request | {"image": image}, datastore)

    def note_session(self, name: str, session: SessionInfo, client: object) -> None:
        """MONAI Label drops the viewer's name for a session's volume before it calls ``infer``."""
        with self._datastore.viewer(client) as viewer:
            viewer.ran_on_session(name, session.name, lambda: self.models[0].read(session.image))

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        if (sample := super().next_sample(request)) and "client_id" in request:
            with self._datastore.viewer(request["client_id"]) as viewer:
                viewer.was_offered(sample["id"])
        return sample

    def on_save_label(self, image_id: str, label_id: str) -> dict[str, Any]:
        return {"trains": self._datastore.get_label_info(label_id, FINAL).get("trains", [])}

    def check_training(self, model: str, request: dict[str, Any]) -> None:
        """Raises what the task would, while the viewer still waits for an answer."""
        if model not in self._trainers:
            raise InputError(f"{model}: is no model that can be trained; choose from {', '.join(self._trainers)}.")
        self._trainers[model].check(request, self.datastore())

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return super().train(request)
        except InputError as error:
            if self._server_mode:
                raise
            raise SystemExit(f"lungseg: {error}") from None  # A background task's last line is its result.
