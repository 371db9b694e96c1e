import logging
import os
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def data():
    """The public CT data beside the checkout. Tests that need it skip without it, except in CI."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the public data in ../shared/data")
    return folder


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


@pytest.fixture(autouse=True)
def own_logging():
    """A command that runs in this process sets up logging, which must not outlast its test."""
    logger = logging.getLogger("lungseg_monai")
    level, handlers = logger.level, list(logger.handlers)
    yield
    logger.setLevel(level)
    logger.handlers = handlers


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
