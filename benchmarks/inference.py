"""Time the models alone on one scan, for speed.py. It also runs on release 0.1.0.

python benchmarks/inference.py SCAN
"""

import sys
import time

from lungseg_monai.cli.lean_import import import_monai

FURTHER = 5  # runs with the models loaded, of which the median counts

if __name__ == "__main__":
    import_monai()
    from lungseg_monai.inference.segmenter import Segmenter
    from lungseg_monai.scans.read import read_scan

    scan, segmenter, runs = read_scan(sys.argv[1]), None, []
    for _ in range(1 + FURTHER):
        start, cpu = time.perf_counter(), time.process_time()
        segmenter = segmenter or Segmenter(device="cpu")
        segmenter(scan)
        runs.append((time.perf_counter() - start, time.process_time() - cpu))
    for name, (seconds, cpu) in {"first": runs[0], "further": sorted(runs[1:])[FURTHER // 2]}.items():
        print(f"{name} took {seconds:.2f} s\n{name} cpu took {cpu:.2f} s")
