"""A bundle's configs and metadata, read in today's format whichever release wrote them. No file is changed.

Format 1 named classes by their files, held the model's settings in both the train and the inference config, and did
not say what a bundle needs and gives.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from lungseg_monai.bundle.allowed import BUILD_NETWORK, EXPORTS, LAUNCH, ROOT, from_model
from lungseg_monai.core.errors import InputError

FORMAT = 2
Config = dict[str, Any]

_OLD_NAME = re.compile(r"\blungseg_monai\.(?:[a-z_0-9]+\.){2,3}(\w+)\b(?!\.| import)")
_RENAMED = {"SliceDataset": "ScanDataset", "ExportFewShotBundle": "ExportBundle"}
_PACKAGES = {name: package for package, names in EXPORTS.items() for name in names} | {
    "AddEnhancedCopy": "transforms",
    "PredictLabeld": "inference",
    "Progress": "training",
    "check_settings": "bundle",
    "bundle_root": "bundle",
    "raw_settings": "bundle",
}
_LAUNCHED = {"lungseg_monai.bundle.bundle_root": ROOT, "lungseg_monai.bundle.check_settings": "@launch"}
_SLICE_SETTINGS = ["@labels", "@label_map", "@size", "@slab_mm"]


def read_json(path: Path) -> Config:
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: cannot be read; correct it, or copy the bundle again.") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: is not a JSON object; correct it, or copy the bundle again.")
    return content


def as_text(config: Config) -> str:
    """JSON with an item to a line, but a list of numbers on one."""
    text = json.dumps(config, indent=4)
    return re.sub(r"\[\n[-+.,e\d\s]+\]", lambda found: json.dumps(json.loads(found[0])), text) + "\n"


def is_old(bundle: Path) -> bool:
    """Whether a bundle says that it is of format 1. If its metadata is damaged, reading that says so."""
    with suppress(InputError):
        return read_json(bundle / "configs" / "metadata.json").get("lungseg_format") == 1
    return False


def read_config(bundle: Path, name: str) -> Config:
    """One of a bundle's JSON configs, such as ``inference``, not evaluated."""
    config = read_json(bundle / "configs" / f"{name}.json")
    return upgrade_config(config, bundle) if is_old(bundle) else config


def read_metadata(bundle: Path) -> Config:
    """The metadata, with ``needs``, a list of maps' names, and ``gives``, the network's label values by map."""
    path = bundle / "configs" / "metadata.json"
    metadata = read_json(path)
    if metadata.get("lungseg_format") == 1:
        metadata = _upgrade_metadata(metadata, read_json(path.with_name("inference.json")))
    if metadata.get("lungseg_format") != FORMAT:
        raise InputError(f"{path}: is not of bundle format 1 or {FORMAT}; use the lungseg-monai release that made it.")
    if not all(isinstance(metadata.get(key), str) for key in ("name", "version")):
        raise InputError(f"{path}: lacks the model's name or version; add both, as text.")
    if not _states_its_role(metadata.get("needs"), metadata.get("gives")):
        raise InputError(
            f'{path}: does not say what the model needs and gives; add, for example, "needs": ["lungs"] and '
            '"gives": {"infection": null}.'
        )
    return metadata


def _states_its_role(needs: Any, gives: Any) -> bool:
    if not (isinstance(needs, list) and isinstance(gives, dict) and gives):
        return False
    lists = [values for values in gives.values() if values is not None]
    return all(isinstance(name, str) and re.fullmatch(r"\w+", name) for name in [*needs, *gives]) and all(
        isinstance(values, list) and all(isinstance(value, int) for value in values) for values in lists
    )


def current_bytes(bundle: Path, file: Path) -> bytes:
    """What a file of the bundle holds in today's format."""
    if file.parent != bundle / "configs" or file.name.startswith(".") or not is_old(bundle):
        return file.read_bytes()
    if file.name == "metadata.json":
        return as_text(read_metadata(bundle)).encode()
    return upgraded_file(file, bundle)


def upgraded_file(file: Path, bundle: Path | None = None) -> bytes:
    """A config or an overlay of format 1, in JSON or YAML. Its layout and comments stay if only names change."""
    if file.suffix.lower() not in (".json", ".yaml", ".yml"):
        return file.read_bytes()
    import yaml

    is_json = file.suffix.lower() == ".json"
    try:
        text = _rename(file.read_text(encoding="utf-8"))
        config = json.loads(text) if is_json else yaml.safe_load(text)
    except ValueError, yaml.YAMLError:
        config = None
    if not isinstance(config, dict):
        raise InputError(f"{file}: is not a config that can be read; correct or remove it.")
    if (upgraded := upgrade_config(config, bundle)) != config:
        text = as_text(upgraded) if is_json else yaml.safe_dump(upgraded, sort_keys=False)
    return text.encode()


def _upgrade_metadata(metadata: Config, inference: Config) -> Config:
    if "support_reader" in inference:
        role = {"needs": ["lungs", "supports"], "gives": {"mask": None}}
    elif "lungs_bundle" in inference:
        role = {"needs": ["lungs"], "gives": {"infection": None}}
    else:
        role = {"needs": [], "gives": {"lungs": None}}
    with suppress(KeyError, TypeError):  # the schema reports what is missing
        formats = metadata["network_data_format"]
        formats["inputs"]["image"]["format"] = "magnitude"
        formats["outputs"]["pred"]["format"] = "classes" if "support_reader" in inference else "labels"
    if metadata.get("numpy_version") == "2.4.6":  # what 0.1.0 stated, but was never run with
        metadata["numpy_version"] = "2.3.4"
    return {**metadata, **role, "lungseg_format": FORMAT}


