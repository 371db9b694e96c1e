"""Set two results for one patient side by side, with the change in each volume."""

import argparse
import json
import sys
from pathlib import Path

from lungseg_monai.core.text import format_table, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", type=Path, help="the earlier result: a case's folder, or its report.json")
    parser.add_argument("after", type=Path, help="the later result")
    parser.add_argument("--json", action="store_true", help="print JSON, with every class in every zone")


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.reports.comparison import compare

    comparison = compare(args.before, args.after)
    if args.json:
        print(json.dumps(comparison, indent=2))
        return 0
    for role in ("before", "after"):
        print(printable(f"{role.capitalize() + ':':8}{comparison[role]}"))
    if comparison["days"] is not None:
        print(f"Days between the studies: {comparison['days']}")
    rows = [
        [
            f"  {row['zone']} zone" if row["zone"] else row["region"],
            f"{row['measure']}, {row['unit']}",
            *(None if row[key] is None else f"{row[key]:.1f}" for key in ("before", "after")),
            None if row["change"] is None else f"{row['change']:+z.1f}",
        ]
        for row in comparison["changes"]
        if not row["zone"] or row["measure"] == "infection"
    ]
    print()
    print(format_table(["Region", "Measure", "Before", "After", "Change"], rows, text_columns=2))
    print("\nChanges in % are in points of the region's lung. Not a medical device.")
    for warning in comparison["warnings"]:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return 0
