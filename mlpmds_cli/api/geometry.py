"""GeoDataFrames, GeoSeries and Arrow tables with geometry, read as the commands read a file."""

import json
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from mlpmds_cli.api.inputs import column_names
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import Column
from mlpmds_cli.io.formats.parquet.geoparquet import (
    decode_points,
    encode_points,
    geo_metadata,
    with_geometry_column,
)
from mlpmds_cli.io.points.axes import find_axes
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.coordinates import Located
from mlpmds_cli.io.points.names import geographic_pairs
from mlpmds_cli.io.points.shape_axes import ShapeAxes, decode_geometry, encode_geometry
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.shapes.paths import Geometries

_NAME = "geometry"
_EXTENSION = b"ARROW:extension:name", b"ARROW:extension:metadata"


def _is_arrow(table: Any) -> bool:
    return isinstance(table, pa.Table | pa.RecordBatch)


def as_table(X: Any) -> Any:
    """What only offers Arrow's interface, such as `GeoDataFrame.to_arrow()`, as pyarrow's table."""
    plain = hasattr(X, "__arrow_c_stream__") and not hasattr(X, "shape")
    return pa.table(X) if plain else X


def _find(X: Any) -> tuple[Column | Geometries, dict[str, Any]] | None:
    """The geometry, as a column of Arrow or a copy of shapely's array, and GeoParquet's record."""
    if _is_arrow(X):
        found = _arrow_geometry(X.schema)
        return found and (X[found[0]], found[1])
    if not hasattr(type(X), "crs") or getattr(X, "active_geometry_name", _NAME) is None:
        return None
    return np.array(X.geometry, object), {"crs": X.crs and X.crs.to_json_dict()}


def _as_points(column: Column | Geometries, encoding: str) -> Column | None:
    """The column for Arrow, if it holds nothing but points."""
    if not isinstance(column, np.ndarray):
        points = (decode_points(column)[1] <= 1).all() if encoding == "WKB" else encoding == "point"
        return column if points else None
    if (shapely.get_type_id(column) > shapely.GeometryType.POINT).any():
        return None
    return encode_points(shapely.bounds(column).T[:2], ~shapely.is_missing(column))


def _arrow_geometry(schema: pa.Schema) -> tuple[str, dict[str, Any]] | None:
    """By GeoParquet's record, or else by GeoArrow's extension types, registered or not."""
    if geo := geo_metadata(schema):
        return geo["primary_column"], geo["columns"][geo["primary_column"]]
    for field in schema:
        kind, text = ((field.metadata or {}).get(key, b"") for key in _EXTENSION)
        if isinstance(field.type, pa.ExtensionType):
            kind, text = field.type.extension_name.encode(), field.type.__arrow_ext_serialize__()
        if kind.startswith(b"geoarrow."):
            encoding = kind.decode().removeprefix("geoarrow.").replace("wkb", "WKB")
            return field.name, {"crs": None, "encoding": encoding} | json.loads(text or "{}")
    return None


def read_geometry(X: Any, altitude: str | None = None, as_shapes: bool = False) -> Located | None:
    """The places or shapes of the rows; None if they have no geometry, or are not placed by it."""
    if (found := _find(X)) is None:
        return None
    (column, about), names = found, column_names(X)
    if about.get("crs", True) is None:
        if geographic_pairs(names) and not as_shapes:
            return None
        raise MlpmdsError("the geometry of X has no CRS; set it, as with `X.set_crs(4326)`")
    # With its types declared, geometry goes before columns of latitude and longitude.
    points = None if as_shapes else _as_points(column, about.get("encoding", "WKB"))
    about = about | {"geometry_types": ["GeometryCollection" if points is None else "Point"]}
    # For shapely's objects the cells only stand in messages.
    cells = pa.repeat("a shape", len(column)) if isinstance(column, np.ndarray) else column
    cells = cells if points is None else points
    schema = pa.schema(dict.fromkeys(names, pa.float64()) | {_NAME: cells.type})
    axes = find_axes(
        with_geometry_column(schema, _NAME, about), ReadOptions(alt_column=altitude), "X"
    )
    used = pa.table({name: cells if name == _NAME else X[name] for name in axes.names})
    rows = TableCells(used, "row {}".format, False, True, np.zeros(len(used), bool))
    if isinstance(axes, ShapeAxes) and isinstance(column, np.ndarray):
        return axes.locate(column, rows)
    return axes.read(rows)


def plain_geometry(X: Any) -> tuple[np.ndarray, Any]:
    """The geometries as they are written, and any CRS that they declare."""
    if (found := _find(X)) is None:
        raise MlpmdsError("X must be a GeoDataFrame, a GeoSeries or an Arrow table with geometry")
    if isinstance(found[0], np.ndarray):
        return found[0], found[1]["crs"]
    geometries, faulty = decode_geometry(found[0], found[1].get("encoding", "WKB"))
    if faulty.any():
        raise MlpmdsError(f"row {faulty.argmax()} is not points, straight lines or polygons")
    return geometries, found[1].get("crs")


def with_geometry(X: Any, geometries: np.ndarray, crs: dict[str, Any]) -> Any:
    """A copy of X with other geometry, in a CRS that is given as PROJJSON."""
    if _is_arrow(X):
        found = _arrow_geometry(X.schema)
        assert found is not None
        marks = dict(zip(_EXTENSION, ("geoarrow.wkb", json.dumps({"crs": crs})), strict=True))
        field = pa.field(found[0], pa.binary(), metadata=marks)
        X = X.set_column(X.schema.get_field_index(field.name), field, encode_geometry(geometries))
        schema = with_geometry_column(X.schema, field.name, {"geometry_types": [], "crs": crs})
        return X.replace_schema_metadata(schema.metadata)
    series = type(X.geometry)(geometries, X.index, crs=crs, name=X.geometry.name)
    return X.set_geometry(series) if hasattr(X, "columns") else series
