"""What the quick path costs in accuracy: its masks against those of MONAI's plain slice inferer in float32.

python benchmarks/precision.py SCAN...
"""

import sys

from lungseg_monai.bundle.loaded import Bundle
from lungseg_monai.bundle.locate import find_bundle
from lungseg_monai.evaluation.figures import overlap
from lungseg_monai.inference.segmenter import Segmenter
from lungseg_monai.scans.read import read_scan

if __name__ == "__main__":
    plain = {"_target_": "SliceInferer", "roi_size": "@size"}
    lungs, infection = (Bundle(find_bundle(name), "cpu", inferer=plain) for name in ("lungs", "infection"))
    for path in sys.argv[1:]:
        scan = read_scan(path)
        quick, slow = Segmenter()(scan), infection.run({"image": scan, "lungs": lungs.run({"image": scan})["mask"]})
        pairs = {"lungs": (quick.lungs, slow["lungs"]), "infection": (quick.infection, slow["mask"])}
        print(path, *(f"{name} {overlap(a > 0, b > 0)['dice']:.4f}" for name, (a, b) in pairs.items()))
