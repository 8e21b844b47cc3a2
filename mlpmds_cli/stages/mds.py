"""Exact MDS of every row of a table, or of a distance matrix."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.artifacts.samples import (
    Origin,
    embedding_details,
    learning_weights,
    map_columns,
    sample_options,
)
from mlpmds_cli.io.files.listing import list_inputs
from mlpmds_cli.io.files.paths import PathLike
from mlpmds_cli.io.files.streams import check_outputs
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.formats.writers import write_table
from mlpmds_cli.io.points.batches import RowCounts
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.mds.embed import Embedding
from mlpmds_cli.mds.objectives import objective_named
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.pipeline import Pipeline
from mlpmds_cli.results import Length, as_json, inline, optional
from mlpmds_cli.settings import (
    DEFAULT_SEED,
    MOST_POINTS,
    Destination,
    MdsSettings,
    ReadOptions,
    Workers,
)
from mlpmds_cli.stages.project.stage import check_map
from mlpmds_cli.stages.runtime.scan import scan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LayoutFigures:
    """How good a layout is. `measured` has the objective's own measure, under its key."""

    stress: float
    rmse: Length
    passes: int
    converged: bool
    measured: dict[str, float | None] = inline()
    eigenvalues: Floats | None = optional()

    @classmethod
    def of(cls, embedding: Embedding, settings: MdsSettings, in_metres: bool) -> "LayoutFigures":
        """It warns of a layout that is unfinished, or has fewer axes than were asked for."""
        _, stress, rmse, value, passes, converged, eigenvalues = embedding
        if not converged:
            log.warning("MDS stopped at `max_passes=%d` before it converged.", settings.max_passes)
        if eigenvalues is not None:
            warn_if_flat(eigenvalues)
        measure = objective_named(settings.objective).measure
        measured = {measure.key: value} if measure else {}
        return cls(stress, Length(rmse, in_metres), passes, converged, measured, eigenvalues)


@dataclass(frozen=True)
class MdsSummary:
    output: str
    rows: int
    description: str
    figures: LayoutFigures = inline()
    counts: RowCounts | None = inline(default=None)


def mds(
    points: Sequence[PathLike],
    destination: Destination,
    read: ReadOptions,
    scaling: MdsSettings,
    seed: int | None,
    jobs: int | None,
) -> MdsSummary:
    """Write a table with each row's position added."""
    check_outputs([destination.path], points)
    source, used, before = open_sample(points, read)
    origin = Origin.restored(
        before.details, Origin.of(used)._replace(weighted_by=read.weight_column)
    )
    space = space_of(used.features, used.alt_column, scaling.metric)
    pipeline = Pipeline(space, inherited_seed(seed, before), jobs)
    check_map(source, destination, scaling.dim)
    _check_size(source, jobs)

    batch = source.read()
    located = ~np.isnan(batch.coordinates[0])
    weights = learning_weights(batch, source)[located]
    embedding = pipeline.lay_out(batch.coordinates[:, located], weights, scaling)
    positions = np.full((scaling.dim, len(located)), np.nan)
    positions[:, located] = embedding.positions
    assert batch.table is not None
    table = with_positions(batch.table, positions, destination.prefix)

    figures = LayoutFigures.of(embedding, scaling, space.has_north)
    details = embedding_details(
        space.metric.name, destination.prefix, as_json(figures), origin, source
    )
    settings = before.settings | {"mds": pipeline.recorded(scaling)}
    record = Record("embedding", settings, pipeline.seed, details)
    write_table(destination.path, table, record, destination.table_format)
    counts = batch.counts
    return MdsSummary(str(destination.path), counts.rows, counts.describe(), figures, counts)


def _check_size(source: PointSource, jobs: int | None) -> None:
    """Refuse too many rows as soon as they are seen, not after reading them all."""
    counts = scan(source, lambda batch: batch.counts.rows, Workers(jobs))
    if any(rows > MOST_POINTS for rows in itertools.accumulate(counts)):
        raise MlpmdsError(
            f"{source.name} has over {MOST_POINTS:,} rows, the most for exact MDS; "
            "give it a sample, or use `mlpmds run`"
        )


def with_positions(table: pa.Table, positions: Floats, prefix: str) -> pa.Table:
    """The table with a column for each axis of (dim, n) positions, null where they are NaN."""
    for name, values in zip(map_columns(len(positions), prefix), positions, strict=True):
        table = table.append_column(name, to_arrow(values, ~np.isnan(values)))
    return table


def open_sample(
    points: Sequence[PathLike], read: ReadOptions
) -> tuple[PointSource, ReadOptions, Record]:
    """The source, the options that it was opened with, and its record if it is a sample."""
    if as_sample := sample_options(list_inputs(points)[0].path, read):
        if read.where or read.weight_column:
            log.info("A sample has its rows and weights already; their options do not apply.")
        read = as_sample
    source = open_points(points, read)
    record = source.record
    return source, read, record if record and record.kind == "sample" else Record("table")


def inherited_seed(seed: int | None, before: Record) -> int:
    """The seed that was given, or else that of the stage before."""
    return before.seed or DEFAULT_SEED if seed is None else seed


def warn_if_flat(eigenvalues: Floats) -> None:
    if (real := np.count_nonzero(eigenvalues)) < len(eigenvalues):
        log.warning(
            "Only %d of the %d leading eigenvalues are above zero; the other axes are all zeros.",
            real,
            len(eigenvalues),
        )
