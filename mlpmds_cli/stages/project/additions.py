"""The columns that `project` adds to each batch of rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.artifacts.samples import column_choices
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.formats.parquet.geoparquet import encode_points, with_geometry_column
from mlpmds_cli.io.points.axes import MAP_GEOMETRY
from mlpmds_cli.io.points.names import match_column
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.model.projection import Model

DISTORTION_COLUMNS = ("scale_max", "scale_min", "scale_area", "angle_distortion")

PointFunction = Callable[[Floats], tuple[Floats, Bools]]


class Added(NamedTuple):
    """New columns; how many rows got values, and how many of those are outside the domain."""

    columns: list[pa.Array]
    placed: int
    outside: int


def map_columns(dim: int, prefix: str = "") -> list[str]:
    """map_x, map_y, map_z, then map_4 and so on."""
    return [f"{prefix}map_{'xyz'[axis] if axis < 3 else axis + 1}" for axis in range(dim)]


def map_record(model: Model, prefix: str, source: PointSource | None = None) -> Record:
    """What a map says of the model that made it, and of the columns of `source` that it shows."""
    about: dict[str, Any] = {
        "model": model.digest,
        "metric": model.metric,
        "features": list(model.features),
        "altitude": model.altitude,
        "prefix": prefix,
    }
    if source is not None:
        columns, learned = column_choices(source), model.facts.get("weighted_by")
        weights = columns["weight_column"] or learned
        about["columns"] = columns
        about["weight_column"] = weights and match_column(weights, source.schema.names)
    return Record("map", model.settings, model.seed, about)


@dataclass(frozen=True)
class Forward:
    """Positions on the map. With a `crs`, in PROJJSON, they are added as geometry too."""

    model: Model = field(repr=False)
    prefix: str = ""
    distortion: bool = False
    crs: dict[str, Any] | None = None

    def extend(self, schema: pa.Schema) -> pa.Schema:
        """The schema with the new columns at its end."""
        fields = [(name, pa.float64()) for name in map_columns(self.model.dim)]
        fields.append(("in_domain", pa.bool_()))
        if self.distortion:
            fields += [(name, pa.float64()) for name in DISTORTION_COLUMNS]
        if self.crs is None:
            return _extended(schema, fields, self.prefix)
        schema = _extended(schema, [*fields, (MAP_GEOMETRY, pa.binary())], self.prefix)
        about = {"geometry_types": ["Point"], "crs": self.crs}
        return with_geometry_column(schema, self.prefix + MAP_GEOMETRY, about)

    def __call__(self, coordinates: Floats) -> Added:
        positions, inside = _where_given(self.model.project, coordinates)
        placed = ~np.isnan(positions[0])
        columns = [to_arrow(values, placed) for values in (*positions, inside)]
        if self.distortion:
            measures = _where_given(self._distortion, coordinates)[0]
            columns += [to_arrow(values, placed) for values in measures]
        if self.crs is not None:
            columns.append(encode_points(positions, placed))
        return Added(
            columns, int(np.count_nonzero(placed)), int(np.count_nonzero(placed & ~inside))
        )

    def _distortion(self, coordinates: Floats) -> tuple[Floats, Bools]:
        from mlpmds_cli.model.distortion import tissot

        measures = tissot(self.model, coordinates)
        values = np.stack([measures[name] for name in DISTORTION_COLUMNS])
        return values, np.isfinite(values[0])


@dataclass(frozen=True)
class Backward:
    """Latitude and longitude from positions on the map."""

    inverse: PointFunction = field(repr=False)
    prefix: str = ""

    def extend(self, schema: pa.Schema) -> pa.Schema:
        fields = [("map_latitude", pa.float64()), ("map_longitude", pa.float64())]
        return _extended(schema, fields, self.prefix)

    def __call__(self, positions: Floats) -> Added:
        coordinates, inside = _where_given(self.inverse, positions)
        placed = ~np.isnan(coordinates[0])
        columns = [to_arrow(values, placed) for values in coordinates]
        given = ~np.isnan(positions[0])
        return Added(columns, int(np.count_nonzero(given)), int(np.count_nonzero(given & ~inside)))


Addition = Forward | Backward


def _where_given(function: PointFunction, points: Floats) -> tuple[Floats, Bools]:
    """Spend nothing on rows without coordinates, which may be most of a table."""
    given = ~np.isnan(points[0])
    if given.all():
        return function(points)
    found, marked = function(np.ascontiguousarray(points[:, given]))
    values, marks = np.full((len(found), len(given)), np.nan), np.zeros_like(given)
    values[:, given], marks[given] = found, marked
    return values, marks


def _extended(schema: pa.Schema, fields: list[tuple[str, pa.DataType]], prefix: str) -> pa.Schema:
    return pa.schema([*schema, *((prefix + name, kind) for name, kind in fields)], schema.metadata)
