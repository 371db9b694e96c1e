"""Runs the server until it is interrupted."""

import json
import os
import signal
import socket
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Any

from lungseg_monai.core.errors import InputError
from lungseg_monai.label_app.install import activate
from lungseg_monai.label_app.stock import make_stock_app

HOST = "127.0.0.1"


def serve(studies: Path, port: int, models: dict[str, dict[str, str]], options: dict[str, Any], *, stock: bool) -> None:
    """
    Args:
        models: as ``choose_models`` gives them.
        options: the fields of ``Served`` that all models share.
        stock: run MONAI Label's ``monaibundle`` app in place of ours.
    """
    activate()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # so that the scratch folder goes
    # Uploaded scans and results pass through that folder. MONAI Label takes a scan's name for a path if the working
    # directory has a file of that name, and reads settings from a .env there, so it works in an empty one.
    with _listen(port) as listener, tempfile.TemporaryDirectory(prefix="lungseg-label-") as folder:
        scratch, port = Path(folder), listener.getsockname()[1]
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        app_dir, conf = Path(__file__).parent, dict[str, Any](models=models, options=options)
        if stock:
            app_dir = scratch / "monaibundle"
            conf = make_stock_app(app_dir, {name: Path(model["source"]) for name, model in models.items()})
        # Background tasks read the same settings, so they go through the environment.
        settings = {"APP_DIR": app_dir, "STUDIES": studies, "APP_CONF": json.dumps(conf), "SERVER_PORT": port}
        settings |= {"SESSION_PATH": scratch / "sessions", "AUTH_ENABLE": "false"}
        os.environ.update({f"MONAI_LABEL_{name}": str(value) for name, value in settings.items()})
        with chdir(tempfile.mkdtemp()):
            _run(listener)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "no such port"
        raise InputError(f"--port {port}: cannot be used ({reason}); choose another.") from None


def _run(listener: socket.socket) -> None:
    import uvicorn
    from monailabel.interfaces.utils.app import app_instance
    from monailabel.utils.async_tasks.task import AsyncTask
    from monailabel.utils.async_tasks.utils import background_executors

    from lungseg_monai.label_app.api import make_api

    app = app_instance()
    app.server_mode(True)
    app.on_init_complete()
    info = app.info()
    print(f"Models: {', '.join(info['models'])}. Scans: {info['datastore']['total']}.")
    if not info["datastore"]["total"]:
        print("Put NIfTI, NRRD or MetaImage files, or a DICOM folder for each study, at the top of the folder.")
    print(
        f"Give 3D Slicer http://{HOST}:{listener.getsockname()[1]} as its MONAI Label server. Ctrl-C stops it.",
        flush=True,
    )
    try:
        uvicorn.Server(uvicorn.Config(make_api(HOST), log_level="warning")).run([listener])
    finally:
        for task, queue in background_executors.items():
            queue.shutdown(wait=False, cancel_futures=True)
            AsyncTask.stop(task)
