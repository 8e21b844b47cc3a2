"""Samples and embeddings as tables."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import record_of
from mlpmds_cli.io.formats.columns import to_table
from mlpmds_cli.io.formats.readers import open_reader
from mlpmds_cli.io.points.axes import is_header
from mlpmds_cli.io.points.source import PointBatch, PointSource
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import ReadOptions

WEIGHT, RADIUS = "weight", "cell_radius"
_PLACES = ("latitude", "longitude", "altitude")


def sample_table(sample: Sample, features: tuple[str, ...]) -> pa.Table:
    """Latitude, longitude and any altitude, or the features; then the weight and the radius."""
    if clashes := {WEIGHT, RADIUS} & set(features):
        features = tuple(f"feature_{name}" if name in clashes else name for name in features)
    columns = dict(zip(features or _PLACES, sample.coordinates, strict=False))
    return to_table(columns | {WEIGHT: sample.weights, RADIUS: sample.radii})


def sample_options(path: str, read: ReadOptions) -> ReadOptions | None:
    """How to read a file if it is a sample. Text keeps no record, so its columns must tell."""
    schema = open_reader(path, read.encoding, functools.partial(is_header, read)).schema
    if schema.names[-2:] != [WEIGHT, RADIUS]:
        return None
    options = ReadOptions(weight_column=WEIGHT, include_zero=True, encoding=read.encoding)
    axes, record = tuple(schema.names[:-2]), record_of(schema, path)
    features = record.details.get("features") if record else read.features
    if axes in (_PLACES[:2], _PLACES) and not features:
        return replace(options, alt_column=axes[2] if len(axes) > 2 else None)
    return replace(options, features=axes)


def column_choices(source: PointSource) -> dict[str, Any]:
    """The options by which a later stage finds the same points in a map or an embedding.

    Columns that were found by their usual names are named too, since added ones may resemble them.
    """
    read, axes = source.files[0].options, source.files[0].axes
    if axes.pair and all(file.axes == axes for file in source.files):
        read = replace(read, lat_column=axes.columns[0], lon_column=axes.columns[1])
    return {name: value for name, value in vars(read).items() if name not in ("where", "encoding")}


def pulling_weights(batch: PointBatch, source: PointSource) -> np.ndarray:
    """Each row's weight, zero for a row that is not to be learned from."""
    weights = np.where(batch.usable, 1.0 if batch.weights is None else batch.weights, 0.0)
    if not weights.any():
        raise nothing_to_learn(source, batch.counts.describe())
    return weights


def nothing_to_learn(source: PointSource, rows: str) -> MlpmdsError:
    return MlpmdsError(f"{source.name} has no point to learn from: {rows}")
