import logging
import runpy
import sys

import pytest

from lungseg_monai.bundle.locate import SHIPPED
from tests.data_sets import write_data_set


@pytest.fixture(params=["lungs", "infection", "dbfnet", "fss_ncov"])
def bundle(request):
    return SHIPPED / request.param


@pytest.fixture(scope="package")
def data_set(tmp_path_factory):
    return write_data_set(tmp_path_factory.mktemp("data"), shape=(4, 160, 160))


@pytest.fixture
def monai_bundle(monkeypatch, tmp_path):
    """`python -m monai.bundle` in this process, which saves importing MONAI for each command."""

    def run(*words, **options):
        flags = [part for name, value in options.items() for part in (f"--{name}", value)]
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["", *map(str, [*words, *flags])])
            runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    loggers = [
        (logger, logger.level, list(logger.handlers)) for logger in map(logging.getLogger, ("", "lungseg_monai"))
    ]
    yield run
    for logger, level, handlers in loggers:  # logging.conf has replaced them
        logger.setLevel(level)
        logger.handlers = handlers
