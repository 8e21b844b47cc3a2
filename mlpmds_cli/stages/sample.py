"""Reduce a table of any size to a small weighted sample, in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.artifacts.samples import Origin, nothing_to_learn, sample_table
from mlpmds_cli.io.files.paths import PathLike
from mlpmds_cli.io.files.streams import check_outputs
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.io.points.batches import PointBatch, RowCounts, join_batches
from mlpmds_cli.io.points.names import find_column, match_column
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.pipeline import Pipeline, Reduce
from mlpmds_cli.results import inline
from mlpmds_cli.settings import Destination, ReadOptions, SampleSettings, Workers
from mlpmds_cli.stages.runtime.scan import scan


@dataclass(frozen=True)
class SampleSummary:
    output: str
    points: int
    counts: RowCounts = inline()
    description: str = ""


def sample(
    points: Sequence[PathLike],
    destination: Destination,
    read: ReadOptions,
    sampling: SampleSettings,
    seed: int,
    workers: Workers,
    id_column: str | None = None,
) -> SampleSummary:
    """Write a sample of some files."""
    output = destination.path
    check_outputs([output], points)
    output_format(output, destination.table_format)
    rows = SourceScan(source := open_points(points, read), workers)
    names = source.schema.names
    ids = find_column(id_column, names, source.name) if id_column else match_column("id", names)
    drawn = Pipeline(space_of(read.features, None, None), seed).draw(rows, sampling).sample
    details = Origin.of(read).stored() | {"rows": rows.counts.rows}
    record = Record("sample", {"sample": asdict(sampling)}, seed, details)
    table = sample_table(drawn, read.features)
    # The id of a trip is that of neither of its places.
    if ids and ids not in table.column_names and (id_column or len(source.prefixes) == 1):
        from mlpmds_cli.io.points.ids import ids_at

        table = table.append_column(ids, ids_at(source, ids, drawn.coordinates, workers.jobs))
    write_table(output, table, record, destination.table_format)
    return SampleSummary(str(output), len(drawn.weights), rows.counts, rows.counts.describe())


class SourceScan:
    """The pipeline's `Scan` of an open source. After a pass it has the `counts` of the rows."""

    def __init__(self, source: PointSource, workers: Workers) -> None:
        self._source, self._workers, self.counts = source, workers, RowCounts()

    def __call__(self, reduce: Reduce) -> Iterator[Any]:
        self.counts, found = RowCounts(), False
        for counts, kept in scan(self._source, partial(_usable, reduce), self._workers):
            self.counts += counts
            if kept is not None:
                found = True
                yield kept
        if not found:
            raise nothing_to_learn(self._source, self.counts.describe())


def _usable(reduce: Reduce, batch: PointBatch) -> tuple[RowCounts, Any]:
    if batch.other_ends:
        batch = join_batches(batch.ends, None)
    if not batch.usable.any():
        return batch.counts, None
    rows = slice(None) if batch.usable.all() else batch.usable
    weights = None if batch.weights is None else batch.weights[rows]
    if batch.shapes is not None:
        from mlpmds_cli.shapes.spreading import spread

        return batch.counts, reduce(*spread(batch.shapes.take(rows), weights)[:2])
    return batch.counts, reduce(batch.coordinates[:, rows], weights)
