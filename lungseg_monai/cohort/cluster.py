"""Run cases on a Dask cluster. Workers read the scans and send the files back: only this process writes the output."""

import tempfile
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from lungseg_monai import __version__
from lungseg_monai.cohort.job import Compute, Job, timed
from lungseg_monai.cohort.outcome import Finish, explain
from lungseg_monai.cohort.task import Task
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.text import printable

_CONNECT_SECONDS = 10
_one_at_a_time = threading.Lock()
_loaded: dict[tuple[str, str | None], Compute] = {}


def run_on_cluster(
    job: Job, tasks: Sequence[Task], names: Sequence[str], finish: Finish, *, scheduler: str, recipe: str
) -> None:
    try:
        import distributed
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install it with: pip install distributed") from error
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler answers there. Check the address.") from error

    work = partial(_work, job.portable(), recipe)

    def attempt(indices: Sequence[int]) -> list[int]:
        """Returns the cases that Dask gave up on because their workers kept dying."""
        futures = {client.submit(work, tasks[index].portable(), names[index], pure=False): index for index in indices}
        lost = []
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                answer = future.result()
            except distributed.KilledWorker:
                lost.append(futures[future])
                continue
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"{scheduler}: the cluster failed ({type(error).__name__}: {printable(str(error))}). Check that it "
                    "is up and that every worker has lungseg-monai, and run again: finished cases are skipped."
                ) from error
            finally:
                future.release()
            finish(futures[future], answer if isinstance(answer, str) else partial(_unpack, answer))
        return lost

    with client:
        # Dask blames every case that a dying worker held, so each gets another try alone.
        for index in attempt(range(len(tasks))):
            if attempt([index]):
                finish(index, f"{tasks[index].source}: every worker that took it died. Give the workers more memory.")


def _work(job: Job, recipe: str, task: Task, name: str) -> dict[str, bytes] | str:
    """A case's files, or why it failed. Raises only if this worker can do no case at all."""
    with _one_at_a_time, tempfile.TemporaryDirectory(prefix="lungseg-") as folder:
        compute = _load(job, recipe)
        try:
            task.run(job, compute, job.read(task.source))(Path(folder), name)
        except Exception as error:
            return explain(error, task.source)
        return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def _load(job: Job, recipe: str) -> Compute:
    """A worker keeps the models of its latest job."""
    key = recipe, job.device
    if key not in _loaded:
        if job.recipe() != recipe:
            raise InputError(
                f"A Dask worker, with lungseg-monai {__version__}, has another version or other models than this "
                "machine. Install the same on every machine."
            )
        _loaded.clear()
        with timed("loading models"):
            _loaded[key] = job.load()
    return _loaded[key]


def _unpack(files: dict[str, bytes], folder: Path, _case: str) -> None:
    for name, content in files.items():
        (folder / Path(name).name).write_bytes(content)
