"""Run cases in this process: while one is computed, the last is written and then the next is read."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from lungseg_monai.cohort.job import Compute, Job, timed
from lungseg_monai.cohort.outcome import Ending, Finish, explain
from lungseg_monai.cohort.task import Task
from lungseg_monai.core.scan import Scan
from lungseg_monai.scans.source import Source

# A bad file is mostly refused from its header within this time, and then nobody waits for the models.
_REFUSAL_SECONDS = 0.15


def run_locally(
    job: Job,
    tasks: Sequence[Task],
    finish: Finish,
    *,
    doing: Callable[[str], None],
    preload: Callable[[], None] | None,
) -> None:
    """The first scan is read while the models load. Each other waits until a written one has left the memory."""

    def read(source: Source, after: Future) -> Scan:
        wait([after])
        with timed("reading"):
            return job.read(source)

    compute, sources = None, [task.source for task in tasks]
    with ThreadPoolExecutor(1, "lungseg-read") as reader, ThreadPoolExecutor(1, "lungseg-write") as writer:
        writing = writer.submit(lambda: None)
        upcoming = reader.submit(read, sources[0], writing)
        for index, source in enumerate(sources):
            current = upcoming
            if compute is None and not _refused(current):
                doing("loading the models")
                compute = _load(job, preload)
                writer.submit(job.prepare_writing, source)  # If it fails, so will the writing, and say why.
            doing(f"reading {source.name}")
            wait([current])
            if index + 1 < len(sources):
                upcoming = reader.submit(read, sources[index + 1], writing)
            doing(f"segmenting {source.name}")
            ending = _ending(job, compute, current, tasks[index])
            writing.result()
            writing = writer.submit(finish, index, ending)
            del ending
        doing("writing")
        writing.result()


def _refused(reading: Future[Scan]) -> bool:
    return bool(wait([reading], _REFUSAL_SECONDS).done) and reading.exception() is not None


def _load(job: Job, preload: Callable[[], None] | None) -> Compute:
    if preload is not None:
        with timed("importing"):
            preload()
    with timed("loading models"):
        return timed("inference")(job.load())


def _ending(job: Job, compute: Compute | None, reading: Future[Scan], task: Task) -> Ending:
    try:
        scan = reading.result()
        assert compute is not None
        return task.run(job, compute, scan)
    except Exception as error:
        return explain(error, task.source)
