"""One file of points: the columns that the options pick, and its pieces as batches."""

import functools
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, record_of
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.streams import PathLike, absolute, input_name
from mlpmds_cli.io.formats.columns import conform, is_text, text_column, to_arrow
from mlpmds_cli.io.formats.numbers import holds_numbers
from mlpmds_cli.io.formats.readers import (
    Piece,
    Reader,
    lines_skipped,
    open_reader,
)
from mlpmds_cli.io.points.axes import is_header, text_layout
from mlpmds_cli.io.points.batches import (
    PointBatch,
    RowCounts,
    read_extra,
    read_weights,
)
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.coordinates import Axes
from mlpmds_cli.io.points.ends import End, find_ends
from mlpmds_cli.io.points.filters import Condition, parse_condition
from mlpmds_cli.io.points.names import find_column
from mlpmds_cli.io.points.one_cell import with_wkt
from mlpmds_cli.settings import ReadOptions

logger = logging.getLogger(__name__)


class _EndRead(NamedTuple):
    """The points at one end, the columns parsed for them, and the rows that each count is of."""

    batch: PointBatch
    parsed: dict[str, Floats]
    kinds: dict[str, Bools]


@dataclass(frozen=True)
class PointFile:
    """One file, and the columns of it that the options pick."""

    reader: Reader
    partition: dict[str, str | None]
    options: ReadOptions
    ends: tuple[End, ...]
    conditions: tuple[Condition, ...]
    weight_column: str | None
    extra: dict[str, str]

    @property
    def axes(self) -> Axes:
        """Those of a row's first place, which in most tables is its only one."""
        return self.ends[0].axes

    @property
    def path(self) -> str:
        return self.reader.source.path

    @property
    def record(self) -> Record | None:
        return record_of(self.reader.schema, self.path)

    def schema(self, keep_text: bool = False) -> pa.Schema:
        """Its columns. Coordinates from a text file are numbers, unless their text is kept."""
        schema = _with_partition(self.reader.stored_schema, self.partition)
        if self.reader.source.format.text and not keep_text:
            for index in map(schema.get_field_index, _number_columns(self.ends)):
                if is_text(schema.field(index).type):
                    schema = schema.set(index, schema.field(index).with_type(pa.float64()))
        return schema

    @property
    def text_columns(self) -> list[str]:
        """The columns of a text file whose coordinates may be spelled in several ways."""
        names = {name for end in self.ends for name in end.axes.pair}
        return sorted(names) if self.reader.source.format.text else []

    def is_like(self, other: "PointFile") -> bool:
        """Whether its rows and the other's give the same points together as apart."""
        alike = (self.ends, self.partition) == (other.ends, other.partition)
        return alike and self.reader.is_like(other.reader) and all(e.axes.by_row for e in self.ends)

    def anywhere(self) -> "PointFile":
        """The same file, by a name that does not depend on the working folder."""
        source = self.reader.source._replace(path=absolute(self.path))
        return replace(self, reader=replace(self.reader, source=source))

    def columns_to_read(self, carry: pa.Schema | None) -> list[str]:
        wanted = {self.weight_column, *self.extra.values()}
        wanted.update(*(end.axes.names for end in self.ends))
        wanted.update([each.column for each in self.conditions], carry.names if carry else [])
        return [name for name in self.reader.schema.names if name in wanted]

    def batch(self, piece: Piece, carry: pa.Schema | None) -> PointBatch:
        """The points in a piece, with the columns of `carry`."""
        table = piece.load()
        skipped = lines_skipped(table)
        for name, value in self.partition.items():
            table = table.append_column(name, pa.repeat(text_column([value])[0], len(table)))
        cells = self._filter(table, piece)
        first, *others = ends = [self._read_end(end.axes, cells) for end in self.ends]
        kinds = {key: np.logical_or.reduce([end.kinds[key] for end in ends]) for key in first.kinds}
        counts = RowCounts(
            rows=len(cells.table),
            rows_read=len(table),
            rows_filtered_out=len(table) - len(cells.table),
            lines_skipped=skipped,
            **{key: _count(flags) for key, flags in kinds.items()},
        )
        parsed = {name: values for end in ends for name, values in end.parsed.items()}
        return replace(
            first.batch,
            table=None if carry is None else self._carried(cells.table, parsed, carry),
            extra={name: read_extra(cells, column) for name, column in self.extra.items()},
            counts=counts,
            other_ends=tuple(end.batch for end in others),
        )

    def _carried(self, table: pa.Table, parsed: dict[str, Floats], carry: pa.Schema) -> pa.Table:
        for name, values in parsed.items():
            wanted = name in carry.names and carry.field(name).type == pa.float64()
            if wanted and table[name].type != pa.float64():
                column = to_arrow(values, ~np.isnan(values))
                table = table.set_column(table.schema.get_field_index(name), name, column)
        try:
            return conform(table, carry)
        except MlpmdsError as error:
            raise MlpmdsError(f"{input_name(self.path)}: {error}; map it apart") from error

    def _read_end(self, axes: Axes, cells: TableCells) -> _EndRead:
        """One place of each row. That it is invalid says nothing of the row's others."""
        cells = replace(cells, invalid=np.zeros_like(cells.invalid))
        located = axes.read(cells, self.extra.values())
        parsed, coordinates, known, at_zero, outlier, shapes = located
        usable = known & ~outlier if self.options.include_zero else known & ~(outlier | at_zero)
        weights = read_weights(cells, self.weight_column, known) if self.weight_column else None
        kinds = {
            "rows_without_coordinates": ~(known | cells.invalid),
            "rows_invalid": cells.invalid,
            "rows_at_zero": at_zero,
            "rows_zero_weight": np.zeros_like(known) if weights is None else known & (weights == 0),
            "rows_marked_outlier": outlier,
        }
        batch = PointBatch(None, coordinates, weights, {}, usable, RowCounts(), shapes=shapes)
        return _EndRead(batch, parsed, kinds)

    def _filter(self, table: pa.Table, piece: Piece) -> TableCells:
        def place(index: int) -> str:
            return f"{input_name(self.path)}, {piece.place(index)}"

        commas = self.reader.decimal_comma
        keep = np.ones(len(table), bool)
        for condition in self.conditions:
            keep = condition.test(table[condition.column], keep, commas, place)
        kept = table if keep.all() else table.filter(to_arrow(keep))
        return TableCells(
            kept,
            lambda index: place(int(np.flatnonzero(keep)[index])),
            commas,
            strict=self.options.on_invalid == "fail",
            invalid=np.zeros(len(kept), bool),
        )


