"""Supports for scoring a few-shot bundle."""

from collections.abc import Sequence

import numpy as np

from lungseg_monai.core.errors import InputError
from lungseg_monai.datasets.layouts import Entry
from lungseg_monai.inference.supports import Support, SupportReader
from lungseg_monai.scans.masks import IGNORED, read_labels, read_mask
from lungseg_monai.scans.read import read_scan


def with_supports(
    cases: Sequence[Entry], pool: Sequence[Entry], reader: SupportReader, given: Sequence | None = None
) -> list[Entry]:
    """Unless supports are ``given``, each case gets the first labelled one of another patient, from ``pool`` if any."""
    if given:
        return list(cases)
    supports: dict[str, Support] = {}
    for entry in [*pool, *cases]:
        if len(supports) < 2 and entry["patient"] not in supports and (support := _support(entry, reader)):
            supports[entry["patient"]] = support
    supported = []
    for case in cases:
        others = [support for patient, support in supports.items() if patient != case["patient"]]
        if not others:
            raise InputError(f"{case['image']}: no other patient has a label to be its support; add one.")
        supported.append({**case, "supports": others[:1]})
    return supported


def _support(entry: Entry, reader: SupportReader) -> Support | None:
    """A support's outlines must be complete, so slices with ignored voxels count as not outlined."""
    if not read_labels(entry["label"])[0].any():
        return None
    scan = read_scan(entry["image"], **{key: entry.get(key) or None for key in ("series", "window", "rescale")})
    label = read_mask(entry["label"], scan)
    ignored = [IGNORED, *(int(old) for old, new in entry.get("label_map", {}).items() if new == IGNORED)]
    partial = np.array([np.isin(plane, ignored).any() for plane in label])
    label[partial] = 0
    return reader({"image": scan, "mask": label if partial.any() else entry["label"]}) if label.any() else None