def upgrade_config(config: Config, bundle: Path | None = None) -> Config:
    """A config or an overlay of format 1, with its author's own changes kept.

    Only what is exactly as 0.1.0 wrote it is dropped, so the guard, which reads the result, sees all else.
    """
    added: Config = {}
    config = _upgrade_value(config, added)
    train, validate = config.get("train"), config.get("validate")
    if isinstance(train, dict) and isinstance(validate, dict) and "rank" in added:
        _complete_engines(config, train, validate, added)
        with suppress(InputError):
            _refer_to_model(config, read_config(bundle, "inference") if bundle else {}, added)
    return config | {name: value for name, value in added.items() if name not in config}


def _rename(text: str) -> str:
    def exported(found: re.Match) -> str:
        name = _RENAMED.get(found[1], found[1])
        return f"lungseg_monai.{_PACKAGES[name]}.{name}" if name in _PACKAGES else found[0]

    renamed = _OLD_NAME.sub(exported, text)
    return text if renamed == text else renamed


def _upgrade_value(value: Any, added: Config) -> Any:
    """``added`` receives the top-level settings that the result refers to."""
    if isinstance(value, str):
        return _rename(value)
    if isinstance(value, list):
        return _upgrade_list([_upgrade_value(item, added) for item in value], added)
    if not isinstance(value, dict):
        return value
    value = {key: _upgrade_value(item, added) for key, item in value.items()}
    if value.get("lungs_bundle") == "lungs":
        value["lungs_bundle"] = None
    match value:
        case {"_target_": str(old), **rest} if old in _LAUNCHED and not rest:
            added["launch"] = LAUNCH
            return _LAUNCHED[old]
        case {"_target_": "lungseg_monai.transforms.AddEnhancedCopyd", "key": key, **rest} if "keys" not in rest:
            return {"_target_": value["_target_"], "keys": key, **rest}
        case {"_target_": "copy.deepcopy", "x": "@network", **rest} if not rest:
            return {"_target_": "torch.optim.swa_utils.AveragedModel", "model": "@network", "use_buffers": True}
        case {"model": {"_target_": "lungseg_monai.bundle.raw_settings", "names": list(names), **more}, **rest} if (
            not more and all(isinstance(name, str) for name in names)
        ):
            added["model_settings"] = {name: f"@{name}" for name in names if name != "network_def"}
            return {"launch": "@launch", "network": "@network_def", "settings": "@model_settings", **rest}
    return value


def _upgrade_list(items: list, added: Config) -> list:
    for at, item in enumerate(items):
        if items[at : at + 4] == _SLICE_SETTINGS:
            return [*items[:at], "@model_settings", *items[at + 4 :]]
        match item:
            case {"_target_": "lungseg_monai.training.Progress", "log_dir": log_dir, **rest}:
                added["rank"] = {"_target_": "lungseg_monai.training.rank"}
                writer = {"_target_": "torch.utils.tensorboard.SummaryWriter", "_disabled_": "@rank"}
                added["writer"] = writer | {"log_dir": log_dir}
                overlays = {"_target_": "lungseg_monai.training.DrawOverlays", "_disabled_": "@rank"}
                return [
                    *items[:at],
                    {"_target_": "ValidationHandler", "interval": 1, **rest},
                    *items[at + 1 :],
                    *_statistics(state_attributes=["learning_rate", "progress"]),
                    overlays | {"writer": "@writer"},
                ]
    return items


def _statistics(**more: Any) -> list[Config]:
    common = {"_disabled_": "@rank", "iteration_log": False, **more}
    return [
        {"_target_": "StatsHandler", **common},
        {"_target_": "TensorBoardStatsHandler", **common, "summary_writer": "@writer"},
    ]


def _complete_engines(config: Config, train: Config, validate: Config, added: Config) -> None:
    """Gives a train config the items that MONAI looks for by name, and the settings that format 1 lacked."""

    def wire(section: Config, part: str, argument: str, value: Any, replacing: Any = None) -> None:
        if isinstance(section.get(part), dict) and section[part].get(argument) == replacing:
            section[part][argument] = value

    for name, section in (("train", train), ("validate", validate)):
        section.setdefault("preprocessing", "@preprocessing")
        wire(section, "dataset", "transform", f"@{name}#preprocessing", replacing="@preprocessing")
    train.setdefault("inferer", {"_target_": "SimpleInferer"})
    validate.setdefault("handlers", _statistics())
    wire(train, "trainer", "inferer", "@train#inferer")
    wire(validate, "evaluator", "val_handlers", "@validate#handlers")
    # MONAI's check of the properties takes no reference here but to `validate#dataset`; it takes any expression.
    wire(validate, "dataloader", "dataset", "$@validate#episodes", replacing="@validate#episodes")
    for name, default in (("average_decay", 0.995), ("clip_norm", 5.0)):
        added[name] = default
        wire(train, "trainer", name, f"@{name}")


def _refer_to_model(config: Config, inference: Mapping[str, Any], added: Config) -> None:
    """The train config takes from the inference config whatever of the model both hold alike."""
    if "model" in config or "model_settings" not in added or "network_def" not in inference:
        return
    model = {"_target_": "lungseg_monai.bundle.InferenceConfig", "bundle_root": "@bundle_root", "metadata": "@_meta_"}
    added["model"] = model
    for name in [*added["model_settings"], "network_def"]:
        if name in inference and config.get(name) == inference[name]:
            config[name] = BUILD_NETWORK if name == "network_def" else from_model(name)
