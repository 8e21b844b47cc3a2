"""Read a map: one of ours, an embedding, or any table with positions beside coordinates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.provenance import (
    as_recorded,
    check_one_map,
    check_one_pair,
    recorded_axes,
    recorded_options,
)
from mlpmds_cli.io.artifacts.records import Record, read_record, require_kind
from mlpmds_cli.io.artifacts.samples import PRECOMPUTED, RADIUS, WEIGHT, map_columns
from mlpmds_cli.io.files.listing import InputFile, list_inputs
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import is_valid, text_column, to_numpy, whole
from mlpmds_cli.io.formats.parquet.geoparquet import geo_metadata
from mlpmds_cli.io.formats.readers import open_reader
from mlpmds_cli.io.formats.schemas import unify
from mlpmds_cli.io.points.axes import is_header, text_layout
from mlpmds_cli.io.points.batches import RowCounts
from mlpmds_cli.io.points.ends import at_end, prefixes, trip_columns
from mlpmds_cli.io.points.marks import HUGE
from mlpmds_cli.io.points.names import find_column, geographic_pairs, list_names, match_column
from mlpmds_cli.io.points.one_cell import has_place_column
from mlpmds_cli.io.points.source import PointSource, open_files
from mlpmds_cli.mds.metrics import Measured
from mlpmds_cli.settings import MOST_DIMENSIONS, PlaceColumns, ReadOptions

if TYPE_CHECKING:
    from mlpmds_cli.model.model import Model

_CLOUD_COLUMNS = ("point", "x", "y", "z")
_ROW_ARRAYS = ("positions", "coordinates", "weights", "usable", "numbers")


@dataclass(frozen=True)
class MapTable:
    """n rows of a map that pass the filter.

    `positions` is (dim, n) and `coordinates` (P, n), or None in a table that has none; both hold
    NaN where a row lacks them. `usable` rows have coordinates, and are not at 0/0 unless asked.
    `axes` are the columns that the coordinates were read from. `numbers` count from 1; a row with
    several places, or with a shape, is here once for each point.
    """

    positions: Floats
    coordinates: Floats | None
    weights: Floats | None
    usable: Bools
    carried: pa.Table
    counts: RowCounts
    axes: tuple[str, ...]
    numbers: Ints

    @property
    def placed(self) -> Bools:
        """Which rows have a position. Some tools write a huge number for those without."""
        return np.asarray(((self.positions < HUGE) & (self.positions > -HUGE)).all(axis=0))

    @cached_property
    def shown(self) -> Bools:
        """Which rows are usable and have a position."""
        return self.usable & self.placed

    def of_shown(self, values: Any) -> Any:
        """The shown rows of (..., n) values, with no copy if that is all of them."""
        return values if self.shown.all() else values.compress(self.shown, axis=-1)

    def sliced(self, rows: slice) -> "MapTable":
        """Some of the rows, with no counts."""
        arrays = {name: getattr(self, name) for name in _ROW_ARRAYS}
        some: Any = {name: each[..., rows] for name, each in arrays.items() if each is not None}
        return replace(self, **some, carried=self.carried[rows], counts=RowCounts())


class MapPass(NamedTuple):
    """A map's rows in batches, and how many will be read, if that is known."""

    tables: Iterator[MapTable]
    row_count: int | None


