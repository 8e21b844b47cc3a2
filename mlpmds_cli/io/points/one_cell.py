"""Places in a single column of text: well-known text (WKT), or latitude and longitude together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.paths import input_name
from mlpmds_cli.io.formats.columns import Column, is_text, whole
from mlpmds_cli.io.formats.numbers import NO_VALUE, matches
from mlpmds_cli.io.formats.parquet.geoparquet import geo_metadata, projjson, with_geometry_column
from mlpmds_cli.io.formats.readers import Piece, Reader
from mlpmds_cli.io.points.names import (
    all_words,
    find_column,
    geographic_pairs,
    list_names,
    projected_pairs,
)
from mlpmds_cli.io.points.sexagesimal import parse_pairs
from mlpmds_cli.settings import ReadOptions

_KINDS = "(MULTI)?(POINT|LINESTRING|POLYGON)|GEOMETRYCOLLECTION"
_WKT = rf"(?s)(SRID=\d+;\s*)?({_KINDS})\s*Z?M?\s*(\(.*|EMPTY)"
_WKT_NAME = r"(?i)wkt|(the_)?geom(etry)?"
_PLACE_NAME = r"(geo|gps)?(loc(ation|alisation)?|pos(ition)?|point|[ck]oord\w*)|geo|gps"
_LATITUDE_FIRST, _LONGITUDE_FIRST = r"lat\w*(lon|lng)|\byx\b", r"(lon|lng)\w*lat|\bxy\b"


class PairColumn(NamedTuple):
    """A column whose cells hold two angles. If nothing has said which is first, it is `assumed`."""

    name: str
    longitude_first: bool
    assumed: bool = False


def find_pair_column(reader: Reader, read: ReadOptions) -> PairColumn | None:
    """The column of pairs that the options name, or else the one that is named like a place."""
    names = _candidates(reader, read)
    if not (read.lat_column or read.lon_column):
        names = [name for name in names if _names_a_place(name)]
    if not names:
        return None
    rows = reader.first_rows(names)
    orders = {name: _possible_orders(rows[name]) for name in names}
    if (name := _only([name for name in names if orders[name]], reader)) is None:
        return None
    if bool(read.lat_column) != bool(read.lon_column):
        return PairColumn(name, bool(read.lon_column))
    if len(orders[name]) == 1:
        return PairColumn(name, orders[name][0])
    key = "".join(all_words(name))
    if re.search(f"{_LATITUDE_FIRST}|{_LONGITUDE_FIRST}", key):
        return PairColumn(name, not re.search(_LATITUDE_FIRST, key))
    # ISO 6709 and web maps put latitude first. Programs write lists and bare x y in either order.
    if matches(rows[name], r"\[.*|[^,;]+\s[^,;]+").any():
        raise MlpmdsError(
            f"{input_name(reader.source.path)} does not say which number in {name} is latitude; "
            f"give `lat_column={name}` if it is the first, or else `lon_column={name}`"
        )
    return PairColumn(name, longitude_first=False, assumed=True)


def _names_a_place(name: str) -> bool:
    words = all_words(name)
    ordered = re.search(f"{_LATITUDE_FIRST}|{_LONGITUDE_FIRST}", "".join(words))
    return bool(ordered) or any(re.fullmatch(_PLACE_NAME, word) for word in words)


def _possible_orders(cells: Column) -> list[bool]:
    """Each `longitude_first` under which most of the filled cells are places."""
    filled = np.count_nonzero(~matches(cells, NO_VALUE))
    # 12,5 is one number with a decimal comma.
    several = ~matches(cells, r"[-+]?\d+,\d+")
    counts = [
        np.count_nonzero(several & np.isfinite(parse_pairs(cells, order)[0]).all(axis=0))
        for order in (False, True)
    ]
    return [bool(order) for order, count in enumerate(counts) if 2 * count > filled]


@dataclass(frozen=True)
class WktReader(Reader):
    """A table, and after its columns the geometry that one of them spells, as WKB."""

    table: Reader
    column: str
    srid: str

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        stored = [name for name in self.table.schema.names if name in (*names, self.column)]
        for piece in replace(self.table, source=self.source).pieces(stored, span):
            yield piece._replace(load=partial(self._load, piece, names))

    def _load(self, piece: Piece, names: Sequence[str]) -> pa.Table:
        table, geometry = piece.load(), self.schema.names[-1]
        if geometry in names:
            table = table.append_column(geometry, _to_wkb(table[self.column], self.srid))
        return table.select(names)

    @property
    def stored_schema(self) -> pa.Schema:
        return self.table.schema

    def spans(self) -> Iterator[range]:
        return self.table.spans()

    def without_delay(self) -> Self:
        return replace(self, table=self.table.without_delay())


def with_wkt(reader: Reader, read: ReadOptions) -> Reader:
    """The reader, with a geometry column if its places are written as WKT."""
    if (
        read.ends
        or geographic_pairs(reader.schema.names)
        or not (names := _candidates(reader, read))
    ):
        return reader
    rows = reader.first_rows(names)
    # With no rows to judge, as on a day without data, the name must do.
    names = [
        name
        for name in names
        if _mostly(rows[name], _WKT) or (name.upper() == "WKT" and not len(rows))
    ]
    usual = [name for name in names if re.fullmatch(_WKT_NAME, name)]
    if (name := _only(usual or names, reader)) is None:
        return reader
    if re.fullmatch(_WKT, name, re.IGNORECASE):
        number = reader.schema.names.index(name) + 1
        file = input_name(reader.source.path)
        raise MlpmdsError(f"{file} has no header; give `lat_column={number}`")
    about: dict[str, object] = {"geometry_types": []}
    codes = (re.match(r"(?i)\s*SRID=(\d+)", text or "") for text in rows[name].to_pylist())
    srid = next((found[1] for found in codes if found), "4326")
    if srid != "4326":
        about["crs"] = None if srid == "0" else projjson(f"EPSG:{srid}", f"SRID={srid} in {name}")
    geometry = pa.field(f"{name} (WKT)", pa.binary())
    schema = with_geometry_column(reader.schema.append(geometry), geometry.name, about)
    count, commas = reader.row_count, reader.decimal_comma
    return WktReader(
        reader.source, schema, reader, name, srid, row_count=count, decimal_comma=commas
    )


def has_place_column(reader: Reader) -> bool:
    """Whether the table's only places are in WKT or in pairs, in any column and order."""
    if not (names := _candidates(reader, ReadOptions())):
        return False
    rows = reader.first_rows(names)
    return any(
        _mostly(rows[name], _WKT) or (_names_a_place(name) and _possible_orders(rows[name]))
        for name in names
    )


