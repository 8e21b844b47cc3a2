"""One pass over a source's points."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from mlpmds_cli.io.points.batches import PointBatch
from mlpmds_cli.io.points.parts import Loader, Part, loaders_of
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import Workers
from mlpmds_cli.threads import ordered_map

Result = TypeVar("Result")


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
