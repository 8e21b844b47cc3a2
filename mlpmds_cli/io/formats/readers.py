"""A table file of any format, read in pieces of bounded size."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import (
    PARQUET_MARK,
    ZIP_MARK,
    file_version,
    input_name,
    is_pipe,
    open_input,
    open_pipe,
    reading,
    sniff_format,
)
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.formats.parquet.decoding import (
    PIECE_ROWS,
    decoder,
    full_schema,
    int96_unit,
    is_within,
    read_footer,
    read_groups,
    refuse_encrypted,
    refuse_inexact,
)
from mlpmds_cli.io.formats.parquet.geoparquet import with_declared_geometry
from mlpmds_cli.io.formats.parquet.pandas_record import RangeIndex, with_index_column
from mlpmds_cli.io.formats.tables import read_table
from mlpmds_cli.io.formats.text.blocks import Block
from mlpmds_cli.io.formats.text.dialect import HeaderTest
from mlpmds_cli.io.formats.text.reader import BLOCK_BYTES, TextFile, open_text

PART_ROWS = 1 << 20


class Piece(NamedTuple):
    """Some rows. Any thread may `load` them; `place` says where the file has one of them."""

    load: Callable[[], pa.Table]
    place: Callable[[int], str]


def _loaded(table: pa.Table, first_row: int) -> Piece:
    return Piece(lambda: table, lambda index: f"row {first_row + index + 1:,}")


@dataclass(frozen=True)
class ParquetReader:
    """`storage` is equal for files whose column chunks can share one footer.

    INT96 times are read in `time_unit`, which is too coarse for the leaves in `inexact`.
    """

    path: str
    schema: pa.Schema
    group_rows: tuple[int, ...]
    storage: str
    version: tuple[int, int]
    created_by: str
    time_unit: str
    inexact: tuple[str, ...]
    index: RangeIndex | None

    @property
    def stored_columns(self) -> int:
        return len(self.schema) - (self.index is not None)

    def spans(self) -> Iterator[range]:
        """Runs of row groups, each about as much as one worker should take at a time."""
        start = rows = 0
        for index, count in enumerate(self.group_rows, 1):
            rows += count
            if rows >= PART_ROWS or (rows and index == len(self.group_rows)):
                yield range(start, index)
                start, rows = index, 0

    def open(self) -> pa.NativeFile:
        """The file, if it is still the one whose footer was read."""
        file = open_input(self.path)
        if file_version(self.path) != self.version:
            raise MlpmdsError(f"{self.path} changed while it was being read; run again")
        return file

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        """These columns of some row groups."""
        refuse_inexact(self.path, [leaf for leaf in self.inexact if is_within(leaf, names)])
        row = sum(self.group_rows[: span.start])
        stored = [name for name in names if self.index is None or name != self.index.name]
        with reading(self.path), self.open() as file:
            for table in read_groups(file, stored, span, self.time_unit):
                if self.index is not None and self.index.name in names:
                    labels = self.index.values[row : row + len(table)]
                    values = labels.start + labels.step * np.arange(len(table))
                    table = table.append_column(self.index.name, to_arrow(values))
                yield _loaded(table, row)
                row += len(table)


@dataclass(frozen=True)
class TextReader(TextFile):
    """`eager` passes rows on as they arrive, without waiting to fill a block."""

    eager: bool = False

    @property
    def live(self) -> bool:
        return self.arriving is not None

    def spans(self) -> Iterator[range]:
        yield range(1)

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        for block in self.blocks(1 if self.eager else BLOCK_BYTES):
            place = functools.partial(self._place, block)
            yield Piece(functools.partial(self.parse, block, names), place)

    def _place(self, block: Block, index: int) -> str:
        return f"line {self.line_of(block, index):,}"


@dataclass(frozen=True)
class NpzReader:
    path: str
    table: pa.Table
    schema: pa.Schema

    def spans(self) -> Iterator[range]:
        for start in range(0, len(self.table), PART_ROWS):
            yield range(start, min(start + PART_ROWS, len(self.table)))

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        for start in span[::PIECE_ROWS]:
            yield _loaded(self.table.select(names).slice(start, PIECE_ROWS), start)


Reader = ParquetReader | TextReader | NpzReader


def open_reader(path: str, encoding: str | None, is_header: HeaderTest, once: bool) -> Reader:
    """The reader for a file's content. If it is to be read only `once`, piped text is not held."""
    live = (
        once and is_pipe(path) and not open_pipe(path).peek(4).startswith((PARQUET_MARK, ZIP_MARK))
    )
    file_format = "text" if live else sniff_format(path)
    if file_format == "text":
        if not live:
            refuse_encrypted(path)
        return TextReader(**vars(open_text(path, encoding, is_header=is_header, live=live)))
    if file_format == "npz":
        table = read_table(path)
        return NpzReader(path, table, table.schema)
    return _open_parquet(path)


def _open_parquet(path: str) -> ParquetReader:
    version = file_version(path)
    with reading(path), open_input(path) as file:
        metadata = read_footer(file, path)
        unit, inexact = int96_unit(file, metadata)
        parquet = decoder(file, metadata=metadata, coerce_int96_timestamp_unit=unit)
        schema = with_declared_geometry(full_schema(parquet), metadata, path)
    if len(set(schema.names)) < len(schema.names):
        raise MlpmdsError(f"{input_name(path)} has two columns of one name; rename one")
    rows = tuple(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    # The first line of a schema's text is its address in memory.
    columns, writer = str(parquet.schema).partition("\n")[2], metadata.created_by or ""
    storage = f"{writer}\n{columns}"
    schema, index = with_index_column(schema, sum(rows))
    return ParquetReader(path, schema, rows, storage, version, writer, unit, tuple(inexact), index)
