"""Do one job for every case among some inputs."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from lungseg_monai.cohort.cluster import run_on_cluster
from lungseg_monai.cohort.job import Job, timed
from lungseg_monai.cohort.local import run_locally
from lungseg_monai.cohort.outcome import Ending, Outcome, explain
from lungseg_monai.cohort.output import Output, open_output
from lungseg_monai.cohort.progress import Progress
from lungseg_monai.cohort.receipt import Receipt, digest
from lungseg_monai.core.errors import InputError
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.source import Source

Inputs = str | os.PathLike | Iterable[str | os.PathLike]


def run_cohort(
    job: Job,
    inputs: Inputs,
    output: str | os.PathLike,
    *,
    scheduler: str | None = None,
    force: bool = False,
    progress: bool = False,
    preload: Callable[[], None] | None = None,
    ended: Callable[[Outcome], None] | None = None,
) -> list[Outcome]:
    """Give each case a folder in ``output``, and a row in its ``cohort.csv``. Outcomes are in the inputs' order.

    A bad case becomes a failed outcome. InputError is raised only for what would fail them all, such as a bad bundle.

    Args:
        scheduler: a Dask scheduler's address.
        force: also redo finished cases.
        progress: show progress on standard error.
        preload: called before the models load in this process, while the first scan is being read.
        ended: is given each case as it ends, before the table is written, and then shows it in place of this call.
    """
    paths = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    if not paths:
        raise InputError("There are no inputs. Give at least one file or folder.")
    with timed("finding cases"):
        recipe = job.recipe()
        sources = find_cases(paths, series=job.series)
        wanted = _cases(job, recipe, sources)

    with open_output(Path(output)) as out:
        cases = out.place(wanted)
        outcomes = {index: out.keep(case) for index, case in enumerate(cases) if not force and out.is_finished(case)}
        todo = [index for index in range(len(cases)) if index not in outcomes]
        _protect([*(source.path for source in sources), *job.other_inputs()], out, [cases[index] for index in todo])
        bar = Progress(len(todo), shown=progress)

        def finish(position: int, ending: Ending) -> None:
            index = todo[position]
            outcomes[index] = _finish(out, cases[index], sources[index], ending)
            (ended or bar.ended)(outcomes[index])

        try:
            waiting = [sources[index] for index in todo]
            if todo and scheduler is not None:
                bar.doing("waiting for workers")
                names = [cases[index].name for index in todo]
                run_on_cluster(job, waiting, names, finish, scheduler=scheduler, recipe=recipe)
            elif todo:
                run_locally(job, waiting, finish, doing=bar.doing, preload=preload)
        finally:
            bar.close()
            if outcomes:
                bar.say(*out.write_table())
    return [outcomes[index] for index in range(len(cases))]


def _cases(job: Job, recipe: str, sources: list[Source]) -> list[Receipt]:
    """A case is known by its path, and by its study too only where several lie in one folder."""
    sharing = Counter(map(str, sources))
    return [
        Receipt(
            name=source.name,
            owner=digest([job.command, str(source), source.study if sharing[str(source)] > 1 else ""]),
            recipe=digest([recipe, source.study, source.fingerprint()]),
            input=str(source.path),
        )
        for source in sources
    ]


def _protect(inputs: list[Path], out: Output, cases: list[Receipt]) -> None:
    """Refuse a run that would replace one of its own inputs."""
    folders = {(out.root / case.name).resolve() for case in cases}
    for path in map(Path.resolve, inputs):
        receipt = Receipt.of(path.parent) if path.parent in folders else None
        if receipt is not None and path.name in receipt.files:
            raise InputError(f"{path}: this run would replace it. Use a copy under another name, or another output.")


def _finish(out: Output, case: Receipt, source: Source, ending: Ending) -> Outcome:
    if isinstance(ending, str):
        return out.fail(case, ending)
    try:
        with timed("writing"):
            return out.publish(case, ending)
    except Exception as error:
        return out.fail(case, explain(error, source))
