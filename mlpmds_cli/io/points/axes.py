"""Which columns of a table hold its coordinates, and in what CRS."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.paths import input_name
from mlpmds_cli.io.formats.columns import Column
from mlpmds_cli.io.formats.numbers import holds_numbers
from mlpmds_cli.io.formats.parquet.geoparquet import decode_points, geo_metadata
from mlpmds_cli.io.formats.readers import Layout, Reader
from mlpmds_cli.io.points.coordinates import (
    Axes,
    CellAxes,
    ColumnAxes,
    FeatureAxes,
    GeometryAxes,
)
from mlpmds_cli.io.points.datum import axis_unit, source_crs, to_degrees
from mlpmds_cli.io.points.marks import NO_MARKS, find_marks
from mlpmds_cli.io.points.names import (
    ColumnPair,
    find_column,
    geographic_pairs,
    list_names,
    match_column,
    position_of,
    projected_pairs,
)
from mlpmds_cli.io.points.notation import Notation, Scaled, angles, length
from mlpmds_cli.io.points.one_cell import PairColumn, WktReader, find_pair_column
from mlpmds_cli.io.points.shape_axes import MapShapeAxes, ShapeAxes
from mlpmds_cli.settings import ReadOptions

MAP_GEOMETRY = "map_geometry"
_FLAGS = "`lat_column` and `lon_column`"
_ENCODINGS = ["wkb"] + [n + k for n in ("", "multi") for k in ("point", "linestring", "polygon")]
_DEGREES_ON_WGS84 = ("EPSG:4326", "OGC:CRS84")

# The pieces of a column, by its name.
Cells = Callable[[str], Iterable[Column]]


class SeveralPairsError(MlpmdsError):
    """A table has these equally likely `pairs` of coordinates."""

    def __init__(self, message: str, pairs: Sequence[ColumnPair] = ()) -> None:
        super().__init__(message)
        self.pairs = pairs


def _named_columns(read: ReadOptions) -> list[str]:
    return [
        name for end in read.ends or [(read.lat_column, read.lon_column)] for name in end if name
    ]


def is_header(read: ReadOptions, cells: list[str]) -> bool:
    """Whether a row of text could name the columns that are wanted."""
    if read.alt_column and not match_column(read.alt_column, cells):
        return False
    if wanted := read.features or _named_columns(read):
        return all(match_column(name, cells) for name in wanted)
    return bool(geographic_pairs(cells) or projected_pairs(cells))


def text_layout(read: ReadOptions) -> Layout:
    """What the options say of a text table."""
    positions = [position_of(name) for name in _named_columns(read)]
    known = tuple(index for index in positions if index is not None)
    return Layout(read.delimiter, read.skip_rows, known if len(known) == len(positions) else ())


def axes_of(reader: Reader, read: ReadOptions) -> Axes:
    """`find_axes`, also where only the cells show that one column holds the whole place."""
    file, cells = input_name(reader.source.path), partial(_cells, reader)
    if isinstance(reader, WktReader):
        read = replace(read, lat_column=None, lon_column=None)
        return find_axes(reader.schema, read, file, cells=cells)
    return find_axes(reader.schema, read, file, find_pair_column(reader, read), cells)


def _cells(reader: Reader, name: str) -> Iterable[Column]:
    """A column in pieces. Of a live pipe, only its first rows can be seen."""
    if reader.source.live:
        return [reader.first_rows([name])[name]]
    return (piece.load()[name] for piece in reader.all_pieces([name]))


def find_axes(
    schema: pa.Schema,
    read: ReadOptions,
    file: str,
    both: PairColumn | None = None,
    cells: Cells = lambda _: (),
) -> Axes:
    """The columns that the options name, or else the one plausible choice."""
    if read.features:
        if read.lat_column or read.lon_column or read.alt_column or read.crs:
            raise MlpmdsError(f"`features` takes the place of {_FLAGS}, `alt_column` and `crs`")
        if on_map := _map_geometry(schema, read.features):
            return MapShapeAxes((), NO_MARKS, on_map)
        features = tuple(find_column(name, schema.names, file) for name in read.features)
        return FeatureAxes(tuple(map(Scaled, features)), NO_MARKS)
    crs = _checked_crs(read.crs)  # a bad CRS is the first thing to mend
    named = read.lat_column or read.lon_column
    geometry = None if named else _find_geometry(schema, read, file, cells)
    pair = () if geometry or both else _find_pair(schema.names, read, crs, file)
    names = [field.name for field in schema if holds_numbers(field.type) or field.name in pair]
    marks = NO_MARKS if read.include_outliers else find_marks(names)
    altitude: list[Notation] = []
    if read.alt_column is not None:
        altitude.append(length(find_column(read.alt_column, schema.names, file)))
    if geometry:
        return replace(geometry, notations=tuple(altitude), marks=marks)
    if both:
        if crs is not None and not source_crs(crs).is_geographic:
            raise MlpmdsError(
                f"{file}: with a projected `crs`, put x and y in two columns or in WKT"
            )
        return CellAxes(tuple(altitude), marks, crs, both)
    return ColumnAxes((*_notations(pair, crs, names), *altitude), marks, crs)


def _notations(pair: Sequence[str], crs: str | None, names: Sequence[str]) -> Sequence[Notation]:
    """How y and x are written, to be read in the unit of their CRS."""
    if crs is None:
        return angles(pair, names)
    if source_crs(crs).is_geographic:
        return angles(pair, names, axis_unit(crs))
    return [length(column, axis_unit(crs)) for column in pair]


def _find_pair(
    names: Sequence[str], read: ReadOptions, crs: str | None, file: str
) -> tuple[str, str]:
    if read.lat_column or read.lon_column:
        return _named_pair(names, read, file)
    geographic, projected = geographic_pairs(names), projected_pairs(names)
    if read.crs and projected and (crs or not geographic):
        return _only(projected, file)
    if geographic and (crs is None or source_crs(crs).is_geographic):
        return _only(geographic, file)
    if geographic:
        raise MlpmdsError(
            f"`crs` is projected, but {file} has only {geographic[0]}; leave `crs` out, "
            "or give y as `lat_column` and x as `lon_column`"
        )
    if projected:
        raise MlpmdsError(
            f"{file} has {', '.join(map(str, projected))} and no CRS; give `crs` (EPSG:4326 if x "
            f"is longitude), or {_FLAGS}"
        )
    raise MlpmdsError(
        f"{file} has no columns named like latitude and longitude; it has {list_names(names)}; "
        f"give {_FLAGS}, as names or, with no header, as numbers from 1; if the header was "
        "misread, give `delimiter` or `skip_rows`"
    )


def _named_pair(names: Sequence[str], read: ReadOptions, file: str) -> tuple[str, str]:
    north, east = (
        name and find_column(name, names, file, by_position=True)
        for name in (read.lat_column, read.lon_column)
    )
    if north and east:
        if north == east:
            raise MlpmdsError(f"{_FLAGS} both name {north!r}; give two columns")
        return north, east
    pairs = [pair for pair in geographic_pairs(names) if north == pair.north or east == pair.east]
    if len(pairs) != 1:
        raise MlpmdsError(
            f"cannot tell which column of {file} goes with {north or east}; give both {_FLAGS}"
        )
    return _only(pairs, file)


def _only(pairs: list[ColumnPair], file: str) -> tuple[str, str]:
    if len(pairs) > 1:
        raise SeveralPairsError(
            f"{file} has more than one pair of coordinates: "
            f"{list_names([str(pair) for pair in pairs])}; choose with {_FLAGS}, and repeat them "
            "to map several places in a row",
            pairs,
        )
    return pairs[0].north, pairs[0].east


def geometry_column(schema: pa.Schema) -> str | None:
    """The primary geometry, or the first that is not a map's own."""
    geo = geo_metadata(schema)
    listed = [geo["primary_column"], *geo["columns"]] if geo else []
    return next((each for each in listed if not each.endswith(MAP_GEOMETRY)), None)


