"""A table file of any format, read in pieces of bounded size."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.blocks import Block
from mlpmds_cli.io.columns import is_text
from mlpmds_cli.io.files import (
    PARQUET_MARK,
    ZIP_MARK,
    input_name,
    is_pipe,
    open_input,
    open_pipe,
    reading,
    sniff_format,
)
from mlpmds_cli.io.geoparquet import with_declared_geometry
from mlpmds_cli.io.layout import HeaderTest
from mlpmds_cli.io.tables import read_table
from mlpmds_cli.io.text import BLOCK_BYTES, TextFile, open_text

PIECE_ROWS = 1 << 17
PART_ROWS = 1 << 20
_PIECE_BYTES = 32 << 20


class Piece(NamedTuple):
    """Some rows. Any thread may `load` them; `place` says where the file has one of them."""

    load: Callable[[], pa.Table]
    place: Callable[[int], str]


def _loaded(table: pa.Table, first_row: int) -> Piece:
    return Piece(lambda: table, lambda index: f"row {first_row + index + 1:,}")


@dataclass(frozen=True)
class ParquetReader:
    """`storage` is equal for files whose column chunks can share one footer."""

    path: str
    schema: pa.Schema
    group_rows: tuple[int, ...]
    storage: str

    def spans(self) -> Iterator[range]:
        """Runs of row groups, each about as much as one worker should take at a time."""
        start = rows = 0
        for index, count in enumerate(self.group_rows, 1):
            rows += count
            if rows >= PART_ROWS or (rows and index == len(self.group_rows)):
                yield range(start, index)
                start, rows = index, 0

    def pieces(self, names: Sequence[str], span: range, apart: bool = False) -> Iterator[Piece]:
        """These columns of some row groups; `apart` lets no piece reach over two groups.

        Texts that the file holds in a small dictionary stay so: they cost far less to carry.
        """
        row = sum(self.group_rows[: span.start])
        with reading(self.path), open_input(self.path) as file:
            metadata = pq.ParquetFile(file).metadata
            sizes = _bytes_per_row(metadata, span)
            coded = [
                name
                for name in names
                if is_text(self.schema.field(name).type) and sizes.get(name, 9) < 2
            ]
            # Buffering ahead would hold a whole row group, however large.
            parquet = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=coded,
                pre_buffer=False,
                buffer_size=1 << 16,
            )
            width = sum(max(8, sizes.get(name, 64)) for name in names)
            rows = int(max(1, min(PIECE_ROWS, _PIECE_BYTES / width)))
            for groups in [[index] for index in span] if apart else [list(span)]:
                for batch in parquet.iter_batches(rows, groups, names, use_threads=False):
                    yield _loaded(pa.Table.from_batches([batch]), row)
                    row += len(batch)


def _bytes_per_row(metadata: pq.FileMetaData, span: range) -> dict[str, float]:
    """Each column's encoded size, in the longest of these row groups."""
    group = max(map(metadata.row_group, span), key=lambda each: each.num_rows)
    chunks = map(group.column, range(group.num_columns))
    return {each.path_in_schema: each.total_uncompressed_size / group.num_rows for each in chunks}


@dataclass(frozen=True)
class TextReader(TextFile):
    """`eager` passes rows on as they arrive, without waiting to fill a block."""

    eager: bool = False

    @property
    def live(self) -> bool:
        return self.arriving is not None

    def spans(self) -> Iterator[range]:
        yield range(1)

    def pieces(self, names: Sequence[str], span: range, apart: bool = False) -> Iterator[Piece]:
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

    def pieces(self, names: Sequence[str], span: range, apart: bool = False) -> Iterator[Piece]:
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
        return TextReader(**vars(open_text(path, encoding, is_header=is_header, live=live)))
    if file_format == "npz":
        table = read_table(path)
        return NpzReader(path, table, table.schema)
    with reading(path), open_input(path) as file:
        parquet = pq.ParquetFile(file)
        schema, metadata = with_declared_geometry(parquet, path), parquet.metadata
    if len(set(schema.names)) < len(schema.names):
        raise MlpmdsError(f"{input_name(path)} has two columns of one name; rename one")
    rows = tuple(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    # The first line of a schema's text is its address in memory.
    storage = f"{metadata.created_by}\n{str(parquet.schema).partition(chr(10))[2]}"
    return ParquetReader(path, schema, rows, storage)
