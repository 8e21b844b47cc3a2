"""One pass over a source's points, and a progress bar for long work on a terminal."""

import functools
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from mlpmds_cli.io.points.source import Loader, Part, PointBatch, PointSource, loaders_of
from mlpmds_cli.settings import Workers
from mlpmds_cli.threads import ordered_map

_QUIET_SECONDS = 0.5
_terminal = threading.Lock()
Result = TypeVar("Result")


@contextmanager
def progress(what: str, total: int | None, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """Give a function to call with each amount done. The bar shows once the work proves long.

    Work that is part of other work with a bar gets none of its own.
    """
    wanted = sys.stderr.isatty() and logging.getLogger(__name__).isEnabledFor(logging.INFO)
    wanted = wanted and _terminal.acquire(blocking=False)
    start, done = time.monotonic(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar is not None:
            bar.update(amount)
        elif wanted and time.monotonic() - start > _QUIET_SECONDS:
            from tqdm import tqdm

            style: Any = {"unit": f" {unit}", "unit_scale": unit != "files", "leave": False}
            bar = stack.enter_context(tqdm(desc=what, total=total, initial=done, **style))

    with ExitStack() as stack:
        if wanted:
            stack.callback(_terminal.release)
        yield advance


def scan(
    source: PointSource, function: Callable[[PointBatch], Result], workers: Workers
) -> Iterator[Result]:
    """`function` of each batch, in order. Only the columns that the options name are read."""
    results: Iterator[tuple[int, Result]]
    if workers.scheduler is None:
        results = _scan_parts(source.parts(), function, workers.jobs)
    else:
        from mlpmds_cli.stages.runtime.cluster import cluster_map

        task = functools.partial(_scan_part, function)
        lists = cluster_map(task, source.shared_parts(), workers.scheduler)
        results = (result for each in lists for result in each)
    with progress("Reading", source.row_count) as advance:
        for rows, result in results:
            advance(rows)
            yield result


def _scan_parts(
    parts: Sequence[Part], function: Callable[[PointBatch], Result], jobs: int | None
) -> Iterator[tuple[int, Result]]:
    def apply(loader: Loader) -> tuple[int, Result]:
        batch = loader()
        return batch.counts.rows_read, function(batch)

    return ordered_map(apply, loaders_of(parts), jobs)


def _scan_part(function: Callable[[PointBatch], Result], part: Part) -> list[tuple[int, Result]]:
    return list(_scan_parts([part], function, jobs=1))
