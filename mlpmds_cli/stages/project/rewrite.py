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
from mlpmds_cli.io.points.batches import RowCounts
from mlpmds_cli.io.points.parts import Loader, Part, loaders_of
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.project.additions import Addition
from mlpmds_cli.threads import ordered_map

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Totals:
    """The rows read, and the counts of `Added`."""

    counts: RowCounts = field(default_factory=RowCounts)
    placed: int = 0
    outside: int = 0
    beyond: int = 0
    changed: ChangedCells = field(default_factory=ChangedCells)

    def __add__(self, other: "Totals") -> "Totals":
        placed, outside = self.placed + other.placed, self.outside + other.outside
        beyond, changed = self.beyond + other.beyond, self.changed + other.changed
        return Totals(self.counts + other.counts, placed, outside, beyond, changed)


@dataclass(frozen=True)
class Rewrite:
    """How to write an output of this schema.

    Its first `copied` columns are left to the writer to copy, and the next up to `carried` are
    read and written as values. `addition` makes the rest.
    """

    addition: Addition
    schema: pa.Schema
    table_format: Format
    copied: int
    carried: int

    def write(self, writer: Writer, parts: Sequence[Part], jobs: int | None) -> Iterator[Totals]:
        """Append the rows of these parts, and give the totals of each piece."""
        fields = list(self.schema)
        carry, added = pa.schema(fields[self.copied : self.carried]), fields[self.carried :]

        def extend(loader: Loader) -> tuple[Any, Totals]:
            batch = loader()
            assert batch.table is not None
            columns, placed, outside, beyond = self.addition(batch)
            schema = pa.schema([*batch.table.schema, *added])
            table = pa.Table.from_arrays([*batch.table.columns, *columns], schema=schema)
            return writer.encode(table), Totals(batch.counts, placed, outside, beyond)

        spans = [(part.file.reader, part.span) for part in parts]
        return writer.extend(ordered_map(extend, loaders_of(parts, carry), jobs), spans, jobs)

    def write_part(self, task: tuple[Part, str]) -> Totals:
        """Write one part to a file of its own, for `append_part`."""
        part, path = task
        table_format = self.table_format if self.table_format.joinable else PARQUET
        with open_writer(path, self.schema, table_format, part=True) as writer:
            writer.copied = self.copied
            totals = sum(self.write(writer, [part], jobs=1), Totals())
        return replace(totals, changed=writer.changed)


def rewrite(
    source: PointSource,
    addition: Addition,
    schema: pa.Schema,
    output: PathLike,
    table_format: Format,
    workers: Workers,
) -> Totals:
    """Write the source's columns and then the addition's, which together make `schema`."""
    result = Totals()
    with (
        open_writer(output, schema, table_format) as writer,
        progress("Projecting", source.row_count) as advance,
    ):
        readers = [file.reader for file in source.files]
        writer.expect(readers, source.schema, all_rows=not source.files[0].conditions)
        plan = Rewrite(addition, schema, table_format, writer.copied, len(source.schema))
        if workers.scheduler is None:
            pieces = plan.write(writer, source.parts(), workers.jobs)
        else:
            pieces = _write_on_cluster(plan, writer, source, output, workers.scheduler)
        for totals in pieces:
            advance(totals.counts.rows_read)
            result += totals
    result += Totals(changed=writer.changed)
    if note := result.changed.describe():
        logger.info(note)
    return result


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
