"""The geometry of a file as shapely's objects, in longitude and latitude on WGS84."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.listing import InputFile, list_inputs
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.io.formats.columns import Column, text_column, to_arrow, whole
from mlpmds_cli.io.formats.parquet.geoparquet import decode_points, encode_points, geo_metadata
from mlpmds_cli.io.formats.readers import Reader
from mlpmds_cli.io.points.axes import geometry_column
from mlpmds_cli.io.points.datum import source_crs, to_degrees
from mlpmds_cli.io.points.filters import parse_condition
from mlpmds_cli.io.points.source import open_table
from mlpmds_cli.settings import ReadOptions


def read_shapes(
    paths: PathLike | Iterable[PathLike], read: ReadOptions, as_region: bool = False
) -> np.ndarray | None:
    """(n,) the geometry of each row that passes `where`, None where a row has none.

    It is None itself for plain point tables, and if the options name columns of coordinates.
    `as_region` gives None for files that declare only points too, and follows long edges.
    """
    if read.features or read.lat_column or read.lon_column or read.ends:
        return None
    files = list_inputs(paths)
    readers = [open_table(file.path, read) for file in files]
    columns = [geometry_column(reader.schema) for reader in readers]
    if not any(columns) or (as_region and all(map(_only_points, readers, columns))):
        return None
    shapes = [np.empty(0, object)]
    for file, reader, column in zip(files, readers, columns, strict=True):
        if column is None:
            raise MlpmdsError(f"{input_name(file.path)} has no geometry, and other inputs have")
        shapes += _file_shapes(file, reader, column, read, as_region)
    return np.concatenate(shapes)


def _only_points(reader: Reader, column: str | None) -> bool:
    kinds = column and geo_metadata(reader.schema)["columns"][column].get("geometry_types")
    return bool(kinds and all(kind.startswith("Point") for kind in kinds))


def _file_shapes(
    file: InputFile, reader: Reader, column: str, read: ReadOptions, follow: bool
) -> Iterator[np.ndarray]:
    name = input_name(file.path)
    crs = read.crs or geo_metadata(reader.schema)["columns"][column].get("crs", "OGC:CRS84")
    if crs is None:
        raise MlpmdsError(f"{name} says that the CRS of {column} is unknown; give `crs`")
    crs = json.dumps(crs) if isinstance(crs, dict) else crs
    names = [*reader.schema.names, *file.partition]
    conditions = [parse_condition(text, list(dict.fromkeys(names)), name) for text in read.where]
    wanted = {column, *(each.column for each in conditions)}
    stored = [each for each in reader.schema.names if each in wanted]
    for piece in (piece for span in reader.spans() for piece in reader.pieces(stored, span)):
        table = piece.load()
        for key in wanted - {*stored}:
            table = table.append_column(key, text_column([file.partition[key]] * len(table)))
        keep = np.ones(len(table), bool)
        for condition in conditions:
            keep = condition.test(table[condition.column], keep, reader.decimal_comma, piece.place)
        shapes = decode_shapes(table[column].filter(to_arrow(keep)), f"{name}: the column {column}")
        yield in_degrees(with_short_edges(shapes, crs) if follow else shapes, crs, name)


def decode_shapes(column: Column, what: str) -> np.ndarray:
    """(n,) geometries, or None, from WKB or from points as a struct of x and y."""
    import shapely

    array = whole(column)
    if pa.types.is_struct(array.type):
        points = decode_points(array)[0]
        array = encode_points(points, ~np.isnan(points[0]))
    try:
        return shapely.from_wkb(np.array(array.to_pylist(), object))
    except (shapely.errors.ShapelyError, NotImplementedError, TypeError) as error:
        raise MlpmdsError(
            f"{what} holds what is not points, straight lines or polygons in WKB ({error})"
        ) from error


def with_short_edges(shapes: np.ndarray, crs: str) -> np.ndarray:
    """An edge that is straight in a projected CRS is a curve in degrees, so it needs vertices."""
    import shapely

    corners = shapely.get_coordinates(shapes)
    size = np.ptp(corners, axis=0).max() if len(corners) else 0
    if not 0 < size < np.inf or source_crs(crs).is_geographic:
        return shapes
    return shapely.segmentize(shapes, max(size / 200, np.nansum(shapely.length(shapes)) / 1e6))


def in_degrees(shapes: np.ndarray, crs: str, file: str) -> np.ndarray:
    """The shapes in two dimensions, with each vertex converted from its CRS."""
    import shapely

    def convert(vertices: Any) -> Any:
        if crs != "OGC:CRS84":
            vertices = np.column_stack(to_degrees(crs).transform(*vertices.T))
        # Files of the whole world overshoot the poles and the antimeridian by rounding.
        if not (np.abs(vertices) <= (360.001, 90.001)).all():
            raise MlpmdsError(f"{file} has a vertex that is nowhere on the Earth; check its `crs`")
        return np.clip(vertices, (-360, -90), (360, 90))

    return shapely.transform(shapes, convert)
