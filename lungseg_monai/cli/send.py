"""Send the DICOM results of finished cases to a PACS, by C-STORE or DICOMweb.

Every .dcm file in each case's folder is sent. The exit status is 0 only if the PACS stored them all.
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import printable
from lungseg_monai.node.settings import AE_TITLE, Tls

if TYPE_CHECKING:
    from lungseg_monai.node.destinations import Destination

DESTINATION = "AE@HOST:PORT|URL"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", type=Path, metavar="OUT/<case>", help="a finished case's folder")
    parser.add_argument(
        "--to",
        required=True,
        metavar=DESTINATION,
        help="a DICOM peer, with tls:// before it for TLS, or a DICOMweb URL",
    )
    add_identity(parser)


def add_identity(parser: argparse.ArgumentParser) -> None:
    """Who we are to a peer: ``--ae-title`` and the files for TLS."""
    group = parser.add_argument_group("identity")
    group.add_argument("--ae-title", default=AE_TITLE, metavar="AE", help="our own (default: %(default)s)")
    group.add_argument("--tls-cert", type=Path, metavar="PEM", help="our certificate; a node then listens by TLS only")
    group.add_argument("--tls-key", type=Path, metavar="PEM", help="its key, unless the certificate's file holds it")
    group.add_argument("--tls-ca", type=Path, metavar="PEM", help="the authority that must have signed the peers' own")


def identity(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords of ``parse_destination``."""
    return {"own_title": args.ae_title, "tls": Tls(certificate=args.tls_cert, key=args.tls_key, authority=args.tls_ca)}


def run(args: argparse.Namespace) -> int:
    from lungseg_monai.node.destinations import Unreachable, parse_destination

    destination, failed = parse_destination(args.to, **identity(args)), False
    # `OUT/*` names the cohort's table and index too.
    folders = [path for path in args.cases if not (path.is_file() and path.suffix in (".csv", ".html"))]
    for folder in folders or args.cases:
        try:
            print(printable(f"{folder}: {_send(folder, destination)} files sent to {destination.name}"))
        except InputError as error:
            print("lungseg:", printable(str(error)), file=sys.stderr)
            failed = True
        except Unreachable as error:
            cure = "Check the address, and that it lets this machine in."
            raise InputError(f"{destination.name}: {error}, so {folder} and any after it are unsent. {cure}") from error
    return int(failed)


def _send(folder: Path, destination: Destination) -> int:
    from lungseg_monai.cohort.receipt import REPORT
    from lungseg_monai.node.destinations import read_result

    if not (folder / REPORT).is_file():
        raise InputError(f"{folder}: is no finished case. Give the folder that holds a case's {REPORT}.")
    # A result that the user changed, and that a later run has set aside, is out of date.
    paths = [path for path in sorted(folder.glob("*.dcm")) if not path.name.startswith((".", "edited-"))]
    if not paths:
        raise InputError(f"{folder}: has no DICOM results. Only a scan that was read from DICOM gets them.")
    datasets = list(map(read_result, paths))
    with destination.connect(datasets) as store:
        refusals = [f"{path.name}: {cause}" for path, one in zip(paths, datasets, strict=True) if (cause := store(one))]
    if refusals:
        raise InputError(f"{folder}: {destination.name} refused {'; '.join(refusals)}. See what its settings allow.")
    return len(paths)
