"""Time `lungseg segment` as whole processes on the CPU, beside a peer. Linux only; run it on an idle machine.

Parts:
  peer     the peer on the scan, which `scan` and `further` are then compared with
  scan     the scan with every default output, and the time of each stage
  further  each further scan in a cohort
  models   inference alone, against release 0.1.0, for a first scan and for a further one. It needs git.
  slices   ten times the slices
  cases    ten times the cases
"""

# This process imports nothing large, because a child's peak memory starts from its parent's.
import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
PARTS = ("peer", "scan", "further", "models", "slices", "cases")
FLAGS = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile")
FIRST_RELEASE = "a66521f"


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_gb: float
    stages: dict[str, float]

    def __str__(self) -> str:
        return f"{self.seconds:6.1f} s  {self.cpu_seconds:6.1f} CPU-s  {self.peak_gb:5.2f} GB"


def time_python(*arguments: object, **environment: object) -> Timing:
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | {name: str(value) for name, value in environment.items()}
    env.pop("PYTHONDONTWRITEBYTECODE", None)  # An install has its bytecode, and imports take twice as long without.
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env) as process:
        log = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{' '.join(command)} failed:\n{log}")
    stages: Counter = Counter()
    for name, taken in re.findall(r"^([a-z ]+) took ([\d.]+) s$", log, re.MULTILINE):
        stages[name] += float(taken)
    return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9, stages)


def warm_up() -> None:
    """So that no side pays for a cold disk cache, or for compiling its modules."""
    modules = ("cli.segment", "cohort.runner", "inference.segmenter", "reports.write", "reports.dicom_results")
    time_python("-c", f"import monai, {', '.join(f'lungseg_monai.{name}' for name in modules)}")


def show(label: str, timing: Timing) -> Timing:
    print(f"{label:<28}{timing}", flush=True)
    return timing


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.args, self.scratch = args, scratch
        self.peer_timing: Timing | None = None

    def peer(self) -> None:
        self.peer_timing = show("peer, one scan", time_python(HERE / "peer.py", self.args.scan, self.scratch / "peer"))

    def scan(self) -> None:
        stages = ", ".join(f"{name} {seconds:.1f}" for name, seconds in self._one_scan.stages.items())
        print(f"  seconds by stage (reading overlaps importing): {stages}")
        if peer := self.peer_timing:
            speed, memory = peer.seconds / self._one_scan.seconds, self._one_scan.peak_gb / peer.peak_gb
            print(f"  {speed:.1f}x the peer's speed, in {memory:.2f}x its memory")
        show("importing torch alone", time_python("-c", "import torch"))

    def further(self) -> None:
        one, count = self._one_scan, self.args.further
        copies = [shutil.copytree(self.args.scan, self.scratch / f"copy-{index}") for index in range(count + 1)]
        each = (show(f"lungseg, {count + 1} scans", self._segment(copies)).seconds - one.seconds) / count
        print(f"  each further scan: {each:.1f} s")
        if peer := self.peer_timing:
            whole, warm = peer.seconds / each, peer.stages["the scan"] / each
            print(f"  {whole:.1f}x the peer's speed, or {warm:.1f}x leaving out the peer's start-up")

    def models(self) -> None:
        old = self.scratch / "old"
        subprocess.run(["git", "archive", "-o", f"{old}.tar", FIRST_RELEASE], cwd=HERE.parent, check=True)
        shutil.unpack_archive(f"{old}.tar", old)
        (old / "bundles").rename(old / "lungseg_monai" / "bundles")
        before, now = self._infer("inference of 0.1.0", PYTHONPATH=old), self._infer("inference")
        first, further = (before[name] / now[name] for name in ("first", "further"))
        print(f"  {first:.1f}x the speed of 0.1.0 for a first scan, and {further:.1f}x for a further one")

    def _infer(self, label: str, **environment: object) -> dict[str, float]:
        took = time_python(HERE / "inference.py", self.args.scan, **environment).stages
        times = (f"{name} {took[name]:.2f} s, {took[name + ' cpu']:.2f} CPU-s" for name in ("first", "further"))
        print(f"{label:<28}{'; '.join(times)}", flush=True)
        return took

    def slices(self) -> None:
        counts = self.args.slices, 10 * self.args.slices
        self._growth([show(f"lungseg, {n} slices", self._segment([self._resliced(n)])) for n in counts])

    def cases(self) -> None:
        scan = self._resliced(self.args.slices // 2)
        copies = [self.scratch / f"case-{index}.nii" for index in range(10 * self.args.cases)]
        for copy in copies:
            copy.hardlink_to(scan)
        label = f"lungseg, {{}} x {self.args.slices // 2} slices"
        self._growth([show(label.format(n), self._segment(copies[:n])) for n in (self.args.cases, len(copies))])

    @cached_property
    def _one_scan(self) -> Timing:
        return show("lungseg, one scan", self._segment([self.args.scan]))

    def _segment(self, inputs: list[Path]) -> Timing:
        with tempfile.TemporaryDirectory(dir=self.scratch) as output:
            return time_python("-m", "lungseg_monai", "segment", *inputs, "-o", output, "--device=cpu", "--verbose")

    def _resliced(self, slices: int) -> Path:
        path = self.scratch / f"slices-{slices}.nii"
        time_python(HERE / "resliced.py", self.args.scan, slices, path)
        return path

    @staticmethod
    def _growth(timings: list[Timing]) -> None:
        small, large = timings
        work = [run.seconds - run.stages["importing"] - run.stages["loading models"] for run in timings]
        print(
            f"  {large.seconds / small.seconds:.1f}x the time, or {work[1] / work[0]:.1f}x leaving out imports and "
            f"models, in {large.peak_gb / small.peak_gb:.2f}x the memory"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help="default: all")
    parser.add_argument(
        "--scan", type=Path, default=HERE.parents[1] / "shared/data/dicom/covid/axial", help="one DICOM series"
    )
    parser.add_argument("--further", type=int, default=4, help="the further scans in the cohort")
    parser.add_argument("--slices", type=int, default=50, help="the smaller number of slices")
    parser.add_argument("--cases", type=int, default=3, help="the smaller number of cases")
    args = parser.parse_args()

    about = Path("/proc/cpuinfo").read_text()
    processor = re.search(r"model name\s*: (.*)", about)
    print(f"{processor[1] if processor else os.uname().machine}, {len(os.sched_getaffinity(0))} cores")
    print(f"with {', '.join(flag for flag in FLAGS if flag in about.split())}; torch {version('torch')}")
    print(f"load {os.getloadavg()[0]:.1f}, OMP_NUM_THREADS={os.environ.get('OMP_NUM_THREADS', 'unset')}", flush=True)
    warm_up()
    with tempfile.TemporaryDirectory(prefix="lungseg-benchmark-") as scratch:
        benchmark = Benchmark(args, Path(scratch))
        for part in PARTS:
            if part in args.parts:
                getattr(benchmark, part)()


if __name__ == "__main__":
    main()
