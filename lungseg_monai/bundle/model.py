"""The model's settings stand in a bundle's inference config. These let its train config use them, and save them."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from torch import nn

from lungseg_monai.bundle.formats import read_config
from lungseg_monai.bundle.loaded import literal, merged
from lungseg_monai.bundle.locate import SHIPPED
from lungseg_monai.bundle.weights import RESNET_BLOCK, UNKNOWN_ROOT, read_tensors
from lungseg_monai.bundle.workflow import Launch, has_metadata
from lungseg_monai.core.errors import InputError, exits_in_one_line

_REFERENCE = re.compile(r"@(\w+(?:(?:#|::)\w+)*)")


class InferenceConfig:
    """The bundle's inference config, whose settings a train config reads as in ``$@model['size']``.

    ``monai.bundle.load`` and a plain ``ConfigParser`` do not say where the bundle is. The settings, though never any
    weights, then come from a bundle with the same ``metadata``: a shipped one, or one at most two folders below the
    working folder.

    Args:
        shipped: the name of a shipped bundle, which serves if no metadata was read either.
        checkpoint: if this file exists, the network gets as many blocks as that run began with. An earlier release's
            had more.
    """

    @exits_in_one_line()
    def __init__(
        self, bundle_root: str, metadata: Mapping[str, Any], shipped: str | None = None, checkpoint: str | None = None
    ) -> None:
        self.bundle_root = bundle_root
        if bundle_root != UNKNOWN_ROOT:
            found = [Path(bundle_root)]
        elif shipped and not metadata:
            found = [SHIPPED / shipped]
        else:
            near = [Path(), *Path().glob("*/"), *Path().glob("*/*/"), *SHIPPED.iterdir()]
            found = [folder for folder in near if has_metadata(folder, metadata)]
        configs = [read_config(folder, "inference") for folder in found]
        if not configs or any(config != configs[0] for config in configs):
            raise InputError(
                "bundle_root: is not known, and the model's settings are in the bundle's inference config; set it "
                "to the bundle's folder, or give monai.bundle.load workflow_type='inference'."
            )
        self.config = configs[0]
        if checkpoint and Path(checkpoint).is_file():
            self._keep_depth(read_tensors(checkpoint).get("network", {}))

    def _keep_depth(self, weights: Mapping[str, Any]) -> None:
        found = {block.groups() for block in map(RESNET_BLOCK.match, weights) if block}
        blocks = [count for _, count in sorted(Counter(stage for stage, _ in found).items())]
        if len(blocks) == len(self.config["network_def"].get("blocks", ())) > 0:
            self.config["network_def"]["blocks"] = blocks

    def parser(self) -> ConfigParser:
        parser = merged([self.config])
        parser["bundle_root"] = literal(self.bundle_root)
        return parser

    def __getitem__(self, name: str) -> Any:
        return self.parser().get_parsed_content(name)


def build_network(model: InferenceConfig, settings: Mapping[str, Any], **changes: Any) -> nn.Module:
    """The inference config's ``network_def``, with the train config's ``settings``, such as its ``labels``.

    ``changes`` replace arguments of the network, so that an override such as ``network_def#dropout`` reaches it.
    """
    parser = model.parser()
    definition = parser["network_def"] | changes
    parser.update({name: literal(value) for name, value in settings.items()})
    parser.update({f"network_def#{name}": literal(value) for name, value in changes.items() if value is not None})
    parser["network_def"] |= {name: None for name, value in changes.items() if value is None}
    network = parser.get_parsed_content("network_def")
    vars(network)["definition"] = definition
    return network


def saved_settings(launch: Launch, network: nn.Module, settings: Mapping[str, Any]) -> dict[str, Any]:
    """``settings`` and the ``network_def`` that built ``network``, as they are to stand in a new bundle's configs."""
    definition = vars(network).get("definition")
    if launch.parser is not None:
        given = _standing_alone(launch.parser, "network_def", list(settings), built=definition is not None)
        definition = given if definition is None else definition | given
    if definition is None:
        raise InputError(
            "network_def: was replaced as a whole, and MONAI's own workflow does not let training save it; "
            "use MONAI's command line, or create_workflow(workflow_name='lungseg_monai.bundle.Workflow', ...)."
        )
    return {name: _plain(name, value) for name, value in {**settings, "network_def": definition}.items()}


def _plain(name: str, value: Any) -> Any:
    try:
        return json.loads(json.dumps(value))
    except TypeError:
        raise InputError(f"{name}: cannot be saved with the model; build it from numbers, text and lists.") from None


def _standing_alone(parser: ConfigParser, at: str, kept: list[str], built: bool = False) -> Any:
    """The raw value with the id ``at``, referring to no keys but those in ``kept``.

    Args:
        built: the value is a call of ``build_network``, of which only the changes are wanted.
    """
    value = parser[at]
    if isinstance(value, dict):
        keys = (key for key in value if not (built and key in ("_target_", "model", "settings")))
        return {key: _standing_alone(parser, f"{at}::{key}", kept) for key in keys}
    if isinstance(value, list):
        return [_standing_alone(parser, f"{at}::{index}", kept) for index in range(len(value))]
    if not isinstance(value, str) or not value.startswith(("@", "$")):
        return value
    references = _REFERENCE.findall(value)
    foreign = [name for name in references if re.split("#|::", name)[0] not in kept]
    if not foreign:
        return value
    if value.startswith("@"):
        return _standing_alone(parser, foreign[0], kept, built)

    def evaluated(name: str) -> Any:
        return _plain(at, parser.get_parsed_content(name))

    if foreign == references:
        return evaluated(at)
    return _REFERENCE.sub(lambda found: f"({evaluated(found[1])!r})" if found[1] in foreign else found[0], value)
