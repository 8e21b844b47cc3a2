"""GeoParquet: which columns are geometry, the points in them, and points to write."""

import json
from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import input_name
from mlpmds_cli.io.formats.columns import Column, is_valid, to_floats, validity, whole

# A map with no exported CRS still has a unit. To leave the CRS out would claim degrees.
LOCAL_METRES = {
    "$schema": "https://proj.org/schemas/v0.7/projjson.schema.json",
    "type": "EngineeringCRS",
    "name": "mlpmds learned map",
    "datum": {"name": "mlpmds learned map"},
    "coordinate_system": {
        "subtype": "Cartesian",
        "axis": [
            {"name": "Easting", "abbreviation": "X", "direction": "east", "unit": "metre"},
            {"name": "Northing", "abbreviation": "Y", "direction": "north", "unit": "metre"},
        ],
    },
}
WKB_TYPES = {
    2: "LineString",
    3: "Polygon",
    4: "MultiPoint",
    5: "MultiLineString",
    6: "MultiPolygon",
    7: "GeometryCollection",
}
_WKB_POINT = np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])
# The last version that allows geometry in a column of plain bytes.
_PLAIN_VERSION = "1.1.0"
_HAS_SRID = 0x20000000  # PostGIS's extended WKB


def geo_metadata(schema: pa.Schema) -> dict[str, Any]:
    """The schema's `geo` record, about only the columns that it has; empty if there are none."""
    geo = json.loads((schema.metadata or {}).get(b"geo", b'{"columns": {}}'))
    columns = {name: dict(about) for name, about in geo["columns"].items() if name in schema.names}
    if not columns:
        return {}
    primary = geo.get("primary_column")
    primary = primary if primary in columns else next(iter(columns))
    return geo | {"primary_column": primary, "columns": columns}


def with_geo_metadata(schema: pa.Schema, geo: dict[str, Any]) -> pa.Schema:
    metadata = {key: text for key, text in (schema.metadata or {}).items() if key != b"geo"}
    return schema.with_metadata(metadata | ({b"geo": json.dumps(geo)} if geo else {}))


def with_geometry_column(schema: pa.Schema, name: str, about: dict[str, Any]) -> pa.Schema:
    """The schema with this column as its primary geometry. Others keep their metadata."""
    geo = geo_metadata(schema)
    columns = geo.get("columns", {}) | {name: {"encoding": "WKB", **about}}
    return with_geo_metadata(
        schema, geo | {"version": _PLAIN_VERSION, "primary_column": name, "columns": columns}
    )


def with_true_version(schema: pa.Schema, typed: Container[str]) -> pa.Schema:
    """The schema for a file in which only these columns have Parquet's own geometry types."""
    geo = geo_metadata(schema)
    if str(geo.get("version", "1")) < "2" or all(name in typed for name in geo["columns"]):
        return schema
    return with_geo_metadata(schema, geo | {"version": _PLAIN_VERSION})


