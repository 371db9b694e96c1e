"""Do one job for every case among some inputs."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from lungseg_monai.cohort.cluster import run_on_cluster
from lungseg_monai.cohort.job import Job, timed
from lungseg_monai.cohort.local import run_locally
from lungseg_monai.cohort.mask_files import Matched, match_masks
from lungseg_monai.cohort.outcome import Ending, Outcome, explain
from lungseg_monai.cohort.output import Output, open_output
from lungseg_monai.cohort.progress import Progress
from lungseg_monai.cohort.receipt import Receipt, digest
from lungseg_monai.cohort.secret import Secret
from lungseg_monai.cohort.task import Edit, Task
from lungseg_monai.core.errors import InputError
from lungseg_monai.core.files import checksum
from lungseg_monai.scans.files import File
from lungseg_monai.scans.find import find_cases
from lungseg_monai.scans.source import Source
from lungseg_monai.scans.volume_files import VOLUME_FORMATS, data_files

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
    """Give each case a folder in ``output``, and a row in its table and index. Outcomes are in the inputs' order.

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
        matched = match_masks(find_cases(paths, series=job.series), job.masks)
        sources = [source for source, _ in matched]

    with open_output(Path(output)) as out:
        placed = out.place(_cases(job, sources, out.secret))
        plans = [_plan(out, recipe, case, *found) for case, found in zip(placed, matched, strict=True)]
        cases, tasks = zip(*plans, strict=True)
        outcomes = {
            index: out.keep(case)
            for index, case in enumerate(cases)
            if not force and not tasks[index].source.problem and out.is_finished(case)
        }
        todo = [index for index in range(len(cases)) if index not in outcomes]
        given = [path for task in tasks for path in task.given.values()]
        _protect([*(source.path for source in sources), *given, *job.other_inputs()], out, [cases[at] for at in todo])
        bar = Progress(len(todo), shown=progress)

        def finish(position: int, ending: Ending) -> None:
            index = todo[position]
            outcomes[index] = _finish(out, cases[index], sources[index], ending)
            (ended or bar.ended)(outcomes[index])

        try:
            waiting = [tasks[index] for index in todo]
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
    return [replace(outcomes[index], input=str(source)) for index, source in enumerate(sources)]


def _cases(job: Job, sources: list[Source], secret: Secret) -> list[Receipt]:
    """A case is known by its path, and by its study too only where several lie in one folder."""
    sharing = Counter(map(str, sources))
    cases = []
    for source in sources:
        owner = digest([job.command, str(source), source.study if sharing[str(source)] > 1 else ""])
        state = digest([source.study, source.fingerprint()])
        case = Receipt(name=source.name, owner=owner, recipe="", input=str(source.path), source=state)
        if job.anonymous:
            owner = secret.sign(owner)
            case = replace(case, name=f"case-{owner[:10]}", owner=owner, input="")
        cases.append(case)
    return cases


def _plan(out: Output, recipe: str, case: Receipt, source: Source, masks: Matched) -> tuple[Receipt, Task]:
    """Choose a case's masks. An edit goes before a given mask, unless that is another than when the edit was made."""
    earlier, changed = out.edits(case, source)
    problems = [source.problem, *(found for found in masks.values() if isinstance(found, str))]
    problems += [
        f"{first.parent}: {first.name} and {others[0].name} both change the {name} mask. Move one of them away."
        for name, (first, *others) in changed.items()
        if others
    ]
    given = {
        name: path
        for name, path in masks.items()
        if isinstance(path, Path) and path.resolve() not in map(Path.resolve, changed.get(name, ()))
    }
    digests = {name: _mask_digest(path) for name, path in given.items()}
    case = replace(
        case,
        recipe=digest([recipe, case.source, digests]),
        given=digests,
        edits={path.name: checksum(path) for paths in changed.values() for path in paths},
    )
    task = Task(source=replace(source, problem=next(filter(None, problems), None)), given=given)
    if earlier is None:
        return case, task
    edits = {
        name: Edit(path=paths[0], record=earlier.masks[name])
        for name, paths in changed.items()
        if name not in digests or digests[name] == earlier.given.get(name)
    }
    remembered = {name: value for name, value in earlier.given.items() if name in edits}
    return (
        replace(case, given=remembered | digests, copies=earlier.copies),
        replace(task, edits=edits, drawn_on=None if earlier.source == case.source else earlier.scan),
    )


def _mask_digest(path: Path) -> str:
    try:
        file = File(path)
        return digest(
            [checksum(at.path) for at in (file, *(data_files(file) if file.format in VOLUME_FORMATS else ()))]
        )
    except OSError, InputError:  # Reading it will say what is wrong.
        return ""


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
