"""The columns that `project` adds to each batch of rows."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, read_record
from mlpmds_cli.io.artifacts.samples import column_choices, map_columns
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.paths import input_name, is_pipe
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.formats.parquet.geoparquet import (
    LOCAL_METRES,
    encode_points,
    with_geometry_column,
)
from mlpmds_cli.io.points.axes import MAP_GEOMETRY
from mlpmds_cli.io.points.batches import PointBatch
from mlpmds_cli.io.points.names import match_column
from mlpmds_cli.io.points.source import PointSource, open_files
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.projection import ExactCrs, Placing, Tissot, tissot
from mlpmds_cli.settings import EDGE_TOLERANCE, ReadOptions

EARTH_GEOMETRY = "earth_geometry"


class Added(NamedTuple):
    """New columns; how many rows had a point, and how many of those are outside the domain.

    Some of the last may be `beyond` the range of a designed map, and get no position.
    """

    columns: list[pa.Array]
    placed: int
    outside: int
    beyond: int = 0


class Addition(Protocol):
    """A way to apply a model: which columns it reads, which it adds, and the output's record."""

    @property
    def model(self) -> Model: ...

    @property
    def adds_geometry(self) -> bool: ...

    def open(self, files: list[InputFile], read: ReadOptions, once: bool = False) -> PointSource:
        """The files, read for the columns that this takes."""

    def record(self, source: PointSource) -> Record:
        """What the output says of how it was made."""

    def extend(self, schema: pa.Schema) -> pa.Schema:
        """The schema with the new columns at its end."""

    def __call__(self, batch: PointBatch, /) -> Added:
        """The new columns of these rows."""


@dataclass(frozen=True)
class Forward:
    """Positions on the map. With a `crs`, in PROJJSON, they are added as geometry too."""

    model: Model = field(repr=False)
    prefix: str = ""
    distortion: bool = False
    crs: dict[str, Any] | None = None
    tolerance: float = field(default=EDGE_TOLERANCE, kw_only=True)

    @property
    def adds_geometry(self) -> bool:
        return self.crs is not None

    def open(self, files: list[InputFile], read: ReadOptions, once: bool = False) -> PointSource:
        space = self.model.space
        if read.features and len(read.features) != len(space.features):
            wanted = ", ".join(space.features) or "latitude and longitude"
            raise MlpmdsError(f"`features` names {len(read.features)}; the model maps {wanted}")
        if read.alt_column and not space.altitude:
            raise MlpmdsError("the model was learned without altitude; leave `alt_column` out")
        features, altitude = read.features or space.features, read.alt_column or space.altitude
        return open_files(files, replace(read, features=features, alt_column=altitude), once=once)

    def record(self, source: PointSource) -> Record:
        columns = column_choices(source)
        weights = columns["weight_column"] or self.model.facts.get("weighted_by")
        weights = weights and match_column(weights, source.schema.names)
        return _map_record(self.model, prefix=self.prefix, columns=columns, weight_column=weights)

    def extend(self, schema: pa.Schema) -> pa.Schema:
        fields = [(name, pa.float64()) for name in map_columns(self.model.dim)]
        fields.append(("in_domain", pa.bool_()))
        if self.distortion:
            fields += [(name, pa.float64()) for name in Tissot._fields]
        if self.crs is None:
            return extended(schema, fields, self.prefix)
        schema = extended(schema, [*fields, (MAP_GEOMETRY, pa.binary())], self.prefix)
        about = {"geometry_types": ["Point"], "crs": self.crs}
        return with_geometry_column(schema, self.prefix + MAP_GEOMETRY, about)

    def __call__(self, batch: PointBatch) -> Added:
        positions, inside = _where_given(self.model.project, batch.coordinates)
        given, placed = ~np.isnan(batch.coordinates[0]), ~np.isnan(positions[0])
        columns = [*(to_arrow(values, placed) for values in positions), to_arrow(inside, given)]
        if self.distortion:
            measures = _where_given(self._distortion, batch.coordinates)[0]
            columns += [to_arrow(values, placed) for values in measures]
        if self.crs is not None:
            columns.append(encode_points(positions, placed))
        counted = given, given & ~inside, given & ~placed
        return Added(columns, *(int(np.count_nonzero(rows)) for rows in counted))

    def _distortion(self, coordinates: Floats) -> tuple[Floats, Bools]:
        values = np.stack(tissot(self.model.projection, coordinates))
        return values, np.isfinite(values[0])


