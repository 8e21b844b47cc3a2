"""`project` into a folder: a map of each file, made again only when something has changed.

Beside the maps, `.mlpmds/` has a stamp for each. It is written after its map and describes the
input, the job and the map itself, so a run that is killed between the two loses only time.
"""

import functools
import hashlib
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files import (
    PathLike,
    absolute,
    atomic_output,
    check_outputs,
    file_version,
    is_pipe,
    local_path,
    locate,
    open_input,
)
from mlpmds_cli.io.listing import InputFile, is_folder, list_inputs, list_tables
from mlpmds_cli.io.paths import join
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.jobs import Job
from mlpmds_cli.stages.progress import progress
from mlpmds_cli.stages.rewrite import Totals
from mlpmds_cli.threads import ordered_map

logger = logging.getLogger(__name__)

_STAMPS = ".mlpmds"
# With fewer files than this, workers share each file; with more, each takes files of its own.
_MANY_FILES = 8


class _Task(NamedTuple):
    file: InputFile
    output: str
    stamp: str


def project_folder(
    job: Job, points: Sequence[PathLike], folder: PathLike, workers: Workers
) -> tuple[Totals, dict[str, Any]]:
    """The totals of the files that were projected now, and what became of all the files.

    A file that fails does not hold up the others.
    """
    job = replace(job, table_format=job.table_format or "parquet")
    tasks = _plan(points, folder, str(job.table_format))
    totals, failures = Totals(), []
    with _one_run_at_a_time(join(folder, _STAMPS)):
        stale = [task for task in tasks if not _is_current(job, task)]
        with progress("Projecting", len(stale), "files") as advance:
            for outcome in _run_all(job, stale, workers):
                if isinstance(outcome, str):
                    failures.append(outcome)
                else:
                    totals += outcome
                advance(1)
    done, unchanged = len(stale) - len(failures), len(tasks) - len(stale)
    return totals, {"files_projected": done, "files_unchanged": unchanged, "failures": failures}


def _plan(points: Sequence[PathLike], folder: PathLike, table_format: str) -> list[_Task]:
    tasks: dict[str, _Task] = {}
    for path in points:
        _check_apart(path, folder)
        # An empty folder is a day without news, and no fault.
        for file in list_tables(path) if is_folder(path) else list_inputs(path):
            stem = PurePosixPath(file.relative.removesuffix(".gz")).with_suffix("")
            name = f"{stem}.{table_format}"
            if name in tasks:
                raise MlpmdsError(
                    f"{tasks[name].file.path} and {file.path} would both become {name}; rename one"
                )
            tasks[name] = _Task(file, join(folder, name), join(folder, f"{_STAMPS}/{name}.stamp"))
    for parent in {task.output.rpartition("/")[0] or "." for task in tasks.values()}:
        _make_folder(parent)
    check_outputs([task.output for task in tasks.values()], [t.file.path for t in tasks.values()])
    return list(tasks.values())


def _check_apart(path: PathLike, folder: PathLike) -> None:
    if is_pipe(path):
        raise MlpmdsError(f"{folder} is a folder; the map of a pipe needs a file name")
    source, target = (PurePosixPath(local_path(each) or each) for each in (path, folder))
    if target.is_relative_to(source):
        raise MlpmdsError(
            f"{folder} is within the input {path}, so the next run would read the maps; "
            "give a folder outside it"
        )


def _make_folder(path: str) -> None:
    system, inner = locate(path)
    system.create_dir(inner)


@contextmanager
def _one_run_at_a_time(stamps: str) -> Iterator[None]:
    """Wait for any other run into the same local folder. The lock ends with its process."""
    _make_folder(stamps)
    local = local_path(stamps)
    if local is None or os.name != "posix":
        yield
        return
    import fcntl

    with (local / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.info("Waiting for another run into %s", local.parent)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _run_all(job: Job, tasks: list[_Task], workers: Workers) -> Iterator[Totals | str]:
    if len(tasks) < _MANY_FILES:
        return (_run(job, workers, task) for task in tasks)
    alone = functools.partial(_run, job, Workers(jobs=1))
    if workers.scheduler is None:
        return ordered_map(alone, tasks, workers.jobs)
    from mlpmds_cli.stages.cluster import cluster_map

    shared = [
        _Task(file._replace(path=absolute(file.path)), absolute(output), absolute(stamp))
        for file, output, stamp in tasks
    ]
    return cluster_map(alone, shared, workers.scheduler)


def _run(job: Job, workers: Workers, task: _Task) -> Totals | str:
    """Project one file and stamp its map; or give the message of its fault."""
    # Taken first, so that a file which grows while it is read counts as changed.
    before = file_version(task.file.path)
    try:
        totals = job.run([task.file], task.output, workers, partitions=False)
        _make_folder(task.stamp.rpartition("/")[0])
        with atomic_output(task.stamp) as stamp:
            stamp.write(_stamp(job, before, task))
    except (MlpmdsError, OSError) as error:
        return str(error) if task.file.path in str(error) else f"{task.file.path}: {error}"
    return totals


def _is_current(job: Job, task: _Task) -> bool:
    with suppress(MlpmdsError), open_input(task.stamp) as stamp:
        return stamp.read() == _stamp(job, file_version(task.file.path), task)
    return False


def _stamp(job: Job, input_version: tuple[int, int], task: _Task) -> bytes:
    facts = json.dumps([job.fingerprint, input_version, file_version(task.output)])
    return hashlib.sha256(facts.encode()).hexdigest().encode()
