"""Supports for scoring a few-shot bundle."""

from collections.abc import Sequence

from lungseg_monai.errors import InputError
from lungseg_monai.inference.supports import Support, SupportReader
from lungseg_monai.scans.masks import read_labels
from lungseg_monai.training.layouts import Entry


def with_supports(
    cases: Sequence[Entry], pool: Sequence[Entry], reader: SupportReader, given: Sequence | None = None
) -> list[Entry]:
    """Unless supports are ``given``, each case gets the first labelled one of another patient, from ``pool`` if any."""
    if given:
        return list(cases)
    supports: dict[str, Support] = {}
    for entry in [*pool, *cases]:
        if len(supports) < 2 and entry["patient"] not in supports and read_labels(entry["label"])[0].any():
            reading = {key: entry[key] for key in entry.keys() & {"series", "window", "rescale"}}
            supports[entry["patient"]] = reader({"image": entry["image"], "mask": entry["label"], **reading})
    supported = []
    for case in cases:
        others = [support for patient, support in supports.items() if patient != case["patient"]]
        if not others:
            raise InputError(f"{case['image']}: no other patient has a label to be its support; add one.")
        supported.append({**case, "supports": others[:1]})
    return supported
