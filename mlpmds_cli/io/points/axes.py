"""Which columns of a table hold its coordinates, and in what CRS."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.numbers import holds_numbers
from mlpmds_cli.io.formats.parquet.geoparquet import geo_metadata
from mlpmds_cli.io.points.datum import axis_unit, source_crs, to_degrees
from mlpmds_cli.io.points.marks import NO_MARKS, OutlierMarks, find_marks
from mlpmds_cli.io.points.names import (
    ColumnPair,
    find_column,
    geographic_pairs,
    list_names,
    match_column,
    projected_pairs,
)
from mlpmds_cli.io.points.notation import Notation, Scaled, angles, length
from mlpmds_cli.settings import ReadOptions

MAP_GEOMETRY = "map_geometry"
_FLAGS = "`lat_column` and `lon_column`"
_DEGREES_ON_WGS84 = ("EPSG:4326", "OGC:CRS84")


@dataclass(frozen=True)
class Axes:
    """`columns` are latitude (or y), longitude (or x) and any altitude; or else the features.

    A `geometry` column takes the place of the first two. No `crs` means degrees on WGS84.
    Each of the columns has its `notation`, which may take in others.
    """

    columns: tuple[str, ...]
    geometry: str | None = None
    crs: str | None = None
    earth: bool = True
    notations: tuple[Notation, ...] = ()
    marks: OutlierMarks = NO_MARKS

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that says where a row is."""
        written = (name for notation in self.notations for name in notation.columns)
        return (*filter(None, [self.geometry]), *written, *self.marks.columns)

    @property
    def measures(self) -> tuple[str, ...]:
        """The columns that have no range to keep a fill value out: features, or the altitude."""
        return self.columns[2:] if self.earth and self.geometry is None else self.columns

    def in_degrees(self, column: str) -> bool:
        named = self.earth and self.geometry is None and self.crs is None
        return named and column in self.columns[:2]


def is_header(read: ReadOptions, cells: list[str]) -> bool:
    """Whether a row of text could name the columns that are wanted."""
    if wanted := read.features or [name for name in (read.lat_column, read.lon_column) if name]:
        return all(match_column(name, cells) for name in wanted)
    return bool(geographic_pairs(cells) or projected_pairs(cells))


def find_axes(schema: pa.Schema, read: ReadOptions, file: str) -> Axes:
    """The columns that the options name, or else the one plausible choice."""
    if read.features:
        if read.lat_column or read.lon_column or read.alt_column or read.crs:
            raise MlpmdsError(f"`features` takes the place of {_FLAGS}, `alt_column` and `crs`")
        features = tuple(find_column(name, schema.names, file) for name in read.features)
        return Axes(features, earth=False, notations=tuple(map(Scaled, features)))
    axes = _find_places(schema, read, file)
    if axes.crs is not None:
        to_degrees(axes.crs)  # refuses a CRS that holds no places
    names = [
        field.name for field in schema if holds_numbers(field.type) or field.name in axes.columns
    ]
    notations = _notations(axes, names)
    if read.alt_column is not None:
        notations.append(length(find_column(read.alt_column, schema.names, file)))
    return replace(
        axes,
        columns=tuple(notation.columns[0] for notation in notations),
        notations=tuple(notations),
        marks=NO_MARKS if read.include_outliers else find_marks(names),
    )


def _notations(axes: Axes, names: Sequence[str]) -> list[Notation]:
    """How y and x are written, to be read in the unit of their CRS."""
    if axes.geometry is not None:
        return []
    if axes.crs is None:
        return [*angles(axes.columns, names)]
    if source_crs(axes.crs).is_geographic:
        return [*angles(axes.columns, names, axis_unit(axes.crs))]
    return [length(column, axis_unit(axes.crs)) for column in axes.columns]


def _find_places(schema: pa.Schema, read: ReadOptions, file: str) -> Axes:
    names, crs = schema.names, _unless_wgs84(read.crs)
    if crs is not None:
        to_degrees(crs)  # a bad CRS is the first thing to mend
    if read.lat_column or read.lon_column:
        return Axes(_named_pair(names, read, file), crs=crs)
    geographic, projected = geographic_pairs(names), projected_pairs(names)
    if geometry := _geometry_column(schema):
        name, about = geometry
        kinds = [kind for kind in about.get("geometry_types", []) if not kind.startswith("Point")]
        if not geographic or (about.get("geometry_types") and not kinds and about.get("crs", 1)):
            return _geometry_axes(schema.field(name), about, kinds, read, file)
    if read.crs and projected and (crs or not geographic):
        return Axes(_only(projected, file), crs=crs)
    if geographic and (crs is None or source_crs(crs).is_geographic):
        return Axes(_only(geographic, file), crs=crs)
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
        f"name them in a header line, or give {_FLAGS}"
    )


def _named_pair(names: Sequence[str], read: ReadOptions, file: str) -> tuple[str, str]:
    north, east = (
        name and find_column(name, names, file) for name in (read.lat_column, read.lon_column)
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
        raise MlpmdsError(
            f"{file} has more than one pair of coordinates: "
            f"{list_names([str(pair) for pair in pairs])}; choose with {_FLAGS}"
        )
    return pairs[0].north, pairs[0].east


def _geometry_column(schema: pa.Schema) -> tuple[str, dict[str, Any]] | None:
    """The primary geometry, or the first that is not a map's own."""
    geo = geo_metadata(schema)
    for name in [geo["primary_column"], *geo["columns"]] if geo else []:
        if not name.endswith(MAP_GEOMETRY):
            return name, geo["columns"][name]
    return None


def _geometry_axes(
    field: pa.Field, about: dict[str, Any], other_kinds: list[str], read: ReadOptions, file: str
) -> Axes:
    kind = field.type.storage_type if isinstance(field.type, pa.BaseExtensionType) else field.type
    readable = {"x", "y"} <= set(kind.names) if pa.types.is_struct(kind) else kind.num_fields == 0
    if other_kinds or not readable:
        raise not_points(file, field.name, " and ".join(other_kinds) or str(about.get("encoding")))
    crs = read.crs or about.get("crs", "OGC:CRS84")
    if crs is None:
        raise MlpmdsError(f"{file} says that the CRS of {field.name} is unknown; give `crs`")
    return Axes((), field.name, _unless_wgs84(crs))


def not_points(where: str, column: str, kind: str) -> MlpmdsError:
    return MlpmdsError(
        f"{where}: the column {column} holds {kind} geometry, and only points can be mapped; "
        "make points of it first, such as centroids"
    )


def _unless_wgs84(crs: Any) -> str | None:
    """The CRS as text; None for the usual one, which needs no PROJ."""
    if isinstance(crs, dict):
        known = crs.get("id", {})
        code = f"{known.get('authority')}:{known.get('code')}"
        return None if code in _DEGREES_ON_WGS84 else json.dumps(crs)
    return None if crs is None or str(crs).upper() in _DEGREES_ON_WGS84 else str(crs)
