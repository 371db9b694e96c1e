"""The `lungseg` command.

Each module in this package with ``add_arguments(parser)`` and ``run(args)`` is a command. The first line of its
docstring is its help.
"""

import argparse
import atexit
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from lungseg_monai import __version__, cli
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import printable

INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status. With no ``argv``, the process is taken to be ours alone."""
    own_process = argv is None
    argv = sys.argv[1:] if argv is None else list(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # As for standard error: its encoding may lack a name's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        parser = _parser(argv[0] if argv else None)
        args = parser.parse_args(argv or ["--help"], argparse.Namespace(own_process=own_process))
        if not own_process or getattr(args, "trust", False):  # A stranger's code may count on a whole shutdown.
            return args.run(args)
        ended: list[int] = []
        atexit.register(_leave, ended)  # It runs after those of all that the command will import.
        ended.append(args.run(args))
        return ended[0]
    except (InputError, OSError) as error:
        print("lungseg:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("lungseg: interrupted", file=sys.stderr)
        return INTERRUPTED


def _leave(statuses: list[int]) -> None:
    """End a command that has returned. Python would take a fifth of a second to take torch apart."""
    for status in statuses:
        with suppress(OSError, ValueError, AttributeError):  # Python will deal with a stream that is closed.
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)


def _parser(wanted: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="lungseg",
        description="Lungs and COVID-19 infection from chest CT, offline. Not a medical device.",
        epilog="`lungseg COMMAND --help` explains a command.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"lungseg-monai {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    names = [found.name.replace("_", "-") for found in pkgutil.iter_modules(cli.__path__)]
    for name in [wanted] if wanted in names and _is_command(wanted) else filter(_is_command, names):
        module = _module(name)
        description = (module.__doc__ or "").strip()
        summary = description.partition("\n")[0]
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _module(name: str) -> ModuleType:
    return import_module(f"{cli.__name__}.{name.replace('-', '_')}")


def _is_command(name: str) -> bool:
    return hasattr(_module(name), "add_arguments")
