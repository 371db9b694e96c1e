"""Pages made from the package's templates, in which all text is escaped."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2


def write_page(template: str, path: Path, **values: Any) -> None:
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(compile_page(template).generate(**values))


def compile_page(template: str) -> jinja2.Template:
    """It is compiled once a process."""
    return _environment().get_template(template)


@cache
def _environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("lungseg_monai.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
