"""Pack a bundle as one zip for another machine.

The zip holds the weights, the network in ONNX, configs, model card, licence, checksums, the versions that it needs
and a self-test.
"""

import argparse
from pathlib import Path

from lungseg_monai.core.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("bundle", metavar="BUNDLE", help="a bundle's folder, or a shipped bundle's name")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.zip", help="the zip to write")
    parser.add_argument("--trust", action="store_true", help="pack, and run, a bundle with Python code of its own")


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.core.files import checksum
    from lungseg_monai.sharing.pack import pack

    manifest = pack(args.bundle, args.output, trust=args.trust)
    print(*(f"  {name}" for name in manifest.files), sep="\n")
    print(printable(f"Wrote {args.output} ({args.output.stat().st_size / 1e6:.1f} MB); `lungseg verify` checks it."))
    print("SHA-256", checksum(args.output))
    return 0
