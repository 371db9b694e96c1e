"""Time the models alone on one scan, for speed.py. It also runs on release 0.1.0.

python benchmarks/inference.py SCAN
"""

import sys
import time

from lungseg_monai.cli.lean_import import import_monai

if __name__ == "__main__":
    import_monai()
    from lungseg_monai.inference.segmenter import Segmenter
    from lungseg_monai.scans.read import read_scan

    scan, segmenter = read_scan(sys.argv[1]), None
    for name in ("first", "further"):
        start, cpu = time.perf_counter(), time.process_time()
        segmenter = segmenter or Segmenter(device="cpu")
        segmenter(scan)
        print(f"{name} took {time.perf_counter() - start:.2f} s\n{name} cpu took {time.process_time() - cpu:.2f} s")
