"""The columns that `project` adds to rows of lines and polygons."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from mlpmds_cli.arrays import Bools
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.models import MODEL_FILE, packed_model
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.formats.parquet.geoparquet import with_geometry_column
from mlpmds_cli.io.points.axes import MAP_GEOMETRY
from mlpmds_cli.io.points.batches import PointBatch
from mlpmds_cli.io.points.shape_axes import encode_geometry
from mlpmds_cli.io.points.source import PointSource
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.projection import Tissot, tissot
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.shapes.mapping import from_map, inner_places, to_map
from mlpmds_cli.shapes.paths import Geometries
from mlpmds_cli.stages.project.additions import (
    EARTH_GEOMETRY,
    Added,
    Addition,
    Backward,
    Forward,
    extended,
    own_crs,
)


@dataclass(frozen=True)
class _OfShapes:
    """Takes the place of an addition for `points`. A format without geometry gets it `as_text`."""

    points: Forward | Backward
    as_text: bool

    @property
    def model(self) -> Model:
        return self.points.model

    @property
    def adds_geometry(self) -> bool:
        return not self.as_text

    def open(self, files: list[InputFile], read: ReadOptions, once: bool = False) -> PointSource:
        return self.points.open(files, read, once)

    def record(self, source: PointSource) -> Record:
        """With the model, since vertices alone do not say where the inside of a shape went."""
        record = self.points.record(source)
        return replace(record, details=record.details | {MODEL_FILE: packed_model(self.model)})

    def _with_geometry(self, schema: pa.Schema, name: str, **about: Any) -> pa.Schema:
        prefix = self.points.prefix
        if self.as_text:
            return extended(schema, [(name, pa.string())], prefix)
        schema = extended(schema, [(name, pa.binary())], prefix)
        return with_geometry_column(schema, prefix + name, {"geometry_types": [], **about})

    def _added(self, given: Bools, inside: Bools, columns: list[Any], found: Geometries) -> Added:
        lost = np.count_nonzero(given & shapely.is_missing(found))
        columns = [*columns, encode_geometry(found, self.as_text)]
        return Added(columns, int(given.sum()), int(np.count_nonzero(given & ~inside)), int(lost))


@dataclass(frozen=True)
class ForwardShapes(_OfShapes):
    """Geometry on the map, whether it is in the domain, and any distortion at a point within it."""

    points: Forward

    def extend(self, schema: pa.Schema) -> pa.Schema:
        measures = [(name, pa.float64()) for name in Tissot._fields if self.points.distortion]
        schema = extended(schema, [("in_domain", pa.bool_()), *measures], self.points.prefix)
        return self._with_geometry(schema, MAP_GEOMETRY, crs=self.points.crs or own_crs(self.model))

    def __call__(self, batch: PointBatch) -> Added:
        shapes, given = batch.geometry(), ~np.isnan(batch.coordinates[0])
        found, inside = to_map(shapes, self.model.projection, self.points.tolerance)
        columns = [to_arrow(inside, given)]
        if self.points.distortion:
            measures = tissot(self.model.projection, inner_places(shapes))
            columns += [to_arrow(values, np.isfinite(values)) for values in measures]
        return self._added(given, inside, columns, found)


class BackwardShapes(_OfShapes):
    """Geometry in longitude and latitude, from that on the map."""

    def extend(self, schema: pa.Schema) -> pa.Schema:
        return self._with_geometry(schema, EARTH_GEOMETRY)

    def __call__(self, batch: PointBatch) -> Added:
        if (shapes := batch.shapes) is None:
            raise MlpmdsError("`inverse` takes maps of points and maps of shapes in separate runs")
        given = ~np.isnan(batch.coordinates[0])
        found, inside = from_map(shapes.geometries, self.model.projection, self.points.tolerance)
        return self._added(given, inside, [], found)


def for_shapes(addition: Addition, as_text: bool) -> Addition:
    addition.model.earth_map("Mapping lines and polygons")
    if isinstance(addition, Forward):
        return ForwardShapes(addition, as_text)
    assert isinstance(addition, Backward)
    return BackwardShapes(addition, as_text)
