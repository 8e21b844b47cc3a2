"""Point tables: one or many files of any format, read as one table in batches."""

import functools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, record_of
from mlpmds_cli.io.files.listing import InputFile, list_inputs
from mlpmds_cli.io.files.streams import PathLike, absolute, input_name, is_pipe
from mlpmds_cli.io.formats.columns import concatenate, conform, is_text, text_column, to_arrow
from mlpmds_cli.io.formats.numbers import holds_numbers
from mlpmds_cli.io.formats.readers import SMALL_PIECE_BYTES, Piece, Reader, open_reader
from mlpmds_cli.io.formats.schemas import unify
from mlpmds_cli.io.points.axes import is_header, text_layout
from mlpmds_cli.io.points.batches import (
    PointBatch,
    RowCounts,
    join_batches,
    join_rows,
    read_extra,
    read_weights,
)
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.coordinates import Axes, CellAxes
from mlpmds_cli.io.points.ends import End, find_ends
from mlpmds_cli.io.points.filters import Condition, parse_condition
from mlpmds_cli.io.points.names import find_column
from mlpmds_cli.io.points.one_cell import with_wkt
from mlpmds_cli.io.points.sexagesimal import has_written_angles
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.threads import ordered_map

logger = logging.getLogger(__name__)

Loader = Callable[[], PointBatch]
_GATHERED_BYTES = 4 << 20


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

    def has_written_angles(self) -> bool:
        """Whether this is text whose coordinates would lose their spelling as numbers."""
        names = list({name for end in self.ends for name in end.axes.pair})
        if not (self.reader.source.format.text and names):
            return False
        rows = self.reader.first_rows(names)
        return any(has_written_angles(rows[name]) for name in names)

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
        skipped = self.reader.lines_skipped(table)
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
            table=None if carry is None else _carried(cells.table, parsed, carry),
            extra={name: read_extra(cells, column) for name, column in self.extra.items()},
            counts=counts,
            other_ends=tuple(end.batch for end in others),
        )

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


def _carried(table: pa.Table, parsed: dict[str, Floats], carry: pa.Schema) -> pa.Table:
    for name, values in parsed.items():
        wanted = name in carry.names and carry.field(name).type == pa.float64()
        if wanted and table[name].type != pa.float64():
            column = to_arrow(values, ~np.isnan(values))
            table = table.set_column(table.schema.get_field_index(name), name, column)
    return conform(table, carry)


class Part(NamedTuple):
    """As much of a file as one worker reads by itself."""

    file: PointFile
    span: range


def loaders_of(parts: Sequence[Part], carry: pa.Schema | None = None) -> Iterator[Loader]:
    """A function for each batch, which any thread may call. Small files share a batch.

    Batches hold the columns of `carry`, though texts may be left in a dictionary.
    """
    gather = len(parts) > 1 and not any(part.file.axes.has_shapes for part in parts)
    held: list[Loader] = []
    size = 0.0
    for file, span in parts:
        for piece in file.reader.pieces(file.columns_to_read(carry), span):
            small = gather and piece.size < SMALL_PIECE_BYTES
            if held and (size > _GATHERED_BYTES or not small):
                yield functools.partial(_load_all, held, carry)
                held, size = [], 0.0
            loader = functools.partial(file.batch, piece, carry)
            if small:
                held.append(loader)
                # The columns that other files have and this one lacks take room too.
                size += piece.size * max(1, len(carry or ()) / len(file.reader.schema))
            else:
                yield loader
    if held:
        yield functools.partial(_load_all, held, carry)


def _load_all(loaders: Sequence[Loader], carry: pa.Schema | None) -> PointBatch:
    return join_rows([load() for load in loaders], carry)


