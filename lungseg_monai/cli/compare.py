"""Set one patient's results side by side, with the change in each figure.

Give two results in the order of their studies. More than two are put in order by their dates, if all have one.
"""

import argparse
import json
import sys
from pathlib import Path

from lungseg_monai.core.text import format_table, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="RESULT", help="a case's folder, or its report.json")
    parser.add_argument("later", type=Path, nargs="+", metavar="LATER", help="the result of each later visit")
    parser.add_argument("--json", action="store_true", help="print JSON, with every class in every lobe and zone")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="PAGE", help="also write an HTML page, with charts and the same levels"
    )


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.reports.comparison import course, is_main, read_visits, row_texts, visit_names
    from lungseg_monai.reports.follow_up import write_follow_up

    visits = read_visits([args.first, *args.later])
    comparison = course(visits)
    if args.output:
        write_follow_up(visits, args.output)
    if args.json:
        print(json.dumps(comparison, indent=2))
        return 0
    two, names = len(visits) == 2, visit_names(len(visits))
    for name, visit in zip(names, comparison["visits"], strict=True):
        day = "" if two or visit["days"] is None else f" (day {visit['days']})"
        print(printable(f"{name + ':':7} {visit['case']}{day}"))
    if two and comparison["days"] is not None:
        print(f"Days between the studies: {comparison['days']}")
    rows = [
        [f"  {row['zone']} zone" if row["zone"] else row["region"], f"{row['measure']}, {row['unit']}", *row_texts(row)]
        for row in filter(is_main, comparison["changes"])
    ]
    print()
    print(format_table(["Region", "Measure", *names, "Change"], rows, text_columns=2))
    print("\nChanges in % are in points of the region's lung. Not a medical device.")
    for warning in comparison["warnings"]:
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return 0
