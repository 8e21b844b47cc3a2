"""`project` into a folder: a map of each file, made again only when something has changed."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.listing import InputFile, find_inputs, is_folder
from mlpmds_cli.io.files.paths import (
    PathLike,
    file_info,
    is_pipe,
    join,
    local_path,
    locate,
    make_parent,
    without_query,
)
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.project.jobs import FileSummary, Job
from mlpmds_cli.stages.project.rewrite import Totals
from mlpmds_cli.stages.project.stamps import (
    STATE,
    Stamp,
    address,
    addresses,
    covers,
    input_version,
    is_gone,
    read_stamps,
    stamp_path,
)
from mlpmds_cli.stages.project.tasks import Task, run_tasks
from mlpmds_cli.units import format_count, format_names

logger = logging.getLogger(__name__)

_PRUNE_ADVICE = "`prune` deletes those of the folders and patterns that it is given"


class _Inventory(NamedTuple):
    """A folder's stamps by name, and for each input file its address and its map's name."""

    folder: str
    stamps: dict[str, Stamp]
    names: dict[InputFile, str]
    sources: dict[InputFile, str]


def project_folder(
    job: Job, points: Sequence[PathLike], folder: str, workers: Workers, prune: bool
) -> tuple[Totals, FileSummary]:
    """The totals of the files that were projected now, and what became of all the files.

    A file that fails does not hold up the others. The gate judges each map, old or new, by itself.
    """
    job = replace(job, table_format=job.table_format or "parquet")
    for path in points:
        _check_apart(path, folder)
    totals, made = Totals(), dict[str, Stamp]()
    with _one_run_at_a_time(folder):
        # An empty folder is no fault: nothing has arrived yet.
        files, skipped = find_inputs(points, allow_empty=True)
        stamps = read_stamps(folder)
        names = {file: f"{file.stem}.{job.table_format}" for file in files}
        sources = dict(zip(files, addresses(file.path for file in files), strict=True))
        inventory = _Inventory(folder, stamps, names, sources)
        orphans = _orphans(inventory, points)
        doomed = _prunable([stamps[name] for name in orphans], points, files) if prune else {}
        pruned = {name for name, stamp in doomed.items() if _prune(folder, stamp)}
        tasks, failures = _plan(inventory, orphans)
        current = {task.name: task.stamp for task in tasks if task.stamp and _is_current(job, task)}
        stale = [task for task in tasks if task.name not in current]
        with progress("Projecting", len(stale), "files") as advance:
            for outcome in run_tasks(job, stale, workers):
                made |= {stamp.name: stamp for stamp in outcome.stamps}
                totals, failures = totals + outcome.totals, failures + outcome.failures
                advance(len(outcome.stamps) + len(outcome.failures))
    if left := [join(folder, name) for name in sorted(orphans - pruned - {*made})]:
        advice = "delete by hand what is no longer needed" if prune else _PRUNE_ADVICE
        count = format_count(len(left), "map")
        logger.warning("%s without an input: %s; %s.", count, format_names(left), advice)
    for name, stamp in sorted((current | made).items()):
        failures += job.judge(join(folder, name), stamp.outside, stamp.placed)
    counts = len(made), len(current), len(left), len(pruned)
    return totals, FileSummary(len(skipped), failures, *counts)


def _check_apart(path: PathLike, folder: PathLike) -> None:
    if is_pipe(path):
        raise MlpmdsError(f"{folder} is a folder; the map of a pipe needs a file name")
    source, target = (PurePosixPath(local_path(p) or without_query(p)) for p in (path, folder))
    if target.is_relative_to(source):
        raise MlpmdsError(
            f"{folder} is within the input {path}, so the next run would read the maps; "
            "give a folder outside it"
        )
    if not is_folder(path):
        find_inputs(path)  # refuses a mistyped input before a folder is made for it


def _orphans(inventory: _Inventory, points: Sequence[PathLike]) -> set[str]:
    """The maps whose input is gone or unknown, or now has a map of that format by another name."""
    folder, stamps, names, sources = inventory
    wanted, name_of = set(names.values()), {sources[f]: name for f, name in names.items()}

    def is_orphan(name: str, stamp: Stamp) -> bool:
        if new := name_of.get(stamp.input):
            return new != name and PurePosixPath(new).suffix == PurePosixPath(name).suffix
        return is_gone(stamp, points) if stamp.input else name not in wanted

    found = (name for name, stamp in stamps.items() if is_orphan(name, stamp))
    return {name for name in found if file_info(join(folder, name)).is_file}


def _prunable(
    orphans: list[Stamp], points: Sequence[PathLike], files: list[InputFile]
) -> dict[str, Stamp]:
    """By name, the stamps of these inputs. Another input may only be out of reach for now."""
    found: dict[str, Stamp] = {}
    for path in points:
        own = {stamp.name: stamp for stamp in orphans if covers(path, stamp.input)}
        if own and not any(covers(path, address(file.path)) for file in files):
            raise MlpmdsError(
                f"{path} holds no table, as if it were not mounted, so `prune` would delete all "
                "its maps; delete them by hand if that is meant"
            )
        found |= own
    return found


def _prune(folder: str, stamp: Stamp) -> bool:
    """Delete a map and its stamp, unless the file has been changed since it was stamped."""
    paths = join(folder, stamp.name), stamp_path(folder, stamp.name)
    if unchanged := stamp.matches(paths[0]):
        for system, inner in map(locate, paths):
            system.delete_file(inner)
    return unchanged


def _plan(inventory: _Inventory, orphans: set[str]) -> tuple[list[Task], list[str]]:
    """A task for each file, or else the message that its map's name belongs to another."""
    folder, stamps, names, sources = inventory
    here = address(join(folder, STATE))
    # A copy of a folder is not bound to the inputs of the original.
    owners = {n: s.input for n, s in stamps.items() if s.folder == here and n not in orphans}
    tasks, refused = {}, []
    for file, name in names.items():
        source, stamp, output = sources[file], stamps.get(name), join(folder, name)
        if owners.get(name, source) != source and (name in tasks or file_info(output).is_file):
            refused.append(
                f"{file.path} would become {output}, which is the map of {owners[name]}; "
                "rename one of them"
            )
        elif name not in tasks:
            own = stamp if stamp and stamp.input == source else None
            tasks[name], owners[name] = Task(file, folder, name, own, here), source
    return list(tasks.values()), refused


@contextmanager
def _one_run_at_a_time(folder: str) -> Iterator[None]:
    """Wait for any other run into the same local folder. The lock ends with its process."""
    make_parent(path := join(folder, f"{STATE}/lock"))
    local = local_path(path)
    if local is None or os.name != "posix":
        yield
        return
    import fcntl

    with local.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.info("Waiting for another run into %s", folder)
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_current(job: Job, task: Task) -> bool:
    file, folder, name, stamp, _ = task
    with suppress(MlpmdsError, OSError):
        if stamp and (stamp.job, stamp.input_version) == (
            job.fingerprint,
            input_version(file.path),
        ):
            return stamp.matches(join(folder, name))
    return False
