"""A table file of any format, read in pieces of bounded size."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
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
    file_version,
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
_SMALL_DICTIONARY_BYTES = 1 << 15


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
    version: tuple[int, int]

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
        """These columns of some row groups.

        Texts that the file holds in a small dictionary stay so: they cost far less to carry.
        """
        row = sum(self.group_rows[: span.start])
        with reading(self.path), self.open() as file:
            metadata = pq.ParquetFile(file).metadata
            texts = {name for name in names if is_text(self.schema.field(name).type)}
            # Each row group has its own dictionaries, and a batch ends where they change.
            long_groups = sum(self.group_rows[index] for index in span) > len(span) * PIECE_ROWS / 2
            coded = _in_small_dictionaries(metadata, span, texts) if texts and long_groups else []
            # Buffering ahead would hold a whole row group, however large.
            parquet = pq.ParquetFile(
                file,
                metadata=metadata,
                read_dictionary=coded,
                pre_buffer=False,
                buffer_size=1 << 16,
            )
            rows = _rows_at_a_time(metadata, span, set(names))
            for batch in parquet.iter_batches(rows, list(span), names, use_threads=False):
                yield _loaded(pa.Table.from_batches([batch]), row)
                row += len(batch)


def _chunks(metadata: pq.FileMetaData, groups: Iterable[int]) -> Iterator[pq.ColumnChunkMetaData]:
    for group in map(metadata.row_group, groups):
        yield from map(group.column, range(group.num_columns))


def _in_small_dictionaries(metadata: pq.FileMetaData, span: range, names: set[str]) -> list[str]:
    coded = set(names)
    for chunk in _chunks(metadata, span):
        start = chunk.dictionary_page_offset
        small = start and chunk.data_page_offset - start < _SMALL_DICTIONARY_BYTES
        if not small or any(encoding.startswith("DELTA") for encoding in chunk.encodings):
            coded.discard(chunk.path_in_schema)
    return sorted(coded)


def _rows_at_a_time(metadata: pq.FileMetaData, span: range, names: set[str]) -> int:
    longest = max(span, key=lambda index: metadata.row_group(index).num_rows)
    rows = metadata.row_group(longest).num_rows
    size = sum(
        max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        for chunk in _chunks(metadata, [longest])
        if chunk.path_in_schema in names or chunk.path_in_schema.partition(".")[0] in names
    )
    return max(1, min(PIECE_ROWS, _PIECE_BYTES * rows // max(size, 1)))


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
        return TextReader(**vars(open_text(path, encoding, is_header=is_header, live=live)))
    if file_format == "npz":
        table = read_table(path)
        return NpzReader(path, table, table.schema)
    return _open_parquet(path)


def _open_parquet(path: str) -> ParquetReader:
    version = file_version(path)
    with reading(path), open_input(path) as file:
        parquet = pq.ParquetFile(file)
        schema, metadata = with_declared_geometry(parquet, path), parquet.metadata
    if len(set(schema.names)) < len(schema.names):
        raise MlpmdsError(f"{input_name(path)} has two columns of one name; rename one")
    rows = tuple(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    # The first line of a schema's text is its address in memory.
    storage = f"{metadata.created_by}\n{str(parquet.schema).partition(chr(10))[2]}"
    return ParquetReader(path, schema, rows, storage, version)
