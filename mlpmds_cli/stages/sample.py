"""Reduce a table of any size to a small weighted sample, in one pass."""

import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.artifacts.samples import nothing_to_learn, sample_table
from mlpmds_cli.io.files.streams import PathLike, check_outputs
from mlpmds_cli.io.formats.writers import output_format, write_table
from mlpmds_cli.io.points.source import PointBatch, PointSource, RowCounts, open_points
from mlpmds_cli.sampling.samplers import Drawn, Sampler, make_sampler, weighted
from mlpmds_cli.settings import ReadOptions, SampleSettings, Workers
from mlpmds_cli.stages.runtime.scan import scan

log = logging.getLogger(__name__)


def sample(
    points: Sequence[PathLike],
    output: PathLike,
    read: ReadOptions,
    sampling: SampleSettings,
    seed: int,
    workers: Workers,
    table_format: str | None = None,
) -> dict[str, Any]:
    """Write a sample of some files. Gives the summary."""
    check_outputs([output], points)
    output_format(output, table_format)
    drawn, counts = draw(open_points(points, read), read, sampling, seed, workers)
    details = {
        "features": read.features,
        "altitude": read.alt_column,
        "weighted_by": read.weight_column,
        "rows": counts.rows,
    }
    record = Record("sample", {"sample": asdict(sampling)}, seed, details)
    write_table(output, sample_table(drawn.sample, read.features), record, table_format)
    return {
        "output": str(output),
        "points": len(drawn.sample.weights),
        **vars(counts),
        "description": counts.describe(),
    }


def draw(
    source: PointSource, read: ReadOptions, settings: SampleSettings, seed: int, workers: Workers
) -> tuple[Drawn, RowCounts]:
    """The sample of an open source, and the count of each kind of row."""
    sampler = make_sampler(settings, not read.features, seed)
    total, moments = RowCounts(), np.zeros(2)

    def reduced() -> Iterator[Any]:
        nonlocal total, moments
        found = False
        for counts, sums, kept in scan(source, functools.partial(_reduce, sampler), workers):
            total, moments = total + counts, moments + sums
            if kept is not None:
                found = True
                yield kept
        if not found:
            raise nothing_to_learn(source, total.describe())

    drawn = weighted(sampler.finish(reduced()), settings)
    if not moments[1]:
        raise MlpmdsError(f"{source.name}: every weight is too small to square; scale them up")
    log.debug("Sampled %d points", len(drawn.sample.weights))
    return drawn._replace(paired=1 - moments[1] / moments[0] ** 2 or 1.0), total


def _reduce(sampler: Sampler, batch: PointBatch) -> tuple[RowCounts, tuple[float, float], Any]:
    """A batch's counts, the sums of its weights and of their squares, and what is kept."""
    coordinates, weights = batch.coordinates, batch.weights
    if not batch.usable.any():
        return batch.counts, (0, 0), None
    if not batch.usable.all():
        coordinates = coordinates[:, batch.usable]
        weights = None if weights is None else weights[batch.usable]
    count = coordinates.shape[1]
    sums = (count, count) if weights is None else (float(weights.sum()), float(weights @ weights))
    return batch.counts, sums, sampler.reduce(coordinates, weights)