def _to_wkb(column: Column, srid: str) -> pa.Array:
    """A text that is no geometry in this CRS stays as it is, to be reported as invalid WKB is."""
    import pyarrow.compute as pc
    import shapely

    texts = pc.replace_substring_regex(
        whole(column).cast(pa.string()), rf"(?i)^\s*SRID={srid};", ""
    )
    cells = np.array(texts.to_pylist(), object)
    with np.errstate(invalid="ignore", over="ignore"):
        shapes = shapely.from_wkt(cells, on_invalid="ignore")
    encoded = shapely.to_wkb(shapes)
    faulty = shapely.is_missing(shapes) & ~matches(texts, NO_VALUE)
    encoded[faulty] = cells[faulty]
    return pa.array(encoded, pa.binary())


def _candidates(reader: Reader, read: ReadOptions) -> list[str]:
    """The text columns to look in: the one that is named, or all if no others hold places."""
    schema, file = reader.schema, input_name(reader.source.path)
    given = (read.lat_column, read.lon_column)
    named = {find_column(name, schema.names, file, by_position=True) for name in given if name}
    pairs = geographic_pairs(schema.names) + (projected_pairs(schema.names) if read.crs else [])
    if named:
        found = len(named) > 1 or any(named & {pair.north, pair.east} for pair in pairs)
    else:
        found = bool(pairs or geo_metadata(schema))
    if found or read.features:
        return []
    return [name for name in named or schema.names if _holds_text(schema.field(name).type)]


def _holds_text(kind: pa.DataType) -> bool:
    return is_text(kind.value_type if pa.types.is_dictionary(kind) else kind)


def _mostly(cells: Column, pattern: str) -> bool:
    return bool(2 * matches(cells, pattern).sum() > (~matches(cells, NO_VALUE)).sum())


def _only(names: list[str], reader: Reader) -> str | None:
    if len(names) > 1:
        raise MlpmdsError(
            f"{input_name(reader.source.path)} has places in {list_names(names)}; choose with "
            "`lat_column`"
        )
    return names[0] if names else None
