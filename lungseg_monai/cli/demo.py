"""Make a synthetic chest CT, segment it, and say where the results are."""

import argparse
from pathlib import Path

from lungseg_monai.cli import segment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default="demo", type=Path, metavar="OUT", help="the folder to write to (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.scans.synthetic import synthetic_chest

    chest = synthetic_chest()
    path = args.output / f"{chest.scan.name}.nii.gz"
    if not path.exists():
        chest.save(path)
    lung, infection = (chest.scan.grid.slice_ml(mask > 0).sum() for mask in (chest.lungs, chest.infection))
    print(f"{path} is a synthetic chest, drawn with {lung:.0f} ml of lung, {infection / lung:.1%} of it infected.")
    print(f"$ lungseg segment {path} -o {args.output}", flush=True)

    parser = argparse.ArgumentParser()
    segment.add_arguments(parser)
    options = [f"--output={args.output}", "--", str(path)]
    status = segment.run(parser.parse_args(options, argparse.Namespace(own_process=args.own_process)))
    if status == 0:
        print("Open report.html there in a browser.")
    return status
