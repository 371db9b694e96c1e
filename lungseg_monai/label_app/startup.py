"""What the server and each of its background tasks do before they import MONAI Label."""

import logging

from lungseg_monai.label_app.stand_ins import add_stand_ins

_OURS = ("lungseg_monai", "task_")  # The second relays what a background task prints.


def prepare_process() -> None:
    add_stand_ins()
    # Below warnings, MONAI Label logs every scan's name and every request.
    console = logging.StreamHandler()
    console.addFilter(lambda record: record.levelno >= logging.WARNING or record.name.startswith(_OURS))
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[console])
