"""Delimited text. It is cut into blocks of whole rows, so that threads can parse them apart.

Every cell stays the text that it was, except in a GeoNames dump, whose types are known.
"""

import codecs
import csv
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import input_name
from mlpmds_cli.io.formats.columns import is_valid, text_lengths, to_arrow, to_floats, whole
from mlpmds_cli.io.formats.readers import (
    SMALL_PIECE_BYTES,
    Input,
    Piece,
    Reader,
    with_lines_skipped,
)
from mlpmds_cli.io.formats.text.blocks import Block, cut_blocks, join_blocks, too_long
from mlpmds_cli.io.formats.text.decoding import read_chunks, wrong_encoding
from mlpmds_cli.io.formats.text.dialect import (
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    Dialect,
    Row,
    data_above,
    detect_dialect,
    is_blank,
    is_comment,
    numeric_cells,
    single_spaced,
    split_rows,
)
from mlpmds_cli.units import format_count

_FEWEST_LINES_JUDGED = 8
_GEONAMES_INTEGERS = ("geonameid", "population", "elevation", "dem")
_GEONAMES_NO_HEIGHT = -9999
_MEND_ROW = "mend or remove it, or if the header was misread, give `delimiter` or `skip_rows`"


@dataclass(frozen=True)
class TextReader(Reader):
    """`arriving` is the text of a live pipe, and `arrived` its first lines.

    Rows are parsed in blocks of about `block_bytes`.
    """

    dialect: Dialect
    arriving: Iterator[bytes] | None = None
    arrived: bytes = b""
    block_bytes: int = 4 << 20

    @property
    def name(self) -> str:
        return input_name(self.source.path)

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        for block in self.blocks():
            load = partial(self.parse, block, names)
            # Among line feeds a lone return ends a row too, and `block.lines` leaves it out.
            size = len(block.data)
            most_rows = len(block.data.splitlines()) if size < SMALL_PIECE_BYTES else size
            yield Piece(load, partial(self.place, block), size, most_rows, block)

    def first_piece(self, names: Sequence[str]) -> list[Piece]:
        top = replace(self, block_bytes=1, arriving=self.arriving and iter([self.arrived]))
        return Reader.first_piece(top, names)

    def has_rows(self) -> bool:
        first = self.first_piece(())
        return any(piece.size >= SMALL_PIECE_BYTES or piece.stored.data.strip() for piece in first)

    def is_like(self, other: Reader) -> bool:
        return isinstance(other, TextReader) and self.dialect == other.dialect

    def load_together(self, pieces: Sequence[Piece], names: Sequence[str]) -> pa.Table:
        return self.parse(join_blocks([piece.stored for piece in pieces]), names)

    def without_delay(self) -> Self:
        return replace(self, block_bytes=1)

    def blocks(self) -> Iterator[Block]:
        chunks = self.arriving or read_chunks(self.source.path, self.source.encoding)
        blocks = cut_blocks(chunks, self.dialect, self.block_bytes, self.name)
        if self.dialect.separator == " ":
            return (block._replace(data=single_spaced(block.data)) for block in blocks)
        return blocks

    def parse(self, block: Block, names: Sequence[str]) -> pa.Table:
        """These columns of a block, without its empty rows and comments: see `lines_skipped`."""
        table, continued = self._parse(block, names)
        if _empty_rows(table).any() and self._may_have_empty_rows(block):
            table = table.filter(to_arrow(~_empty_rows(self._parse(block, self.dialect.names)[0])))
        if self.dialect.geonames and "dem" in names:
            heights = to_floats(table["dem"])
            known = np.isfinite(heights) & (heights != _GEONAMES_NO_HEIGHT)
            column = to_arrow(np.where(known, heights, 0).astype(np.int64), known)
            table = table.set_column(table.column_names.index("dem"), "dem", column)
        left_out = max(block.lines - continued - len(table), 0)
        return with_lines_skipped(table, block.above + left_out)

    def place(self, block: Block, index: int) -> str:
        """The line of the file on which row `index` of a parsed block starts."""
        width = len(self.dialect.names)
        kept = (
            row
            for row in self.rows(block)
            if len(row.cells) == width and (width <= 2 or any(row.cells))
        )
        return f"line {next(itertools.islice(kept, index, None)).line:,}"

    def _may_have_empty_rows(self, block: Block) -> bool:
        """With only two columns, a row of empty cells is a point without coordinates."""
        gaps, separator = len(self.dialect.names) - 1, self.dialect.separator.encode()
        return gaps > 1 and any((cell + separator) * gaps in block.data for cell in (b"", b'""'))

    def _parse(self, block: Block, names: Sequence[str]) -> tuple[pa.Table, int]:
        """The table, and how many lines go on with a row of the line before."""
        import pyarrow.csv as arrow_csv

        dialect = self.dialect
        skipped = []

        def judge(row: arrow_csv.InvalidRow) -> str:
            skipped.append(row.number)
            return "skip" if _is_filler(row.text.split(dialect.separator)) else "error"

        def read(**options: object) -> pa.Table:
            return arrow_csv.read_csv(
                pa.BufferReader(block.data),
                arrow_csv.ReadOptions(
                    column_names=dialect.names, use_threads=False, block_size=len(block.data) + 1
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.separator, quote_char=dialect.quoted and '"', **options
                ),
                arrow_csv.ConvertOptions(
                    column_types=self.schema, include_columns=names, null_values=[""]
                ),
            )

        try:
            table = read()
        except pa.ArrowInvalid:
            self._check_rows(block)
            try:
                table = read(invalid_row_handler=judge)
            except pa.ArrowInvalid as error:
                where = f"{self.name}, from line {block.line:,}"
                raise MlpmdsError(f"{where}: {str(error).splitlines()[0][:200]}") from error
        if dialect.quoted and len(table) + len(skipped) < block.lines and b'"' in block.data:
            return table, self._check_rows(block, strict=True)
        return table, 0

    def rows(self, block: Block, strict: bool = False) -> Iterator[Row]:
        """A block's rows, of any length. This is slow beside `parse`."""
        name, before = self.name, block.line - 1
        text = _decode(block.data, name, block.line)
        last = 0
        try:
            for first, last, cells in split_rows(
                text, self.dialect.separator, self.dialect.quoted, strict
            ):
                yield Row(before + first, before + last, cells)
        except csv.Error as error:
            raise MlpmdsError(
                f"{name}, line {before + last + 1:,}: a quote opens a cell but does not end it; "
                'put the cell in quotes and write the quote inside it twice ("")'
            ) from error

    def _check_rows(self, block: Block, strict: bool = False) -> int:
        """Raise at the first row that is short or long; `strict`: or that has a stray quote.

        Gives the number of line breaks inside the table's cells.
        """
        width, continued = len(self.dialect.names), 0
        for row in self.rows(block, strict):
            if len(row.cells) != width and not _is_filler(row.cells):
                start = self.dialect.separator.join(row.cells)[:60]
                cause = "close its quote" if row.last_line > row.line else _MEND_ROW
                raise MlpmdsError(
                    f"{self.name}, line {row.line:,}: the row {start!r} has "
                    f"{format_count(len(row.cells), 'cell')} and the table {width}; {cause}"
                )
            if row.last_line > row.line and len(row.cells) == width:
                continued += row.last_line - row.line
                self._check_joined(row)
        return continued

    def _check_joined(self, row: Row) -> None:
        """Two stray quotes make one valid cell of the rows between them."""
        separator = self.dialect.separator
        lines = re.split(r"[\r\n]", separator.join(row.cells))
        first, last = (numeric_cells(line.split(separator)) for line in (lines[0], lines[-1]))
        if len(first) == len(last) == len(row.cells) and sum(map(min, first, last)) > 1:
            raise MlpmdsError(
                f"{self.name}, line {row.line:,}: a quote opens a cell that ends on "
                f"line {row.last_line:,}, yet both lines are whole rows; put each cell that has a "
                'quote in quotes, and write the quote inside it twice ("")'
            )


