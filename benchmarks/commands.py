"""Time the other commands as whole processes, on a small and a large input, as ratios to `segment` on the large scan.

python benchmarks/commands.py ../shared/data
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import Request, urlopen

from speed import HERE, time_python


def requests(studies: Path) -> dict[str, float]:
    """The seconds that a MONAI Label server takes to start, and then to segment each scan."""
    command, start = [sys.executable, "-m", "lungseg_monai", "label", "--studies", studies, "--port=0"], time.time()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            address = next(found[0] for line in server.stdout if (found := re.search(r"127\.0\.0\.1:\d+", line)))
            seconds = {"label, start": time.time() - start}
            for name in ("small", "large"):
                start = time.time()
                urlopen(Request(f"http://{address}/infer/infection?image={name}&output=image", method="POST")).read()
                seconds[f"label, {name} scan"] = time.time() - start
            return seconds
        finally:
            server.terminate()


def data_set(folder: Path, image: Path, label: Path, count: int) -> Path:
    for part, file in (("images", image), ("labels", label)):
        (folder / part).mkdir(parents=True)
        for number in range(count):
            (folder / part / f"{number}{''.join(file.suffixes)}").symlink_to(file.resolve())
    return folder


def main(data: Path, scratch: Path) -> None:
    scan, studies = data / "dicom/covid/axial", scratch / "studies"
    picture, mask = (data / "medseg" / part / "000.png" for part in ("images", "labels"))
    volume, label = (data / "volumes/lctsc-3" / f"{name}.nii.gz" for name in ("image", "lungs"))
    studies.mkdir()
    for name, slices in (("small", 25), ("large", 255)):
        time_python(HERE / "resliced.py", scan, slices, studies / f"{name}.nii")
    few, many = (data_set(scratch / str(count), volume, label, count) for count in (2, 20))
    commands = {
        "segment, 255 slices": ["segment", scan],
        "segment, with maps": ["segment", scan, "--probabilities", "--uncertainty"],
        "segment, dbfnet": ["segment", scan, "--bundle=dbfnet"],
        "segment, a picture": ["segment", picture],
        "few-shot, a picture": ["few-shot", picture, "--support", picture, mask],
        "few-shot, 255 slices": ["few-shot", scan, "--support", picture, mask],
        "evaluate, 48 slices": ["evaluate", data / "medseg", "--split=test"],
        "evaluate, 2 scans": ["evaluate", few],
        "evaluate, 20 scans": ["evaluate", many],
        "train 10 steps, 2 scans": ["train", few, "--epochs=1", "--steps=10"],
        "train 10 steps, 20 scans": ["train", many, "--epochs=1", "--steps=10"],
        "pack": ["pack", "infection"],
    }
    unit = 0.0
    for number, (name, words) in enumerate(commands.items()):
        timing = time_python("-m", "lungseg_monai", *words, "-o", scratch / f"out-{number}.zip")
        unit = unit or timing.seconds
        print(f"{name:<28}{timing.seconds / unit:5.2f}x{timing}", flush=True)
    for name, seconds in requests(studies).items():
        print(f"{name:<28}{seconds / unit:5.2f}x{seconds:6.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="lungseg-benchmark-") as folder:
        main(Path(sys.argv[1]), Path(folder))