@dataclass(frozen=True)
class MapFile:
    """A file, folder or pattern that may hold a map, before its rows are read.

    `columns` are the position columns that the user named, if any. The places are
    `in_one_column` if they are WKT or pairs of angles.
    """

    path: PathLike
    files: list[InputFile]
    records: list[Record | None]
    schema: pa.Schema
    columns: tuple[str, ...]
    in_one_column: bool = False

    @property
    def record(self) -> Record | None:
        return self.records[0]

    @property
    def name(self) -> str:
        return input_name(self.path)

    @property
    def kind(self) -> str:
        """What the record says, or what the columns of a table without one suggest."""
        if self.record is not None:
            return "map" if self.columns and self.record.kind == "cloud" else self.record.kind
        if self.columns or self.column("map_x"):
            return "map"
        if all(map(self.column, _CLOUD_COLUMNS)):
            return "cloud"
        return "sample" if self.column(WEIGHT) and self.column(RADIUS) else "map"

    def detail(self, key: str) -> str | None:
        """A name or hash that the record gives for how the map was made."""
        value = self.record and self.record.details.get(key)
        return str(value) if value else None

    def column(self, name: str) -> str | None:
        """The table's own spelling of a column's name; None if it has no such column."""
        return match_column(name, self.schema.names)

    def added_column(self, name: str) -> str | None:
        """A column that mlpmds adds to a table, under the prefix that it was given."""
        named = self.columns[0] if self.columns else ""
        prefix = named.removesuffix("map_x") if named.endswith("map_x") else self.detail("prefix")
        return self.column(f"{prefix or ''}{name}")

    @property
    def is_recorded(self) -> bool:
        """Whether the positions are those that a record describes."""
        own = self.column(f"{self.detail('prefix') or ''}map_x")
        return self.record is not None and all(self.column(x) == own for x in self.columns[:1])

    @property
    def in_metres(self) -> bool | None:
        """Whether the positions are metres; None if no record says."""
        if not self.is_recorded:
            return None
        return not (
            self.detail("features") or self.detail("metric") in (PRECOMPUTED, Measured.name)
        )

    def own_model(self, path: str, purpose: str) -> "Model":
        """The flat model of the Earth at `path`, unless the map is known to be of another."""
        from mlpmds_cli.io.artifacts.models import load_model

        model = load_model(path)
        model.earth_map(purpose)
        if self.detail("model") not in (None, model.digest) or self.in_metres is False:
            raise MlpmdsError(
                f"{self.name} was made with another model than {path}; give its own model, or "
                "project its rows again"
            )
        return model

    def options(self, read: ReadOptions) -> ReadOptions:
        """These options, with the columns and CRS that the map was made from, or else others."""
        made = as_recorded(read, self.record)
        known = self.is_recorded and self.detail("columns")
        if self.kind in ("map", "embedding") and not (known or made.features):
            check_one_pair(self.schema.names, self.position_columns(), read, self.name)
        # The rows that a map of ours left unplaced have been reported once already.
        return made if self.record is None else replace(made, on_invalid="null")

    def has_coordinates(self, read: ReadOptions) -> bool:
        named = (
            read.features or read.lat_column or read.lon_column or read.crs or self.in_one_column
        )
        return bool(named or geographic_pairs(self.schema.names) or geo_metadata(self.schema))

    def position_columns(self) -> tuple[str, ...]:
        if self.columns:
            return tuple(find_column(name, self.schema.names, self.name) for name in self.columns)
        found = tuple(filter(None, map(self.added_column, map_columns(MOST_DIMENSIONS))))
        if self.added_column("map_x"):
            return found
        if self.record is not None:
            require_kind(self.path, self.record, "map", "embedding")
        raise MlpmdsError(
            f"{self.name} has no column map_x; it has {list_names(self.schema.names)}; make a map "
            "with `mlpmds run`, or name another tool's positions with `x_column` and `y_column`"
        )

    def scan(self, read: ReadOptions, carry: Sequence[str], jobs: int | None) -> MapPass:
        """The rows, with the columns of `carry`, whose texts may be left in a dictionary."""
        columns = () if self.kind == "sample" and not self.columns else self.position_columns()
        known = self.has_coordinates(read)
        source = self._open(read if known else replace(read, features=columns), columns, carry)
        source.check_one_place()
        return MapPass(_tables(source, columns, carry, known, jobs), source.row_count)

    def _open(
        self, read: ReadOptions, columns: tuple[str, ...], carry: Sequence[str]
    ) -> PointSource:
        """Unless other coordinates are named, each file is read by its own record."""
        first = recorded_axes(self.record)
        own = replace(read, **first) == read
        sources = [
            open_files([file], replace(read, **recorded_axes(record)) if own else read, columns)
            for file, record in zip(self.files, self.records, strict=True)
        ]
        schema = unify(
            [(each.name, pa.schema(f for f in each.schema if f.name in carry)) for each in sources]
        )
        return PointSource(tuple(source.files[0] for source in sources), schema)


@dataclass(frozen=True)
class EndsMapFile(MapFile):
    """A map of rows with several places. `ends` has the columns of each by its whole prefix."""

    ends: dict[str, PlaceColumns] = field(default_factory=dict)

    def added_column(self, name: str) -> str | None:
        return self.column(next(iter(self.ends)) + name)

    def options(self, read: ReadOptions) -> ReadOptions:
        made = as_recorded(at_end(read, (None, None)), self.record)
        return made if self.record is None else replace(made, on_invalid="null")

    def has_coordinates(self, read: ReadOptions) -> bool:
        return True

    def scan(self, read: ReadOptions, carry: Sequence[str], jobs: int | None) -> MapPass:
        """All the rows for the first end, then all for the next."""
        passes = []
        for prefix, place in self.ends.items():
            end = replace(self, ends={prefix: place})
            flags = self.added_column("in_domain"), end.added_column("in_domain")
            own = [flags[1] or name if name == flags[0] else name for name in carry]
            file = MapFile(
                self.path, self.files, [None] * len(self.files), self.schema, end.position_columns()
            )
            passes.append(file.scan(at_end(read, place), own, jobs))
        tables = (
            replace(table, carried=table.carried.rename_columns(list(carry)))
            for each in passes
            for table in each.tables
        )
        return MapPass(tables, (count := passes[0].row_count) and count * len(passes))