def _number_columns(ends: Iterable[End]) -> list[str]:
    return [name for end in ends for name in end.axes.columns]


def _count(flags: Bools) -> int:
    return int(np.count_nonzero(flags))


def _with_partition(schema: pa.Schema, partition: Iterable[str]) -> pa.Schema:
    return pa.schema([*schema, *((name, pa.string()) for name in partition)], schema.metadata)


def open_table(path: PathLike, read: ReadOptions, once: bool = False) -> Reader:
    """The reader of the table in a file that the options mean."""
    test = functools.partial(is_header, read)
    return with_wkt(
        open_reader(path, read.encoding, test, once, read.layer, text_layout(read)), read
    )


def open_file(file: InputFile, read: ReadOptions, extra: Sequence[str], once: bool) -> PointFile:
    name = input_name(file.path)
    reader = open_table(file.path, read, once)
    record_of(reader.schema, file.path)  # refuses the artifact of a later release
    partition = {
        key: text for key, text in file.partition.items() if key not in reader.schema.names
    }
    schema = _with_partition(reader.schema, partition)
    ends = find_ends(reader, read)
    logger.debug("%s: coordinates are in %s", name, [end.axes.names for end in ends])
    weight = find_column(read.weight_column, schema.names, name) if read.weight_column else None
    columns = {wanted: find_column(wanted, schema.names, name) for wanted in extra}
    for column in filter(None, (*_number_columns(ends), weight, *columns.values())):
        if not holds_numbers(kind := schema.field(column).type):
            raise MlpmdsError(f"{name}: the column {column} holds {kind}, not numbers")
    conditions = tuple(parse_condition(text, schema.names, name) for text in read.where)
    return PointFile(reader, partition, read, ends, conditions, weight, columns)