@dataclass(frozen=True)
class Backward:
    """Latitude and longitude from positions on the map."""

    model: Model = field(repr=False)
    prefix: str = ""
    adds_geometry: bool = False
    tolerance: float = field(default=EDGE_TOLERANCE, kw_only=True)

    def open(self, files: list[InputFile], read: ReadOptions, once: bool = False) -> PointSource:
        source = self._open(files, read, once)
        for file in source.files:
            if file.axes.has_shapes:
                from mlpmds_cli.stages.project.declared_crs import check_column

                check_column(self.model, file.reader, file.axes.names[0])
        return source

    def _open(self, files: list[InputFile], read: ReadOptions, once: bool) -> PointSource:
        if read.features:
            source = open_files(files, read, once=once)
            if len(read.features) != 2 and not source.has_shapes:
                raise MlpmdsError(
                    "with `inverse`, `features` names the map's x and y columns, or its geometry"
                )
            return source
        record = None if is_pipe(files[0].path) else read_record(files[0].path)
        axes = map_columns(2, str(record.details.get("prefix", "")) if record else "")
        source = open_files(files, replace(read, features=tuple(axes)), once=once)
        for file in source.files:
            made_by = file.record and file.record.details.get("model")
            if made_by and made_by != self.model.digest:
                raise MlpmdsError(
                    f"{input_name(file.path)} is the map of another model; give that one, or name "
                    "the columns with `features=map_x,map_y` to use this one all the same"
                )
        return source

    def record(self, source: PointSource) -> Record:
        return source.record or _map_record(self.model, prefix="")

    def extend(self, schema: pa.Schema) -> pa.Schema:
        fields = [("map_latitude", pa.float64()), ("map_longitude", pa.float64())]
        if not self.adds_geometry:
            return extended(schema, fields, self.prefix)
        schema = extended(schema, [*fields, (EARTH_GEOMETRY, pa.binary())], self.prefix)
        about = {"geometry_types": ["Point"]}
        return with_geometry_column(schema, self.prefix + EARTH_GEOMETRY, about)

    def __call__(self, batch: PointBatch) -> Added:
        coordinates, inside = _where_given(self.model.projection.inverse, batch.coordinates)
        placed = ~np.isnan(coordinates[0])
        columns = [to_arrow(values, placed) for values in coordinates]
        if self.adds_geometry:
            columns.append(encode_points(coordinates[::-1], placed))
        given = ~np.isnan(batch.coordinates[0])
        return Added(columns, int(np.count_nonzero(given)), int(np.count_nonzero(given & ~inside)))


def own_crs(model: Model) -> dict[str, Any]:
    """The CRS of a map, in PROJJSON. That of a learned one needs a mesh, so it is plain metres."""
    if isinstance(model.projection, ExactCrs):
        return model.projection.named_crs(model.crs_name).to_json_dict()
    return LOCAL_METRES | {"name": model.crs_name}


def _map_record(model: Model, **details: object) -> Record:
    about: dict[str, Any] = {
        "model": model.digest,
        "metric": model.space.metric.name,
        "features": list(model.space.features),
    }
    about |= {"altitude": model.space.altitude, **details}
    return Record("map", model.settings, model.seed, about)


def _where_given(function: Placing, points: Floats) -> tuple[Floats, Bools]:
    """Spend nothing on rows without coordinates, which may be most of a table."""
    given = ~np.isnan(points[0])
    if given.all():
        return function(points)
    found, marked = function(np.ascontiguousarray(points[:, given]))
    values, marks = np.full((len(found), len(given)), np.nan), np.zeros_like(given)
    values[:, given], marks[given] = found, marked
    return values, marks


def extended(schema: pa.Schema, fields: list[tuple[str, pa.DataType]], prefix: str) -> pa.Schema:
    return pa.schema([*schema, *((prefix + name, kind) for name, kind in fields)], schema.metadata)
