"""Write a source's rows again with columns added, on threads or on a cluster."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from mlpmds_cli.io.files.paths import join
from mlpmds_cli.io.files.streams import PathLike, scratch_folder
from mlpmds_cli.io.formats.flat import ChangedCells
from mlpmds_cli.io.formats.registry import PARQUET, Format
from mlpmds_cli.io.formats.writers import Writer, open_writer
from mlpmds_cli.io.points.batches import PointBatch, RowCounts
from mlpmds_cli.io.points.parts import Loader, Part, loaders_of
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.progress import progress
from mlpmds_cli.results import Counts
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.project.additions import Addition
from mlpmds_cli.threads import ordered_map, thread_count

logger = logging.getLogger(__name__)

# By default. A thread that holds every column of its rows, not just the new ones, takes 65 MB.
_MOST_THREADS = 4


@dataclass(frozen=True)
class Totals(Counts):
    """The rows read, and the counts of `Added`."""

    counts: RowCounts = field(default_factory=RowCounts)
    placed: int = 0
    outside: int = 0
    beyond: int = 0
    changed: ChangedCells = field(default_factory=ChangedCells)


@dataclass(frozen=True)
class Rewrite:
    """How to write an output of this `schema`: the `carried` columns, and then the addition's.

    The first `copied` columns are left to the writer to copy. The others are read as values.
    """

    addition: Addition
    carried: pa.Schema
    schema: pa.Schema
    table_format: Format
    copied: int = 0

    def extend(self, batch: PointBatch) -> tuple[pa.Table, Totals]:
        """The batch's table with the new columns."""
        assert batch.table is not None
        columns, placed, outside, beyond = self.addition(batch)
        added = map(self.schema.field, range(len(self.carried), len(self.schema)))
        schema = pa.schema([*batch.table.schema, *added])
        table = pa.Table.from_arrays([*batch.table.columns, *columns], schema=schema)
        return table, Totals(batch.counts, placed, outside, beyond)

    def write(self, writer: Writer, parts: Sequence[Part], jobs: int | None) -> Iterator[Totals]:
        """Append the rows of these parts, and give the totals of each piece."""

        def encode(loader: Loader) -> tuple[Any, Totals]:
            table, totals = self.extend(loader())
            return writer.encode(table), totals

        loaders = loaders_of(parts, pa.schema(list(self.carried)[self.copied :]))
        spans = [(part.file.reader, part.span) for part in parts]
        return writer.extend(ordered_map(encode, loaders, jobs), spans, jobs)

    def write_batch(self, batch: PointBatch, output: PathLike) -> Totals:
        """Write a file of only these rows."""
        table, totals = self.extend(batch)
        with open_writer(output, self.schema, self.table_format) as writer:
            writer.expect([], self.carried, all_rows=False)
            writer.append(writer.encode(table))
        return _with_changes(totals, writer)

    def write_part(self, task: tuple[Part, str]) -> Totals:
        """Write one part to a file of its own, for `append_part`."""
        part, path = task
        table_format = self.table_format if self.table_format.joinable else PARQUET
        with open_writer(path, self.schema, table_format, part=True) as writer:
            writer.copied = self.copied
            totals = sum(self.write(writer, [part], jobs=1), Totals())
        return replace(totals, changed=writer.changed)


def rewrite(source: PointSource, plan: Rewrite, output: PathLike, workers: Workers) -> Totals:
    """Write all the source's rows."""
    result = Totals()
    with (
        open_writer(output, plan.schema, plan.table_format) as writer,
        progress("Projecting", source.row_count) as advance,
    ):
        readers = [file.reader for file in source.files]
        writer.expect(readers, plan.carried, all_rows=not source.files[0].conditions)
        plan = replace(plan, copied=writer.copied)
        if workers.scheduler is None:
            jobs = workers.jobs if plan.copied else thread_count(workers.jobs, _MOST_THREADS)
            pieces = plan.write(writer, source.parts(), jobs)
        else:
            pieces = _write_on_cluster(plan, writer, source, output, workers.scheduler)
        for totals in pieces:
            advance(totals.counts.rows_read)
            result += totals
    return _with_changes(result, writer)


def _with_changes(totals: Totals, writer: Writer) -> Totals:
    totals += Totals(changed=writer.changed)
    if note := totals.changed.describe():
        logger.info(note)
    return totals


def _write_on_cluster(
    plan: Rewrite, writer: Writer, source: PointSource, output: PathLike, scheduler: str
) -> Iterator[Totals]:
    from mlpmds_cli.stages.runtime.cluster import cluster_map

    parts = source.shared_parts()
    with scratch_folder(output) as folder:
        tasks = [(part, join(folder, str(index))) for index, part in enumerate(parts)]
        results = cluster_map(plan.write_part, tasks, scheduler)
        for (_, path), totals in zip(tasks, results, strict=True):
            writer.append_part(path)
            yield totals
