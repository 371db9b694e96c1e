"""Time `lungseg serve` as a whole process, fed by DCMTK's storescu on loopback. Run it on an idle machine.

Parts:
  latency  from the end of the quiet time until the PACS has every result, beside the peer's time for the same scan
  load     many studies from several senders at once: whether any is lost, and the node's memory as they pass
"""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
from pydicom import dcmread, uid
from pynetdicom import AE, AllStoragePresentationContexts, evt
from speed import HERE, time_python

from lungseg_monai.node.settings import Settings
from lungseg_monai.node.spool import Spool

PARTS = ("latency", "load")
STORESCU = ["/usr/bin/storescu", "--propose-lossless", "--scan-directories", "-aec", "LUNGSEG", "127.0.0.1"]
LONGEST_WAIT = 3600


class Bench:
    """A node, and a PACS that notes when each result came."""

    def __init__(self, out: Path) -> None:
        self.out, self.spool = out, Spool(out)
        self.stored: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def running(self, quiet: float) -> Iterator[None]:
        ae, log = AE("PACS"), self.out.with_suffix(".log")
        ae.supported_contexts, ae.maximum_pdu_size = AllStoragePresentationContexts, 2**17
        pacs = ae.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, self._note)])
        command = [sys.executable, "-m", "lungseg_monai", "serve", "-o", str(self.out), "--port=0", "--device=cpu"]
        command += [f"--quiet-time={quiet}", f"--send=PACS@127.0.0.1:{pacs.server_address[1]}"]
        with log.open("w") as stream, psutil.Popen(command, stderr=stream) as self.node:
            try:
                self.port = self.wait(lambda: re.search(r"listening on .*:(\d+)", log.read_text()))[1]
                yield
            finally:
                self.node.terminate()
                ae.shutdown()

    def send(self, folder: Path) -> None:
        subprocess.run([*STORESCU, self.port, folder], check=True, env={"TCP_NODELAY": "1"})

    def ended(self) -> int:
        return sum(record.state in ("done", "failed") for record in self.spool.records())

    def wait(self, condition):
        deadline = time.time() + LONGEST_WAIT
        while not (found := condition()):
            if time.time() > deadline or self.node.poll() is not None:
                sys.exit(f"The node did not finish:\n{self.out.with_suffix('.log').read_text()}")
            time.sleep(0.2)
        return found

    def _note(self, event: evt.Event) -> int:
        self.stored[event.request.AffectedSOPInstanceUID].append(time.time())
        return 0


def copies(scan: Path, folder: Path, count: int, every: int = 1) -> list[Path]:
    """Studies with UIDs of their own, each of every so many of the scan's slices."""
    images = sorted(map(dcmread, scan.iterdir()), key=lambda image: float(image.ImagePositionPatient[2]))[::every]
    studies = [folder / str(number) for number in range(count)]
    for study in studies:
        study.mkdir(parents=True)
        uids = {"StudyInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()}
        for number, image in enumerate(images):
            image.update(uids | {"SOPInstanceUID": uid.generate_uid()})
            image.save_as(study / f"{number}.dcm", enforce_file_format=True)
    return studies


def latency(args: argparse.Namespace, scratch: Path) -> None:
    peer = time_python(HERE / "peer.py", args.scan, scratch / "peer").seconds
    print(f"the peer: {peer:.1f} s, of which a fifteenth is {peer / 15:.2f} s", flush=True)
    studies = copies(args.scan, scratch / "whole", args.repeats)
    for quiet in (Settings.quiet_time, 1):  # The short one leaves no time to work ahead.
        bench, seconds = Bench(scratch / f"quiet-{quiet}"), []
        with bench.running(quiet):
            for number, study in enumerate(studies, 1):
                bench.send(study)
                last_image = max(path.stat().st_mtime for path in bench.spool.received.rglob("*.dcm"))
                bench.wait(lambda: bench.ended() == number)  # noqa: B023
                seconds.append(max(map(max, bench.stored.values())) - last_image - quiet)
        each = ", ".join(f"{value:.2f}" for value in seconds)
        print(f"quiet time {quiet:g} s: {each} s; the median is 1/{peer / statistics.median(seconds):.1f} of the peer")


def load(args: argparse.Namespace, scratch: Path) -> None:
    studies = copies(args.scan, scratch / "many", args.studies, args.every)
    bench, memory = Bench(scratch / "load"), defaultdict(list)

    def watch() -> bool:
        ended = bench.ended()
        memory[min(ended * 5 // len(studies), 4)].append(bench.node.memory_info().rss / 1e9)
        return ended == len(studies) or any(one.done() and one.exception() for one in sending)

    with bench.running(Settings.quiet_time), ThreadPoolExecutor(args.senders) as senders:
        start, sending = time.time(), [senders.submit(bench.send, study) for study in studies]
        bench.wait(watch)
        seconds = time.time() - start
    sent, kept = (len(list(folder.rglob("*.dcm"))) for folder in (scratch / "many", bench.spool.received))
    results = [[dcmread(path).SOPInstanceUID for path in case.glob("*.dcm")] for case in bench.out.glob("ct-*")]
    whole = sum(bool(uids) and all(len(bench.stored[one]) == 1 for one in uids) for uids in results)
    print(f"{len(studies)} studies from {args.senders} senders in {seconds:.0f} s: {kept} of {sent} images kept")
    print(f"{whole} studies have each of their results in the PACS once")
    print("peak GB in each fifth of the studies:", *(f"{max(values):.2f}" for _, values in sorted(memory.items())))
    if kept != sent or whole != len(studies):
        sys.exit("Something was lost.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help="default: both")
    parser.add_argument("--scan", type=Path, default=HERE.parents[1] / "shared/data/dicom/covid/axial")
    parser.add_argument("--repeats", type=int, default=3, help="how often the latency is taken")
    parser.add_argument("--studies", type=int, default=50)
    parser.add_argument("--senders", type=int, default=4)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="for the load, take every Nth slice")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="lungseg-benchmark-") as scratch:
        for part in args.parts:
            {"latency": latency, "load": load}[part](args, Path(scratch))


if __name__ == "__main__":
    main()