def end_to_end(tables: Sequence[MapTable]) -> MapTable:
    def joined(name: str) -> Any:
        arrays = [getattr(table, name) for table in tables]
        return None if arrays[0] is None else np.concatenate(arrays, axis=-1)

    return replace(
        tables[0],
        **{name: joined(name) for name in _ROW_ARRAYS},
        carried=joined_tables([table.carried for table in tables]),
        counts=sum((table.counts for table in tables), RowCounts()),
    )


def _mapped_ends(file: MapFile, read: ReadOptions) -> dict[str, PlaceColumns]:
    """The ends that have positions of their own, or those of them that the user names."""
    places = recorded_options(file.record).get("ends") or read.ends
    if not (places or file.record or file.column("map_x")):
        places = trip_columns(geographic_pairs(file.schema.names))
    before = file.detail("prefix") or ""
    ends = {
        before + prefix: tuple(place)
        for prefix, place in zip(prefixes(places), places, strict=True)
    }
    given = read.ends or [(read.lat_column, read.lon_column)]
    named = {file.column(name) for place in given for name in place if name}
    positions = [file.column(name) for name in file.columns]
    return {
        prefix: (north, east)
        for prefix, (north, east) in ends.items()
        if file.column(f"{prefix}map_x") and not read.features
        if not named or named & {file.column(name) for name in (north, east) if name}
        if positions == [file.column(name) for name in map_columns(len(positions), prefix)]
    }


def open_map(path: PathLike, read: ReadOptions, columns: tuple[str, ...] = ()) -> MapFile:
    """Look at an artifact's record and columns. The files of a folder must be of one map."""
    files = list_inputs(path)
    first, records = files[0], [read_record(file.path) for file in files]
    check_one_map(files, records)
    if records[0] is not None and records[0].kind == "model":
        return MapFile(path, files, records, pa.schema([]), columns)

    def names_columns(cells: list[str]) -> bool:
        return is_header(read, cells) or bool(match_column((*columns, "map_x")[0], cells))

    layout = text_layout(read)
    reader = open_reader(first.path, read.encoding, names_columns, False, read.layer, layout)
    schema, in_one_column = reader.schema, has_place_column(reader)
    for name in sorted(first.partition.keys() - set(schema.names)):
        schema = schema.append(pa.field(name, pa.string()))
    file = MapFile(path, files, records, schema, columns, in_one_column)
    ends = _mapped_ends(file, read)
    return EndsMapFile(path, files, records, schema, (), ends=ends) if ends else file


def _tables(
    source: PointSource,
    columns: tuple[str, ...],
    carry: Sequence[str],
    has_coordinates: bool,
    jobs: int | None,
) -> Iterator[MapTable]:
    counts = RowCounts()
    axes = tuple(dict.fromkeys(name for file in source.files for name in file.axes.names))
    for batch in source.batches(pa.schema(map(source.schema.field, carry)), jobs):
        first, counts = counts.rows + 1, counts + batch.counts
        yield MapTable(
            np.reshape([batch.extra[name] for name in columns], (len(columns), len(batch.usable))),
            batch.coordinates if has_coordinates else None,
            batch.weights,
            batch.usable,
            batch.table,
            batch.counts,
            axes,
            np.arange(first, counts.rows + 1),
        )
    if not counts.rows:
        raise MlpmdsError(
            f"{source.name} has no rows" + " that pass `where`" * bool(counts.rows_read)
        )


def joined_tables(tables: list[pa.Table]) -> pa.Table:
    """Tables end to end. A column stays a dictionary only if it is one in them all."""
    if any(table.schema != tables[0].schema for table in tables):
        tables = [pa.table(list(map(whole, each.columns)), each.column_names) for each in tables]
    return pa.concat_tables(tables)


def parse_flags(table: pa.Table, file: str) -> Bools:
    """A table's first column as booleans, however a text file spells them. A blank is true."""
    name, array = table.column_names[0], whole(table.column(0))
    if array.type != pa.bool_():
        import pyarrow.compute as pc

        texts = pc.utf8_trim_whitespace(array.cast(pa.string()))
        blank = pc.is_in(texts, text_column([""]))
        try:
            array = pc.if_else(blank, pa.nulls(len(texts), texts.type), texts).cast(pa.bool_())
        except pa.ArrowInvalid as error:
            raise MlpmdsError(f"{file}: {name} must be true or false ({error})") from error
    return to_numpy(array) | ~is_valid(array)
