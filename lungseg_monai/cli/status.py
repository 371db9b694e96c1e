"""Show which of a DICOM node's studies are waiting, unsent, failed and done."""

import argparse
import json
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import format_table

if TYPE_CHECKING:
    from lungseg_monai.node.record import Record

_LATEST = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", type=Path, metavar="OUT", help="the folder that `lungseg serve` writes to")
    parser.add_argument("--all", action="store_true", help=f"list more than the latest {_LATEST} of each state")
    parser.add_argument("--json", action="store_true", help="print every study as JSON, for a monitoring program")


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.node.record import STATES
    from lungseg_monai.node.spool import Spool

    spool = Spool(args.output)
    if not spool.root.is_dir():
        raise InputError(f"{args.output}: no node has worked here. Give the folder that `lungseg serve -o` names.")
    studies = [_describe(record) for record in sorted(spool.records(), key=lambda record: record.received)]
    counts = dict.fromkeys(STATES, 0) | Counter(study["state"] for study in studies)
    if args.json:
        print(json.dumps({"format_version": 1, "running": spool.is_open(), **counts, "studies": studies}, indent=2))
        return 0
    groups = ([study for study in studies if study["state"] == state] for state in STATES)
    shown = [study for group in groups for study in (group if args.all else group[-_LATEST:])]
    if shown:
        rows = ([*map(study.get, ("case", "state", "received", "caller")), _remarks(study)] for study in shown)
        print(format_table(["case", "state", "received", "from", "remarks"], rows, text_columns=5), end="\n\n")
    totals = ", ".join(f"{count} {state}" for state, count in counts.items())
    more = " --all lists them all." if len(shown) < len(studies) else ""
    print(f"The node is {'running' if spool.is_open() else 'stopped'}: {totals}.{more}")
    return 0


def _describe(record: Record) -> dict[str, Any]:
    return {
        "case": record.folder or record.case,
        "state": record.state,
        "received": datetime.fromtimestamp(record.received).astimezone().isoformat(timespec="seconds"),
        "caller": record.caller,
        "revision": record.revision,
        "failure": record.failure,
        "note": record.note,
        "unsent": {name: delivery.problem for name, delivery in record.unsent.items()},
    }


def _remarks(study: dict[str, Any]) -> str:
    unsent = [f"For {name}: {problem or 'in the queue'}." for name, problem in study["unsent"].items()]
    replaced = f"Revision {study['revision']} replaced an earlier result." if study["revision"] > 1 else ""
    return " ".join(filter(None, [study["failure"] or replaced, study["note"], *unsent]))
