"""Axes that are a column of any geometry: on the Earth, or on a map. Reading loads shapely."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.formats.columns import (
    Column,
    bytes_column,
    is_text,
    is_valid,
    text_column,
    to_floats,
    to_numpy,
    whole,
)
from mlpmds_cli.io.formats.numbers import NO_VALUE, matches
from mlpmds_cli.io.formats.parquet.geoparquet import decode_points, encode_points
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.coordinates import Axes, GeometryAxes, Located
from mlpmds_cli.io.points.datum import axis_unit, convert, source_crs

if TYPE_CHECKING:
    from mlpmds_cli.shapes.edges import Edges
    from mlpmds_cli.shapes.paths import Geometries

# Files of the whole world overshoot the poles and the antimeridian by rounding.
_LIMITS = np.array([[360.001], [90.001]])


@dataclass(frozen=True)
class ShapeAxes(GeometryAxes):
    """Lines and polygons, and any points among them. A row's coordinates are its bounds' middle.

    `encoding` and `edges` are as in GeoParquet's record of the column.
    """

    encoding: str = "WKB"
    edges: str = "planar"

    has_shapes = True

    def read(self, cells: TableCells, unchecked: Collection[str] = ()) -> Located:
        return self.locate(_decoded(cells, self.geometry, self.encoding), cells, unchecked)

    def locate(
        self, geometries: "Geometries", cells: TableCells, unchecked: Collection[str] = ()
    ) -> Located:
        """`read`, for a column that is decoded already. Invalid geometries become None."""
        import shapely

        from mlpmds_cli.shapes.edges import Shapes

        low, high = np.split(shapely.bounds(geometries).T, 2)
        if self.crs is None:
            beyond = np.logical_or(*(np.maximum(-low, high) > _LIMITS))
            rule = "which reaches past latitude 90 or longitude 360; if it is not in degrees of "
            cells.reject(beyond, self.geometry, rule + "longitude and latitude, give its `crs`")
        middles = (low + high) / 2
        if self.crs is None:  # a shape may run on past -180
            middles[0, middles[0] < -180] += 360
        points = encode_points(middles, ~cells.invalid)
        index = cells.table.schema.get_field_index(self.geometry)
        table = cells.table.set_column(index, self.geometry, points)
        found = super().read(replace(cells, table=table), unchecked)
        geometries[cells.invalid] = None
        at_zero = found.at_zero & (low == high).all(axis=0)
        return found._replace(at_zero=at_zero, shapes=Shapes(geometries, self._edges()))

    def _edges(self) -> "Edges":
        from mlpmds_cli.shapes.edges import DatumEdges, Edges, Geodesics, GreatCircles, PlaneEdges

        edges = {"planar": Edges, "spherical": GreatCircles}.get(self.edges, Geodesics)()
        if self.crs is None:
            return edges
        locate = partial(_located, self.crs)
        if source_crs(self.crs).is_geographic and axis_unit(self.crs) == 1:
            return DatumEdges(edges, locate)
        return PlaneEdges(locate)


@dataclass(frozen=True)
class MapShapeAxes(Axes):
    """Geometry on a map, in WKB or WKT. A row's coordinates are its lowest x and y."""

    geometry: str

    has_shapes = True

    @property
    def names(self) -> tuple[str, ...]:
        return (self.geometry,)

    def read(self, cells: TableCells, unchecked: Collection[str] = ()) -> Located:
        import shapely

        from mlpmds_cli.shapes.edges import Shapes

        geometries = _decoded(cells, self.geometry, "WKB")
        corners, none = self._coordinates(list(shapely.bounds(geometries).T[:2]), cells)
        return Located({}, corners, ~np.isnan(corners[0]), none, none, Shapes(geometries))

    def _coordinates(self, numbers: list[Floats], cells: TableCells) -> tuple[Floats, Bools]:
        return np.stack(numbers), np.zeros_like(cells.invalid)


def _located(crs: str, plane: Floats) -> Floats:
    places = convert(plane[::-1], crs)
    return np.where(np.isfinite(places), places, np.nan)


def _decoded(cells: TableCells, column: str, encoding: str) -> "Geometries":
    geometries, faulty = decode_geometry(cells.table[column], encoding)
    cells.reject(faulty, column, "which is not points, straight lines or polygons; mend it")
    return geometries


def decode_geometry(column: Column, encoding: str = "WKB") -> tuple["Geometries", Bools]:
    """Geometries from WKB, WKT or GeoArrow's lists; None where a cell is empty or else faulty."""
    import shapely

    array = whole(column)
    given, geometries = is_valid(array), np.full(len(array), None)
    with np.errstate(invalid="ignore"):
        if array.type.num_fields:
            geometries[given] = _from_lists(array.drop_null(), encoding)
        elif is_text(array.type):
            given &= ~matches(array, NO_VALUE)
            geometries = shapely.from_wkt(_objects(array), on_invalid="ignore")
        elif given.any():
            straight = decode_points(array)[1] <= shapely.GeometryType.GEOMETRYCOLLECTION
            geometries[straight] = shapely.from_wkb(_objects(array)[straight], on_invalid="fix")
    return geometries, given & shapely.is_missing(geometries)


def _objects(array: pa.Array) -> Any:
    """Arrow's own way to NumPy would import pandas."""
    return np.array(array.to_pylist(), object)


def _from_lists(array: pa.Array, encoding: str) -> "Geometries":
    import shapely

    offsets: list[Any] = []
    while pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        offsets.insert(0, to_numpy(array.offsets) - array.offsets[0].as_py())
        array = array.flatten()
    if pa.types.is_struct(array.type):
        vertices = np.column_stack([to_floats(array.field(axis)) for axis in "xy"])
    else:
        vertices = to_floats(array.flatten()).reshape(-1, array.type.list_size)[:, :2]
    kind = shapely.GeometryType[encoding.upper() if offsets else "POINT"]
    return shapely.from_ragged_array(kind, np.array(vertices), offsets or None)


def encode_geometry(geometries: "Geometries", as_text: bool = False) -> pa.Array:
    """A column of WKB or of WKT."""
    import shapely

    if as_text:
        return text_column(shapely.to_wkt(geometries, rounding_precision=-1).tolist())
    return bytes_column(shapely.to_wkb(geometries, output_dimension=3, flavor="iso").tolist())
