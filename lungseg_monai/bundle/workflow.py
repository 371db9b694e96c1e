"""A bundle's configs under MONAI's workflow: where the bundle is, and whether every setting is read."""

import difflib
import inspect
import json
import logging
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow
from monai.bundle.scripts import update_kwargs
from monai.bundle.utils import DEFAULT_MLFLOW_SETTINGS

from lungseg_monai.bundle.formats import is_old, read_config, read_json, upgrade_config
from lungseg_monai.bundle.loaded import literal, merged, own_code, own_errors
from lungseg_monai.bundle.weights import UNKNOWN_ROOT
from lungseg_monai.core.errors import InputError, exits_in_one_line, monai_arguments

_OWN_CONFIGS = ("train", "inference", "evaluate")
# Keys that MONAI, MONAI Label or a user's own handler may read, rather than another part of the config.
_MONAI_KEYS = {
    *("_meta_", "imports", "initialize", "run", "finalize", "training", "inference", "evaluation", "bundle_root"),
    *("execute_config", "tracking", *DEFAULT_MLFLOW_SETTINGS["configs"]),  # type: ignore[misc]
}
_OPTIONS = {*inspect.signature(ConfigWorkflow).parameters, "workflow_name"}
# Settings that hold paths and patients, which are the user's text and never config syntax.
_DATA = ("dataset_dir", "output_dir", "cache_dir", "initial_weights", "dataset", "pool", "#data")


class Launch:
    """How the running config was started, which MONAI does not tell a config.

    Under ``python -m monai.bundle run`` it is read from the command line, and :class:`Workflow` states it. Under
    MONAI's own workflow in Python, only the folder can be known, and only once that workflow runs.

    Args:
        metadata: the config's ``_meta_``, which tells its bundle from the others that the process has run.

    Attributes:
        parser: the config with its overlays and overrides, not evaluated, or None if they cannot be known.
    """

    @exits_in_one_line()
    def __init__(self, metadata: Mapping[str, Any]) -> None:
        self.metadata, self.import_path = metadata, Counter(sys.path)
        self.folder: Path | None = None
        self.parser: ConfigParser | None = None
        if (arguments := monai_arguments()) and (given := _parse_run(arguments)).get("config_file"):
            files = given["config_file"]
            files = [files] if isinstance(files, str) else list(files)
            parser = ConfigParser()
            parser.read_config(files)
            parser.read_meta(dict(metadata))
            parser.update({name: value for name, value in given.items() if name not in _OPTIONS})
            self.state(Path(files[0]).parent.resolve().parent, parser, given.get("run_id"))

    def state(self, folder: Path, parser: ConfigParser, run_id: str | None) -> None:
        """Takes the bundle's folder and the whole config, and refuses a setting that nothing reads."""
        _check_settings(parser.get(), folder, run_id)
        self.folder, self.parser = folder, parser
        parser["launch"] = literal(self)

    @property
    def root(self) -> str:
        """The bundle's folder, or ``UNKNOWN_ROOT``. It is never a guess, which might lead to other weights."""
        # MONAI's workflow adds the folder to the import path when it starts to run.
        added = (Path(entry).resolve() for entry in Counter(sys.path) - self.import_path)
        folder = self.folder or next((folder for folder in added if has_metadata(folder, self.metadata)), None)
        return str(folder or UNKNOWN_ROOT)


def has_metadata(folder: Path, metadata: Mapping[str, Any]) -> bool:
    """Whether a config's ``_meta_`` is this bundle's. MONAI rewrites each ``#`` in it."""
    with suppress(InputError):
        own, given = (json.dumps(value) for value in (read_json(folder / "configs" / "metadata.json"), metadata))
        return own.replace("#", "::") == given.replace("#", "::")
    return False


def _parse_run(arguments: list[str]) -> dict[str, Any]:
    """What MONAI made of its command's arguments, by the same library."""
    import fire

    given: dict[str, Any] = {}

    def run(run_id=None, init_id=None, final_id=None, meta_file=None, config_file=None, args_file=None, **more):  # type: ignore[no-untyped-def]
        given.update(update_kwargs(args_file, run_id=run_id, config_file=config_file, **more))

    fire.Fire(run, arguments)
    return given