def _is_filler(cells: list[str]) -> bool:
    return is_blank(cells) or is_comment(cells)


def _empty_rows(table: pa.Table) -> Bools:
    empty = np.ones(len(table), bool)
    for column in map(whole, table.columns):
        empty &= text_lengths(column) == 0 if column.type == pa.string() else ~is_valid(column)
        if not empty.any():
            break
    return empty


def _decode(data: bytes, name: str, first_line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise wrong_encoding(f"{name}, line {line:,},") from error


def _without_first(text: bytes, count: int) -> bytes:
    """The text with its first lines emptied, so that the others keep their numbers."""
    if not count:
        return text
    lines = text.splitlines(keepends=True)
    return b"\r\n" * min(count, len(lines)) + b"".join(lines[count:])


def open_text(source: Input, header: bool = True) -> TextReader:
    """Find the dialect, reading a live pipe only as far as its header.

    Without `header` the first row is data, under column_1, column_2 and so on.
    """
    name, is_header, head, dialect = input_name(source.path), source.is_header, b"", None
    chunks = read_chunks(source.path, source.encoding, source.live)
    for chunk in itertools.chain(chunks, [None]):
        head += chunk or b""
        end = len(head) if chunk is None else max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        if len(head) - end > MAX_LINE_BYTES:
            raise too_long(name, head.count(b"\n") + 1)
        lines = head[:end].removeprefix(codecs.BOM_UTF8)
        text = _decode(_without_first(lines, source.layout.skip_rows), name, 1)
        if text.count("\0") > len(text) // 8:
            raise wrong_encoding(name)
        dialect = detect_dialect(text, header, is_header, source.layout)
        if dialect and len(dialect.names) > MAX_COLUMNS:
            raise MlpmdsError(
                f"{name} has {len(dialect.names):,} columns; the limit is {MAX_COLUMNS:,}"
            )
        if dialect and is_header and is_header(list(dialect.names)):
            break
        enough_lines = max(text.count("\n"), text.count("\r")) >= _FEWEST_LINES_JUDGED
        if (dialect and enough_lines) or len(head) > MAX_LINE_BYTES:
            break
    if dialect is None:
        if count := source.layout.skip_rows:
            raise MlpmdsError(
                f"`skip_rows={count}` leaves no row of {name}, or skips {MAX_LINE_BYTES >> 20} MB"
            )
        raise MlpmdsError(f"{name} is empty")
    if is_header and (row := data_above(text, dialect, is_header)):
        raise MlpmdsError(
            f"{name}, line {row.line:,}: the row {dialect.separator.join(row.cells)[:60]!r} is "
            f"above the header, which is line {dialect.titles + 1:,}; move the header to the top "
            f"(was the file sorted?), or give `skip_rows={dialect.titles}` if it is a title"
        )
    integers = _GEONAMES_INTEGERS if dialect.geonames else ()
    kinds = {column: pa.int64() if column in integers else pa.string() for column in dialect.names}
    live = (itertools.chain([head], chunks), head[:end]) if source.live else (None, b"")
    return TextReader(source, pa.schema(kinds), dialect, *live, decimal_comma=dialect.decimal_comma)
