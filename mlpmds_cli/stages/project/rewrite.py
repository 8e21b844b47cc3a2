"""Write a source's rows again with columns added, on threads or on a cluster."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from mlpmds_cli.io.files.paths import join
from mlpmds_cli.io.files.streams import PathLike, scratch_folder
from mlpmds_cli.io.formats.flat import ChangedCells
from mlpmds_cli.io.formats.parquet.geoparquet import with_true_version
from mlpmds_cli.io.formats.parquet.pandas_record import with_true_dtypes
from mlpmds_cli.io.formats.parquet.splice import (
    Annotations,
    Stored,
    is_safe_to_copy,
    read_annotations,
)
from mlpmds_cli.io.formats.readers import ParquetReader
from mlpmds_cli.io.formats.writers import ParquetWriter, Writer, open_writer
from mlpmds_cli.io.points.source import Loader, Part, PointSource, RowCounts
from mlpmds_cli.settings import Workers
from mlpmds_cli.stages.project.additions import Addition
from mlpmds_cli.stages.runtime.progress import progress
from mlpmds_cli.threads import ordered_map

logger = logging.getLogger(__name__)

# The new columns of a copied row group are held whole, and each chunk costs some Python.
_LONGEST_COPIED_GROUP = 6_000_000
_FEWEST_ROWS_A_GROUP = 16_384
_FEW_GROUPS = 16
_MOST_CHUNKS_A_FILE = 50_000


@dataclass(frozen=True)
class Totals:
    """The rows read, those that got new values, and those of them outside the model's domain."""

    counts: RowCounts = field(default_factory=RowCounts)
    placed: int = 0
    outside: int = 0
    changed: ChangedCells = field(default_factory=ChangedCells)

    def __add__(self, other: "Totals") -> "Totals":
        placed, outside = self.placed + other.placed, self.outside + other.outside
        return Totals(self.counts + other.counts, placed, outside, self.changed + other.changed)


@dataclass(frozen=True)
class Rewrite:
    """How to write an output of this schema.

    Its first `copied` columns come from Parquet as stored bytes, and the next up to `carried` as
    values. `addition` makes the rest.
    """

    addition: Addition
    schema: pa.Schema
    table_format: str
    copied: int
    carried: int

    def write(self, writer: Writer, parts: Sequence[Part], jobs: int | None) -> Iterator[Totals]:
        """Append the rows of these parts, and give the totals of each piece."""
        fields = list(self.schema)
        carry, added = pa.schema(fields[self.copied : self.carried]), fields[self.carried :]
        copying = self.copied > 0 and isinstance(writer, ParquetWriter)

        def extend(loader: Loader) -> tuple[Any, Totals]:
            batch = loader()
            assert batch.table is not None
            columns, placed, outside = self.addition(batch)
            schema = pa.schema([*batch.table.schema, *added])
            table = pa.Table.from_arrays([*batch.table.columns, *columns], schema=schema)
            return table if copying else writer.encode(table), Totals(batch.counts, placed, outside)

        loaders = (loader for part in parts for loader in part.loaders(carry))
        results = ordered_map(extend, loaders, jobs)
        if copying and isinstance(writer, ParquetWriter):
            yield from _join_to_stored(writer, parts, results, jobs)
        for piece, totals in results:
            writer.append(piece)
            yield totals

    def write_part(self, task: tuple[Part, str]) -> Totals:
        """Write one part to a file of its own, for `append_file`."""
        part, path = task
        table_format = "parquet" if self.table_format == "npz" else self.table_format
        with open_writer(path, self.schema, table_format, header=False) as writer:
            totals = sum(self.write(writer, [part], jobs=1), Totals())
        return replace(totals, changed=writer.changed)


def _join_to_stored(
    writer: ParquetWriter,
    parts: Sequence[Part],
    results: Iterator[tuple[pa.Table, Totals]],
    jobs: int | None,
) -> Iterator[Totals]:
    """Write each row group of the input as it is stored, with the new columns beside it."""
    # Writing a group takes so long that the threads would run out of batches meanwhile.
    with ThreadPoolExecutor(1) as aside:
        writing = aside.submit(lambda: None)
        held: list[pa.Table] = []
        for stored, group in _stored_groups(parts):
            rows = stored.rows_in(group)
            while sum(map(len, held)) < rows:
                table, totals = next(results)
                held.append(table)
                yield totals
            table = pa.concat_tables(held)
            held = [table.slice(rows)]
            writing.result()
            writing = aside.submit(writer.append_beside, stored, group, table.slice(0, rows))
            if jobs == 1:
                writing.result()
        writing.result()


def _stored_groups(parts: Sequence[Part]) -> Iterator[tuple[Stored, int]]:
    """The row groups that have rows. A file closes when nothing refers to it any more."""
    for _, same_file in itertools.groupby(parts, lambda part: id(part.file)):
        stored = None
        for part in same_file:
            assert isinstance(part.file.reader, ParquetReader)
            stored = stored or Stored(part.file.reader.open())
            yield from ((stored, group) for group in part.span if stored.rows_in(group))


def rewrite(
    source: PointSource,
    addition: Addition,
    schema: pa.Schema,
    output: PathLike,
    table_format: str,
    workers: Workers,
) -> Totals:
    """Write the source's columns and then the addition's, which together make `schema`."""
    copied, annotations = 0, {}
    if table_format == "parquet":
        copied, annotations = _copyable_columns(source), _shared_annotations(source)
        schema = with_true_version(schema, {path[0].decode() for path in annotations})
        if not copied or len(source.files) > 1:
            schema = with_true_dtypes(schema)
    plan = Rewrite(addition, schema, table_format, copied, len(source.schema))
    result = Totals()
    with (
        open_writer(output, schema, table_format) as writer,
        progress("Projecting", source.row_count) as advance,
    ):
        if isinstance(writer, ParquetWriter):
            writer.annotations = annotations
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
            writer.append_file(path)
            yield totals


def _shared_annotations(source: PointSource) -> Annotations:
    """The annotations on which all the Parquet files that have a column agree."""
    readers = [file.reader for file in source.files if isinstance(file.reader, ParquetReader)]
    shared: Annotations = {}
    for reader in {reader.storage: reader for reader in readers}.values():
        with reader.open() as file:
            for path, annotation in read_annotations(file).items():
                shared[path] = annotation if shared.get(path, annotation) == annotation else {}
    return {path: annotation for path, annotation in shared.items() if annotation}


def _copyable_columns(source: PointSource) -> int:
    """How many of the source's first columns can be copied without decoding them."""
    readers = [file.reader for file in source.files if isinstance(file.reader, ParquetReader)]
    if len(readers) < len(source.files) or source.files[0].conditions:
        return 0
    first, groups = readers[0], [rows for reader in readers for rows in reader.group_rows]
    alike = all(each.storage == first.storage and each.schema == first.schema for each in readers)
    safe = all(is_safe_to_copy(reader.created_by) for reader in readers)
    few = len(groups) <= _FEW_GROUPS + sum(groups) / _FEWEST_ROWS_A_GROUP
    few &= all(len(each.group_rows) * len(each.schema) <= _MOST_CHUNKS_A_FILE for each in readers)
    short = max(groups, default=0) <= _LONGEST_COPIED_GROUP
    leading = source.schema.names[: len(first.schema)] == first.schema.names
    return first.stored_columns if alike and safe and few and short and leading else 0
