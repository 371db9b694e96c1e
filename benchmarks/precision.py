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
    chest = Bundle(find_bundle("chest"), "cpu", amp=False)
    infection = Bundle(find_bundle("infection"), "cpu", inferer=plain)
    for path in sys.argv[1:]:
        scan = read_scan(path)
        lungs = chest.run({"image": scan})["mask"] % 3  # without the effusion
        quick, slow = Segmenter()(scan), infection.run({"image": scan, "lungs": lungs})
        pairs = {"lungs": (quick.lungs, slow["lungs"]), "infection": (quick.infection, slow["mask"])}
        print(path, *(f"{name} {overlap(a > 0, b > 0)['dice']:.4f}" for name, (a, b) in pairs.items()))
