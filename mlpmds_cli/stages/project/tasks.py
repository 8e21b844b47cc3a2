"""Make the maps of a folder's files, and stamp them.

A map's stamp is written after it, so a run that is killed between the two loses only time.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.drafts import Draft
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.paths import absolute, file_info, is_uri, join, make_parent
from mlpmds_cli.io.files.streams import (
    check_outputs,
    file_version,
    finish,
    holding_outputs,
    publish,
)
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.project.jobs import Job, MapWriter
from mlpmds_cli.stages.project.overwriting import check_replaceable
from mlpmds_cli.stages.project.rewrite import Totals
from mlpmds_cli.stages.project.stamps import Stamp, input_version, linked_address
from mlpmds_cli.threads import ordered_map

# With fewer files than this, workers share each file; with more, each takes files of its own.
_MANY_FILES = 8
_SMALL_FILE_BYTES = 1 << 16
_SMALL_FILES_AT_ONCE = 64


class Task(NamedTuple):
    """To map a file to `name` in `folder`. `stamp` is that of its own earlier map there.

    `state` is the address of the folder's stamps.
    """

    file: InputFile
    folder: str
    name: str
    stamp: Stamp | None
    state: str

    @property
    def output(self) -> str:
        return join(self.folder, self.name)

    @property
    def is_small(self) -> bool:
        """Whether its time goes on Python and on waiting for the disk, not on rows or a network."""
        with suppress(OSError):  # which is reported when its turn comes
            local = not (is_uri(self.file.path) or is_uri(self.folder))
            return local and Path(self.file.path).stat().st_size < _SMALL_FILE_BYTES
        return False


class Outcome(NamedTuple):
    """The stamps of the maps that were made, their totals, and the message of each fault."""

    stamps: list[Stamp]
    totals: Totals
    failures: list[str]


def run_tasks(job: Job, tasks: list[Task], workers: Workers) -> Iterator[Outcome]:
    """Do them a few at a time. A file that fails does not hold up the others."""
    if len(tasks) < _MANY_FILES:
        yield from (_run(job, workers, [task]) for task in tasks)
        return
    alone = functools.partial(_run, job, Workers(jobs=1))
    if workers.scheduler is not None:
        from mlpmds_cli.stages.runtime.cluster import cluster_map

        shared = [
            [Task(file._replace(path=absolute(file.path)), absolute(folder), name, stamp, state)]
            for file, folder, name, stamp, state in tasks
        ]
        yield from cluster_map(alone, shared, workers.scheduler)
        return
    small: list[Task] = []
    large: list[Task] = []
    for task in tasks:
        (small if task.is_small else large).append(task)
    yield from ordered_map(alone, ([task] for task in large), workers.jobs)
    # On one thread: more would only queue for Python's lock.
    for start in range(0, len(small), _SMALL_FILES_AT_ONCE):
        yield alone(small[start : start + _SMALL_FILES_AT_ONCE])


@dataclass
class _Map:
    """A task's map, through the steps of its making. A step that fails is its last."""

    job: Job
    task: Task
    input_version: Sequence[int] = ()
    totals: Totals = field(default_factory=Totals)
    drafts: Sequence[Draft] = ()

    def prepare(self) -> None:
        file, output = self.task.file, self.task.output
        # Taken first, so that a file which grows while it is read counts as changed.
        self.input_version = input_version(file.path)
        if file_info(output).is_file:
            check_outputs([output], [file.path])
            check_replaceable(self.job, file, output, self.task.stamp)
        else:
            make_parent(output)
            check_outputs([output], [])

    def write(self, writers: dict[InputFile, MapWriter], until_published: ExitStack) -> None:
        with holding_outputs(until_published) as self.drafts:
            self.totals = writers[self.task.file](self.task.output)

    @functools.cached_property
    def stamp(self) -> Stamp:
        task, totals = self.task, self.totals
        whose = task.name, task.state, linked_address(task.file.path), self.job.fingerprint
        versions = self.input_version, [*file_version(task.output)]
        return Stamp(*whose, *versions, totals.placed, totals.outside)


def _run(job: Job, workers: Workers, tasks: Sequence[Task]) -> Outcome:
    """Each step is taken for all the files in turn, so that they wait for the disk in one spell."""
    maps, failures = {task.name: _Map(job, task) for task in tasks}, []

    def for_each(step: Callable[[_Map], None]) -> None:
        for name, each in list(maps.items()):
            try:
                step(each)
            except (MlpmdsError, OSError) as error:
                path = maps.pop(name).task.file.path
                failures.append(str(error) if path in str(error) else f"{path}: {error}")

    for_each(_Map.prepare)
    files = [each.task.file for each in maps.values()]
    writers = dict(zip(files, job.writers(files, workers), strict=True))
    with ExitStack() as until_published:
        for_each(lambda each: each.write(writers, until_published))
        for_each(lambda each: finish(each.drafts))
        for_each(lambda each: publish(each.drafts))
    for_each(lambda each: each.stamp.write(each.task.folder))
    totals = sum((each.totals for each in maps.values()), Totals())
    return Outcome([each.stamp for each in maps.values()], totals, failures)
