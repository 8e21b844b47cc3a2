"""The stages that learn from a table of measured distances."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from mlpmds_cli.arrays import Bools
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import load_model
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.artifacts.samples import PRECOMPUTED, Origin, embedding_details
from mlpmds_cli.io.files.paths import PathLike
from mlpmds_cli.io.files.streams import all_or_none, check_outputs
from mlpmds_cli.io.formats.columns import text_column, to_arrow, to_table
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.io.matrices.directed import DistanceTable, TableFacts
from mlpmds_cli.io.matrices.tables import read_distances
from mlpmds_cli.io.points.batches import PointBatch
from mlpmds_cli.io.points.ids import IdIndex, find_id_column, rows_in_order
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.mds.measured import embed_pairs
from mlpmds_cli.mds.metrics import Measured
from mlpmds_cli.mds.objectives import DEFAULT_OBJECTIVE
from mlpmds_cli.mds.pair_loss import Line
from mlpmds_cli.mds.pairs import Doubt
from mlpmds_cli.mds.search import Search
from mlpmds_cli.model.spaces import Travel
from mlpmds_cli.pipeline import Training
from mlpmds_cli.results import as_json, inline, optional
from mlpmds_cli.settings import (
    Destination,
    DistanceOptions,
    MdsSettings,
    ReadOptions,
    SampleSettings,
    TrainSettings,
)
from mlpmds_cli.stages.mds import LayoutFigures, inherited_seed, open_sample, with_positions
from mlpmds_cli.stages.project.stage import MapSummary, check_map
from mlpmds_cli.stages.run import MapJob
from mlpmds_cli.travel.pipeline import Checks, TravelPipeline, check_applicable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableSummary:
    """A layout of a table's items. `undetermined` counts those with each doubt."""

    output: str
    rows: int
    description: str
    distances: TableFacts
    figures: LayoutFigures = inline()
    line: Line | None = inline(default=None)
    determined: int | None = optional()
    undetermined: dict[str, int] | None = optional()
    checks: Checks | None = inline(default=None)


@dataclass(frozen=True)
class TravelSummary:
    distances: TableFacts
    mds: LayoutFigures
    checks: Checks = inline()
    written: MapSummary = inline()
    training: Training = inline()


def mds_precomputed(
    path: PathLike,
    destination: Destination,
    read: ReadOptions,
    columns: Sequence[str],
    search: Search,
    interval: bool,
) -> TableSummary:
    """Write the label and position of each item of a table of distances, and any doubt."""
    check_outputs([output := destination.path], [path])
    output_format(output, destination.table_format)
    table = read_distances(path, read.encoding, columns, read.weight_column)
    embedding, doubts, line = embed_pairs(table.pairs, search, interval)
    if line and not output_format(output, destination.table_format).record:
        log.warning(
            "Only Parquet and NPZ record the line alpha + beta d. From this file `eval` and `plot` "
            "would take the map's distances for d and overstate its error; write .parquet for them."
        )
    log.info("Distances have no north: x is the widest direction, and the map may be mirrored.")
    rows = with_positions(to_table({"label": text_column(table.ids)}), embedding.positions, "")
    # A full matrix fixes every item.
    if table.pairs.missing or table.facts.unit:
        rows = rows.append_column("determined", to_arrow(doubts == Doubt.NONE))
        rows = rows.append_column("doubt", text_column(Doubt.labels()).take(to_arrow(doubts)))
    scaling = replace(search.settings, objective=search.settings.objective or DEFAULT_OBJECTIVE)
    figures = LayoutFigures.of(embedding, scaling, in_metres=False)
    details = {"metric": PRECOMPUTED, "prefix": "", "figures": as_json(figures)}
    details |= as_json(line) if line else {}
    record = Record("embedding", {"mds": asdict(scaling)}, search.seed, details)
    write_table(output, rows, record, destination.table_format)
    count, marks = len(doubts), (int(np.sum(doubts == Doubt.NONE)), Doubt.tally(doubts))
    return TableSummary(str(output), count, f"{count:,} items", table.facts, figures, line, *marks)


def mds_measured(
    points: Sequence[PathLike],
    destination: Destination,
    read: ReadOptions,
    measured: DistanceOptions,
    scaling: MdsSettings,
    seed: int | None,
    jobs: int | None,
) -> TableSummary:
    """Write the rows that a table of distances names, with their positions."""
    _check_options(read, scaling)
    check_outputs([destination.path], [*points, measured.distances])
    source, _, before = open_sample(points, read)
    check_map(source, destination, scaling.dim)
    seed = inherited_seed(seed, before)
    pipeline = TravelPipeline(Travel(Measured), seed, jobs)
    table, rows, known = _join(source, read, measured, source.schema.names, jobs)
    embedding, checks = pipeline.measure(
        rows.coordinates[:2, known], table.pairs.among(known), scaling
    )
    assert rows.table is not None
    placed = rows.table.filter(to_arrow(known))
    figures = LayoutFigures.of(embedding, scaling, in_metres=False)
    details = embedding_details(
        Measured.name, destination.prefix, as_json(figures), Origin(), source
    )
    record = Record("embedding", {"mds": pipeline.recorded(scaling)}, seed, details)
    placed = with_positions(placed, embedding.positions, destination.prefix)
    write_table(destination.path, placed, record, destination.table_format)
    about = str(destination.path), len(placed), f"{len(placed):,} places"
    return TableSummary(*about, table.facts, figures, checks=checks)


def run_measured(
    job: MapJob,
    measured: DistanceOptions,
    sampling: SampleSettings,
    scaling: MdsSettings,
    training: TrainSettings,
    align_to: PathLike | None,
) -> TravelSummary:
    """Learn from the rows that a table of distances names, and place every row."""
    _check_options(job.read, sampling, scaling, training)
    source = job.open(scaling.dim, measured.distances, align_to)
    earlier = None if align_to is None else load_model(align_to)
    pipeline = TravelPipeline(Travel(Measured), job.seed, job.workers.jobs, earlier)
    pipeline.check(scaling.dim)
    table, rows, known = _join(source, job.read, measured, (), job.workers.jobs)
    model, embedding, checks, trained = pipeline.learn_measured(
        rows.coordinates[:2, known], table.pairs.among(known), scaling, training
    )
    figures = LayoutFigures.of(embedding, scaling, in_metres=False)
    with all_or_none():
        written = job.write(source, model, rows.counts)
    return TravelSummary(table.facts, figures, checks, written, trained)


def _check_options(read: ReadOptions, *settings: object) -> None:
    check_applicable(*settings)
    if read.weight_column:
        raise MlpmdsError("with `distances`, weigh pairs in that table, not by `weight_column`")
    if read.features or read.alt_column:
        raise MlpmdsError("`distances` are between places; leave out `features` and `alt_column`")


def _join(
    source: PointSource,
    read: ReadOptions,
    measured: DistanceOptions,
    carry: Sequence[str],
    jobs: int | None,
) -> tuple[DistanceTable, PointBatch, Bools]:
    """The table, the row of each of its items, and which of those there is to learn from."""
    assert measured.distances is not None
    table = read_distances(measured.distances, read.encoding, measured.pair_columns)
    if table.labelled:
        column = find_id_column(source.schema.names, measured.id_column, source.name)
        rows = IdIndex(table.ids, table.name).rows(source, column, carry, jobs)
    else:
        rows = rows_in_order(source, table, carry)
    return table, rows, table.known(rows.usable)