def _check_settings(config: dict[str, Any], folder: Path, run_id: str | None) -> None:
    given, text = _ids(config), json.dumps(config, default=str).replace("::", "#")
    read = {*re.findall(r"[@%](\w+)", text), *re.findall(r"[@%](\w+#\w+)", text)}
    for name in _OWN_CONFIGS:
        own = _ids(read_config(folder, name)) if (folder / "configs" / f"{name}.json").is_file() else set()
        if own <= given:  # one of the bundle's configs that is running: an override may leave keys unread
            read |= own
    for name in sorted(given - read - _MONAI_KEYS - {run_id}):
        close = difflib.get_close_matches(name, read & given, n=1)
        raise InputError(
            f"{name}: is no setting of this config; " + (f"did you mean {close[0]}?" if close else "remove it.")
        )


def _ids(config: dict[str, Any]) -> set[str]:
    """The top-level keys, and those of the plain sections. Any other key is an argument, which its class checks."""
    sections = (name for name in ("train", "validate") if isinstance(config.get(name), dict))
    return {*config, *(f"{name}#{key}" for name in sections for key in config[name])}


class Workflow(ConfigWorkflow):
    """MONAI's ``ConfigWorkflow``, for a program that wants what MONAI's command line gives these bundles.

    It sets ``bundle_root``, refuses a misspelt setting, and lets training save a network that an overlay has
    replaced. It also reads bundles of format 1, and leaves the import path as it found it.

    Example:
        >>> from lungseg_monai.bundle.locate import find_bundle
        >>> workflow = Workflow(find_bundle("lungs") / "configs/train.json", logging_file=False, epochs=3)
        >>> _ = workflow.initialize()
        >>> workflow.max_epochs
        3
    """

    def __init__(self, config_file: str | Path | Sequence[str | Path], **settings: Any) -> None:
        files = [Path(file) for file in ([config_file] if isinstance(config_file, str | Path) else config_file)]
        options = {name: settings.pop(name) for name in _OPTIONS & settings.keys()}
        tracking = options.pop("tracking", None)
        super().__init__(str(files[0]), **options)
        self.root = files[0].parent.resolve().parent
        configs = map(ConfigParser.load_config_file, files)
        metadata = self.parser[self.parser.meta_key]
        self.parser = merged(upgrade_config(config, self.root) if is_old(self.root) else config for config in configs)
        self.parser.read_meta(metadata)
        self.parser.update(settings)
        if tracking is not None:
            known = DEFAULT_MLFLOW_SETTINGS if tracking == "mlflow" else ConfigParser.load_config_files(tracking)
            self.patch_bundle_tracking(self.parser, known)
        Launch(metadata).state(self.root, self.parser, self.run_id)

    def initialize(self) -> Any:
        with own_code(self.root):
            return super().initialize()

    def run(self) -> list[Any]:
        """MONAI's would put any bundle on the import path, and for good."""
        with own_code(self.root):
            result = self.parser.get_parsed_content(self.run_id)
        return result if isinstance(result, list) else [result]


def run_config(bundle: Path, configs: Sequence[str], settings: Mapping[str, Any], *, engine: str) -> dict[str, float]:
    """Runs the named configs with ``settings`` as overrides, and returns the metrics of the engine with that id."""
    settings = {key: literal(value) if key.endswith(_DATA) else value for key, value in settings.items()}
    files = [bundle / "configs" / f"{name}.json" for name in configs]
    logging.getLogger("monai.bundle.workflows").setLevel(logging.ERROR)  # it warns that we keep the caller's logging
    with own_errors(files[-1]):
        workflow = Workflow(files, logging_file=False, workflow_type=None, **settings)
        workflow.initialize()
        workflow.run()
        return dict(workflow.parser.get_parsed_content(engine).state.metrics)
