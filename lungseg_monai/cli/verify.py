"""Check a packed bundle on this machine.

It checks the checksums, the versions, the configs and the weights, and runs the bundle's self-test.
"""

import argparse
from pathlib import Path

from lungseg_monai.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="FILE.zip", help="a zip that `lungseg pack` wrote, or its unpacked folder")
    parser.add_argument("--trust", action="store_true", help="skip the check of the configs, and run their code")
    parser.add_argument("--device", help="where to run the self-test (default: a GPU if there is one)")


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.core.files import checksum
    from lungseg_monai.sharing.verify import verify

    for name, finding in verify(args.bundle, trust=args.trust, device=args.device):
        print(f"{name:<10} {printable(finding)}", flush=True)
    if Path(args.bundle).is_file():
        print(f"{'zip':<10} SHA-256 {checksum(Path(args.bundle))}")
    print("Verified.")
    return 0
