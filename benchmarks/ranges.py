"""How often the range that `--uncertainty` gives holds the labelled volume (for a slice: area).

python benchmarks/ranges.py DATA_SET SPLIT [BUNDLE]
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from lungseg_monai.core.result import UNKNOWN_CLASS
from lungseg_monai.evaluation.case import read_truth
from lungseg_monai.evaluation.entries import list_entries
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.read import read_scan


def main(folder: str, split: str, bundle: str = "infection") -> None:
    segmenter, rows = Segmenter(bundle, uncertainty=True), defaultdict(list)
    for entry in list_entries(Path(folder), split, "labels"):
        scan = read_scan(entry["image"], window=entry.get("window"))
        result, label = segmenter(scan), read_truth(entry, scan, segmenter.stages[-1].bundle.labels).label
        classes = {} if UNKNOWN_CLASS in label else {name: [value] for value, name in result.findings.labels.items()}
        for name, values in {"infection": [*result.findings.labels, UNKNOWN_CLASS], **classes}.items():
            if true := scan.grid.slice_ml(np.isin(label, values)).sum():
                rows[scan.kind, name].append(np.array(result.findings.ranges[name]) / true)
    for (kind, name), ratios in rows.items():
        low, high = np.array(ratios).T
        held = np.count_nonzero((low <= 1) & (high >= 1))
        print(f"{kind} {name}: holds {held} of {len(low)}; median {np.median(low):.2f}x to {np.median(high):.2f}x")


if __name__ == "__main__":
    main(*sys.argv[1:])