@dataclass(frozen=True)
class PointSource:
    """Files that are read as one table."""

    files: tuple[PointFile, ...]
    schema: pa.Schema

    @property
    def name(self) -> str:
        """What messages call the source."""
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        return input_name(self.files[0].path) + more

    @property
    def record(self) -> Record | None:
        """The artifact record that all the files share."""
        first = self.files[0].record
        return first if all(file.record == first for file in self.files) else None

    @property
    def row_count(self) -> int | None:
        """The rows before any filter, where that is known without reading them."""
        counts = [file.reader.row_count for file in self.files]
        return None if None in counts else sum(filter(None, counts))

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The prefix of each of a row's places. An only place has an empty one."""
        return tuple(end.prefix for end in self.files[0].ends)

    @property
    def has_shapes(self) -> bool:
        return any(file.axes.has_shapes for file in self.files)

    @property
    def is_text(self) -> bool:
        return all(file.reader.source.format.text for file in self.files)

    @property
    def is_live(self) -> bool:
        """Whether this is text that is read from a pipe as it arrives."""
        return len(self.files) == 1 and self.files[0].reader.source.live

    def keeping_text(self) -> "PointSource":
        """The same source, carrying the coordinates of text files as they are written."""
        if not self.is_text:
            return self
        written = _common_schema(self.files, keep_text=True)
        return replace(self, schema=pa.schema(map(written.field, self.schema.names)))

    def without_partitions(self) -> "PointSource":
        """The same source, carrying no columns from the names of its folders."""
        named = {name for file in self.files for name in file.partition}
        fields = [field for field in self.schema if field.name not in named]
        return replace(self, schema=pa.schema(fields, self.schema.metadata))

    def without_delay(self) -> "PointSource":
        """The same live source, giving a batch as soon as a row has arrived."""
        (file,) = self.files
        return replace(self, files=(replace(file, reader=file.reader.without_delay()),))

    def parts(self) -> list[Part]:
        return [Part(file, span) for file in self.files for span in file.reader.spans()]

    def shared_parts(self) -> list[Part]:
        """The parts, for workers in other folders and on other machines."""
        if any(is_pipe(file.path) for file in self.files):
            raise MlpmdsError("workers cannot read a pipe; with `scheduler`, give files")
        return replace(self, files=tuple(file.anywhere() for file in self.files)).parts()

    def batches(self, carry: pa.Schema | None, jobs: int | None = None) -> Iterator[PointBatch]:
        """Each batch in turn, loaded on threads."""
        return ordered_map(lambda load: load(), loaders_of(self.parts(), carry), jobs)

    def check_one_place(self) -> None:
        """For a caller that would take a row's first place, and lose the others."""
        if self.has_shapes:
            raise MlpmdsError(
                f"{self.name} has lines or polygons, and here each row must be a point; make "
                "points of them with `mlpmds sample`, or give `lat_column` and `lon_column`"
            )
        if len(self.prefixes) > 1:
            places = ", ".join(
                "/".join(filter(None, end.axes.choice)) for end in self.files[0].ends
            )
            raise MlpmdsError(
                f"{self.name} has several places in a row ({places}), and here only one can be "
                "used; choose with `lat_column` and `lon_column`"
            )

    def read(self, carry: bool = True) -> PointBatch:
        """Every row at once."""
        self.check_one_place()
        schema, first = self.schema if carry else None, self.files[0]
        nothing = Piece.of(concatenate([], first.reader.schema), 0)
        return join_batches(list(self.batches(schema)) or [first.batch(nothing, schema)], schema)


def open_points(
    paths: PathLike | Iterable[PathLike], read: ReadOptions, extra: Sequence[str] = ()
) -> PointSource:
    """Files, folders and patterns as one table. `extra` names more columns to read as numbers."""
    return open_files(list_inputs(paths), read, extra)


def open_files(
    files: Sequence[InputFile], read: ReadOptions, extra: Sequence[str] = (), once: bool = False
) -> PointSource:
    """`open_points` for listed files. A source that is read only `once` does not hold a pipe."""
    opened = tuple(_open_file(file, read, extra, once) for file in files)
    _check_same_ends(opened)
    _warn_of_order(opened)
    keep_text = any(file.has_written_angles() for file in opened)
    return PointSource(opened, _common_schema(opened, keep_text))


def _check_same_ends(files: Sequence[PointFile]) -> None:
    layouts = {tuple(end.prefix for end in file.ends): input_name(file.path) for file in files}
    if len(layouts) > 1:
        first, second, *_ = layouts.values()
        raise MlpmdsError(f"{first} and {second} differ in the places of a row; map them apart")


def _warn_of_order(files: Sequence[PointFile]) -> None:
    axes = (end.axes for file in files for end in file.ends if isinstance(end.axes, CellAxes))
    for name in {each.column.name for each in axes if each.column.assumed}:
        logger.warning(
            "%s is read as latitude, longitude; for the other order, give `lon_column=%s`",
            name,
            name,
        )


def _common_schema(files: Sequence[PointFile], keep_text: bool) -> pa.Schema:
    return unify([(input_name(file.path), file.schema(keep_text)) for file in files])


def open_table(path: PathLike, read: ReadOptions, once: bool = False) -> Reader:
    """The reader of the table in a file that the options mean."""
    test = functools.partial(is_header, read)
    return with_wkt(
        open_reader(path, read.encoding, test, once, read.layer, text_layout(read)), read
    )


def _open_file(file: InputFile, read: ReadOptions, extra: Sequence[str], once: bool) -> PointFile:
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