def _find_geometry(
    schema: pa.Schema, read: ReadOptions, file: str, cells: Cells
) -> GeometryAxes | None:
    """Columns of latitude and longitude go before geometry with no CRS, and undeclared points."""
    if (name := geometry_column(schema)) is None:
        return None
    about = geo_metadata(schema)["columns"][name]
    declared, crs = about.get("geometry_types", []), about.get("crs", "OGC:CRS84")
    has_pair, encoding = geographic_pairs(schema.names), str(about.get("encoding", "WKB"))
    if has_pair and not crs:
        return None
    if not read.crs and crs is None:
        raise MlpmdsError(f"{file} says that the CRS of {name} is unknown; give `crs`")
    if encoding.lower() not in _ENCODINGS:
        raise MlpmdsError(f"{file}: the column {name} has the unknown encoding {encoding[:40]!r}")
    if declared or encoding.upper() != "WKB":
        shapes = any(not each.lower().startswith("point") for each in declared or [encoding])
    else:
        shapes = any((decode_points(piece)[1] > 1).any() for piece in cells(name))
    if not shapes:
        usual = has_pair and not declared
        return None if usual else GeometryAxes((), NO_MARKS, _checked_crs(read.crs or crs), name)
    if read.alt_column:
        raise MlpmdsError(f"{file} has lines or polygons, which take no `alt_column`")
    edges = str(about.get("edges", "planar"))
    return ShapeAxes((), NO_MARKS, _checked_crs(read.crs or crs), name, encoding, edges)


def _map_geometry(schema: pa.Schema, features: Sequence[str]) -> str | None:
    """The geometry that is named as the only feature, or that a map has in place of x and y."""
    columns = geo_metadata(schema).get("columns", {})
    if len(features) == 1 and (features[0] in columns or features[0].endswith(MAP_GEOMETRY)):
        return match_column(features[0], schema.names)
    if not features[0].endswith("map_x") or match_column(features[0], schema.names):
        return None
    # Other programs rename the column, and keep its CRS.
    ours = (name for name, about in columns.items() if "mlpmds" in str(about.get("crs")))
    named = features[0].removesuffix("map_x") + MAP_GEOMETRY
    return match_column(named, schema.names) or next(ours, None)


def _checked_crs(crs: str | dict[str, Any] | None) -> str | None:
    """A CRS that holds places, as text; None for the usual one, which needs no PROJ."""
    if isinstance(crs, dict):
        known = crs.get("id", {})
        code = f"{known.get('authority')}:{known.get('code')}"
        crs = code if code in _DEGREES_ON_WGS84 else json.dumps(crs)
    if crs is None or str(crs).upper() in _DEGREES_ON_WGS84:
        return None
    to_degrees(str(crs))
    return str(crs)
