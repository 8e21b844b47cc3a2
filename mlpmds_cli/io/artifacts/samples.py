"""Samples and embeddings as tables."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, record_of
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.io.formats.columns import to_table
from mlpmds_cli.io.points.batches import PointBatch
from mlpmds_cli.io.points.file import open_table
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.sampling.cells import Sample
from mlpmds_cli.settings import ReadOptions, settings_from

WEIGHT, RADIUS = "weight", "cell_radius"
PRECOMPUTED = "precomputed"
_OF_THE_INPUT = ("where", "encoding", "delimiter", "skip_rows")
_PLACES = ("latitude", "longitude", "altitude")


class Origin(NamedTuple):
    """The columns of the first table that a sample or an embedding stands for."""

    features: tuple[str, ...] = ()
    altitude: str | None = None
    weighted_by: str | None = None

    @classmethod
    def of(cls, read: ReadOptions) -> "Origin":
        return cls(read.features, read.alt_column, read.weight_column)

    def stored(self) -> dict[str, Any]:
        return {
            "features": self.features,
            "altitude": self.altitude,
            "weighted_by": self.weighted_by,
        }

    @classmethod
    def restored(cls, details: dict[str, Any], otherwise: "Origin") -> "Origin":
        kept = otherwise.stored() | details
        return cls(tuple(kept["features"]), kept["altitude"], kept["weighted_by"])


def map_columns(dim: int, prefix: str = "") -> list[str]:
    """map_x, map_y, map_z, then map_4 and so on."""
    return [f"{prefix}map_{'xyz'[axis] if axis < 3 else axis + 1}" for axis in range(dim)]


def embedding_details(
    metric: str,
    prefix: str,
    figures: dict[str, Any],
    origin: Origin,
    source: PointSource,
) -> dict[str, Any]:
    """What the embedding of a source records."""
    columns = column_choices(source)
    radii = RADIUS in source.schema.names and columns["weight_column"] == WEIGHT
    about = {"weight_column": columns["weight_column"], "prefix": prefix, "columns": columns}
    return {"metric": metric, **origin.stored(), **about, "radii": radii, "figures": figures}


def read_embedding(path: PathLike, record: Record, dim: int) -> tuple[Sample, Floats]:
    """An embedding's points, and their (dim, m) positions."""
    details = record.details
    if details.get("metric") == PRECOMPUTED:
        raise MlpmdsError(
            f"{input_name(path)} comes from a distance matrix, so it has no coordinates "
            "for a network to learn from"
        )
    axes, radii = map_columns(dim, details["prefix"]), [RADIUS] if details["radii"] else []
    source = open_points(path, settings_from(ReadOptions, details["columns"]), [*axes, *radii])
    batch = source.read(carry=False)
    rows, weights = batch.usable, learning_weights(batch, source)
    radius = batch.extra.get(RADIUS, np.zeros(len(rows)))
    sample = Sample(batch.coordinates[:, rows], weights[rows], radius[rows])
    return sample, np.array([batch.extra[name][rows] for name in axes])


def sample_table(sample: Sample, features: tuple[str, ...]) -> pa.Table:
    """Latitude, longitude and any altitude, or the features; then the weight and the radius."""
    if clashes := {WEIGHT, RADIUS} & set(features):
        features = tuple(f"feature_{name}" if name in clashes else name for name in features)
    columns = dict(zip(features or _PLACES, sample.coordinates, strict=False))
    return to_table(columns | {WEIGHT: sample.weights, RADIUS: sample.radii})


def sample_options(path: str, read: ReadOptions) -> ReadOptions | None:
    """How to read a file if it is a sample. Text keeps no record, so its columns must tell."""
    schema = open_table(path, read).schema
    names = schema.names[: -1 if schema.names[-2:-1] == [RADIUS] else None]  # less any ids
    if names[-2:] != [WEIGHT, RADIUS]:
        return None
    options = ReadOptions(weight_column=WEIGHT, include_zero=True, encoding=read.encoding)
    options = replace(options, delimiter=read.delimiter, skip_rows=read.skip_rows)
    axes, record = tuple(names[:-2]), record_of(schema, path)
    features = record.details.get("features") if record else read.features
    if axes in (_PLACES[:2], _PLACES) and not features:
        return replace(options, alt_column=axes[2] if len(axes) > 2 else None)
    return replace(options, features=axes)


def column_choices(source: PointSource) -> dict[str, Any]:
    """The options by which a later stage finds the same points in a map or an embedding.

    Columns that were found by their usual names are named too, since added ones may resemble them.
    """
    read, axes = source.files[0].options, source.files[0].axes
    if len(ends := source.files[0].ends) > 1:
        read = replace(read, ends=tuple(end.axes.choice for end in ends))
    elif any(axes.choice) and all(file.axes == axes for file in source.files):
        read = replace(read, lat_column=axes.choice[0], lon_column=axes.choice[1])
    return {name: value for name, value in vars(read).items() if name not in _OF_THE_INPUT}


def learning_weights(batch: PointBatch, source: PointSource) -> np.ndarray:
    """Each row's weight, zero for a row that is not to be learned from."""
    weights = np.where(batch.usable, 1.0 if batch.weights is None else batch.weights, 0.0)
    if not weights.any():
        raise nothing_to_learn(source, batch.counts.describe())
    return weights


def nothing_to_learn(source: PointSource, rows: str) -> MlpmdsError:
    return MlpmdsError(f"{source.name} has no point to learn from: {rows}")
