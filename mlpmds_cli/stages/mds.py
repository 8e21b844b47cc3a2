"""Exact MDS of every row of a table, or of a distance matrix."""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.artifacts.samples import (
    RADIUS,
    WEIGHT,
    column_choices,
    pulling_weights,
    sample_options,
)
from mlpmds_cli.io.files.listing import list_inputs
from mlpmds_cli.io.files.streams import PathLike, check_outputs
from mlpmds_cli.io.formats.columns import text_column, to_arrow, to_table
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.mds.embed import Embedding, embed_matrix, embed_points
from mlpmds_cli.model.learning import resolve_metric
from mlpmds_cli.settings import (
    DEFAULT_SEED,
    MOST_POINTS,
    Destination,
    MdsSettings,
    ReadOptions,
    Workers,
)
from mlpmds_cli.stages.project.additions import map_columns
from mlpmds_cli.stages.project.stage import check_map
from mlpmds_cli.stages.runtime.progress import progress
from mlpmds_cli.stages.runtime.scan import scan

log = logging.getLogger(__name__)


def mds(
    points: Sequence[PathLike],
    output: PathLike,
    read: ReadOptions,
    scaling: MdsSettings,
    seed: int | None,
    jobs: int | None,
    table_format: str | None = None,
    prefix: str = "",
) -> dict[str, Any]:
    """Write a table with each row's position added. Gives the summary."""
    check_outputs([output], points)
    weighted_by = read.weight_column
    source, read, origin = _open(points, read)
    scaling = resolve_metric(scaling, not read.features)
    check_map(source, Destination(output, table_format, prefix), scaling.dim)
    seed = origin.seed or DEFAULT_SEED if seed is None else seed

    _check_size(source, jobs)
    batch = source.read()
    located = ~np.isnan(batch.coordinates[0])
    weights = pulling_weights(batch, source)[located]
    embedding = lay_out(batch.coordinates[:, located], weights, scaling, read, seed, jobs)
    positions = np.full((scaling.dim, len(located)), np.nan)
    positions[:, located] = embedding.positions
    table = batch.table
    assert table is not None
    for name, values in zip(map_columns(scaling.dim, prefix), positions, strict=True):
        table = table.append_column(name, to_arrow(values, located))

    figures = embedding_figures(embedding, scaling, in_metres=not read.features)
    details = {
        "metric": scaling.metric,
        "features": origin.details.get("features", read.features),
        "altitude": origin.details.get("altitude", read.alt_column),
        "weight_column": read.weight_column,
        "weighted_by": origin.details.get("weighted_by", weighted_by),
        "prefix": prefix,
        "columns": column_choices(source),
        "radii": RADIUS in source.schema.names and read.weight_column == WEIGHT,
        "figures": figures,
    }
    record = Record("embedding", origin.settings | {"mds": asdict(scaling)}, seed, details)
    write_table(output, table, record, table_format)
    counts = batch.counts
    return {"output": str(output), **vars(counts), **figures, "description": counts.describe()}


def lay_out(
    coordinates: Floats,
    weights: Floats,
    scaling: MdsSettings,
    read: ReadOptions,
    seed: int,
    jobs: int | None,
) -> Embedding:
    """`embed_points`, with a count of its pairs on a terminal."""
    with progress("MDS", None, "pairs") as advance:
        return embed_points(coordinates, weights, scaling, not read.features, seed, jobs, advance)


def _check_size(source: PointSource, jobs: int | None) -> None:
    """Refuse too many rows as soon as they are seen, not after reading them all."""
    counts = scan(source, lambda batch: batch.counts.rows, Workers(jobs))
    if any(rows > MOST_POINTS for rows in itertools.accumulate(counts)):
        raise MlpmdsError(
            f"{source.name} has over {MOST_POINTS:,} rows, the most for exact MDS; "
            "give it a sample, or use `mlpmds run`"
        )


def _open(points: Sequence[PathLike], read: ReadOptions) -> tuple[PointSource, ReadOptions, Record]:
    """The source, the options that it was opened with, and its record if it is a sample."""
    if as_sample := sample_options(list_inputs(points)[0].path, read):
        if read.where or read.weight_column:
            log.info("A sample has its rows and weights already; their options do not apply.")
        read = as_sample
    source = open_points(points, read)
    record = source.record
    return source, read, record if record and record.kind == "sample" else Record("table")


def mds_precomputed(
    matrix: PathLike,
    output: PathLike,
    encoding: str | None,
    scaling: MdsSettings,
    seed: int | None,
    jobs: int | None,
    table_format: str | None = None,
) -> dict[str, Any]:
    """Write the label and position of each item of a distance matrix. Gives the summary."""
    from mlpmds_cli.io.matrices.distances import read_matrix

    check_outputs([output], [matrix])
    output_format(output, table_format)
    labels, distances = read_matrix(matrix, encoding)
    seed = DEFAULT_SEED if seed is None else seed
    embedding = embed_matrix(distances, scaling, seed, jobs)
    log.info("A matrix has no north: x is the widest direction, and the map may be a mirror image.")
    names = text_column(labels or [str(index) for index in range(len(distances))])
    columns = dict(zip(map_columns(scaling.dim), embedding.positions, strict=True))
    figures = embedding_figures(embedding, scaling, in_metres=False)
    details = {"metric": "precomputed", "prefix": "", "figures": figures}
    record = Record("embedding", {"mds": asdict(scaling)}, seed, details)
    write_table(output, to_table({"label": names} | columns), record, table_format)
    count = len(distances)
    return {"output": str(output), "rows": count, **figures, "description": f"{count:,} items"}


def embedding_figures(
    embedding: Embedding, settings: MdsSettings, in_metres: bool
) -> dict[str, Any]:
    """How good a layout is. It warns of one that is unfinished or has fewer axes than asked for."""
    if not embedding.converged:
        log.warning("MDS stopped at `max_passes` %d before it converged.", settings.max_passes)
    figures: dict[str, Any] = {
        "stress": embedding.stress,
        "rmse_m" if in_metres else "rmse": embedding.rmse,
        "passes": embedding.passes,
        "converged": embedding.converged,
    }
    if settings.objective != "stress":
        name = "sammon_error" if settings.objective == "sammon" else "rms_log_error"
        figures[name] = embedding.objective
    if embedding.eigenvalues is not None:
        figures["eigenvalues"] = embedding.eigenvalues.tolist()
        warn_if_flat(embedding.eigenvalues)
    return figures


def warn_if_flat(eigenvalues: np.ndarray) -> None:
    if (real := np.count_nonzero(eigenvalues)) < len(eigenvalues):
        log.warning(
            "Only %d of the %d leading eigenvalues are above zero; the other axes are all zeros.",
            real,
            len(eigenvalues),
        )