def same_crs(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two columns' records mean one CRS. Writers word it differently, or leave it out."""
    systems = [about.get("crs", "OGC:CRS84") for about in (first, second)]
    if first.get("epoch") != second.get("epoch"):
        return False
    if systems[0] == systems[1] or None in systems:
        return systems[0] == systems[1]
    import pyproj

    try:
        # GeoParquet has x first, whatever the CRS says.
        one, other = (pyproj.CRS.from_user_input(crs) for crs in systems)
        return one.equals(other, ignore_axis_order=True)
    except pyproj.exceptions.CRSError:
        return False


def with_declared_geometry(schema: pa.Schema, footer: pq.FileMetaData, path: str) -> pa.Schema:
    """A file's schema, with `geo` also naming the columns of Parquet's own geometry types."""
    try:
        schema = with_geo_metadata(schema, geo_metadata(schema))
        for column in map(footer.schema.column, range(footer.num_columns)):
            declared = json.loads(column.logical_type.to_json())
            if declared.get("Type") not in ("Geometry", "Geography"):
                continue
            known = geo_metadata(schema).get("columns", {})
            if column.path in schema.names and column.path not in known:
                about = _describe_type(declared, footer.metadata or {})
                schema = with_geometry_column(schema, column.path, about)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise MlpmdsError(f"{input_name(path)} has damaged GeoParquet metadata: {error}") from error
    return schema


def _describe_type(declared: dict[str, Any], metadata: dict[bytes, bytes]) -> dict[str, Any]:
    about: dict[str, Any] = {"geometry_types": []}
    if declared["Type"] == "Geography":
        about["edges"] = "spherical"
    crs = declared.get("crs")
    if crs == "srid:0":
        about["crs"] = None
    elif crs:
        if crs.startswith("projjson:"):
            crs = metadata[crs.removeprefix("projjson:").encode()].decode()
        about["crs"] = projjson(crs.replace("srid:", "EPSG:", 1), "the geometry's CRS")
    return about


def projjson(crs: str, what: str) -> dict[str, Any]:
    """A CRS in any form that PROJ reads, as GeoParquet wants it."""
    import pyproj

    try:
        return pyproj.CRS.from_user_input(crs).to_json_dict()
    except pyproj.exceptions.CRSError as error:
        raise MlpmdsError(f"{what} is not a CRS that PROJ knows") from error


def decode_points(column: Column) -> tuple[Floats, Ints]:
    """(2, n) x and y, NaN for a null or empty point; and (n,) each value's type code in WKB.

    The code is 1 for a point or a null, and 0 for bytes that are not WKB.
    """
    array = whole(column)
    if pa.types.is_struct(array.type):
        fields = dict(zip(array.type.names, array.flatten(), strict=True))
        return np.stack([to_floats(fields[axis]) for axis in "xy"]), np.ones(len(array), int)
    if pa.types.is_fixed_size_list(array.type):  # GeoArrow's interleaved form
        values = to_floats(array.values).reshape(-1, array.type.list_size)[array.offset :]
        return np.where(is_valid(array), values[: len(array), :2].T, np.nan), np.ones(
            len(array), int
        )
    if array.type != pa.binary():
        array = array.cast(pa.binary())
    _, offset_buffer, data_buffer = array.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, array.offset + len(array) + 1)[array.offset :]
    data = np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
    # With padding, a value that is too short can be read like the rest and rejected after.
    data = np.concatenate([data, np.zeros(_WKB_POINT.itemsize + 4, np.uint8)])
    starts = (offsets[:-1] - offsets[0]).astype(np.intp)
    big_endian = data[starts] == 0
    flags = _gather(data, starts + 1, "u4", big_endian)
    first = np.where(flags & _HAS_SRID, 9, 5)
    codes = ((flags & 0xFFFF) % 1000).astype(int)
    codes[(data[starts] > 1) | ((codes == 1) & (np.diff(offsets) < first + 16))] = 0
    points = np.stack([_gather(data, starts + first + skip, "f8", big_endian) for skip in (0, 8)])
    present = is_valid(array)
    points[:, (codes != 1) | ~present] = np.nan
    return points, np.where(present, codes, 1)


def _gather(data: Ints, starts: Ints, kind: str, big_endian: Bools) -> np.ndarray:
    """The numbers that begin at these bytes, however they are aligned."""
    count = len(data) - np.dtype(kind).itemsize + 1
    values: np.ndarray = np.ndarray(count, f"<{kind}", data.data, strides=(1,))[starts]
    return np.where(big_endian, values.byteswap(), values) if big_endian.any() else values


def encode_points(positions: Floats, valid: Bools) -> pa.Array:
    """(2, n) positions as WKB points."""
    points = np.empty(positions.shape[1], _WKB_POINT)
    points["order"] = points["type"] = 1
    points["x"], points["y"] = positions
    offsets = np.arange(len(points) + 1, dtype=np.int32) * _WKB_POINT.itemsize
    buffers = [validity(valid), pa.py_buffer(offsets), pa.py_buffer(points.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(), len(points), buffers)
