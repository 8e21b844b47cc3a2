"""The writer of CSV and TSV, in which no cell is one that a spreadsheet would run."""

import shutil
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from mlpmds_cli.io.files.streams import open_input
from mlpmds_cli.io.formats.columns import Column, is_text, text_column, to_arrow, to_numpy
from mlpmds_cli.io.formats.flat import ChangedCells, flatten
from mlpmds_cli.io.formats.writers import Writer

_FORMULA = r"^\s*[=+\-@]"
# Bare signs, and what begins like a number, a phone number or a handle,
_PLAIN = r"^\s*([=+\-@\s]+$|[+-] ?[(.,$€£]?\d|[+-](?i:inf|infinity|nan)$|@[\pL\pN_])"
# unless it goes on to an operator, a function, a cell's name or a link to another program.
_COMPUTES = r"\S\s*[=*^&|!<>]|\pL[\pL\d._]*\s*\(|[^eE,;/\s]\s*\+|^\s*[+-].*[+-]\s*\$?\pL"
_FIRST_BYTES = np.isin(np.arange(256), list(b"=+-@ \t\r\n"))


class TextWriter(Writer):
    """Each piece is some lines, passed on at once. In gzip each is a member of its own."""

    def start(self) -> None:
        names, formulas = text_cells(text_column(self.schema.names))
        empty = [pa.nulls(0)] * len(names)
        self.append((self._lines(empty, names.to_pylist(), header=True), formulas))

    def encode(self, table: pa.Table) -> tuple[pa.Buffer, int]:
        fields = map(self.schema.field, table.column_names)
        columns, formulas = zip(*map(text_cells, table.columns, fields), strict=True)
        return self._lines(list(columns), table.column_names), sum(formulas)

    def _lines(self, columns: list[pa.Array], names: list[str], header: bool = False) -> pa.Buffer:
        kind, _, zipped = self.format.name.partition(".")
        separator = {"csv": ",", "tsv": "\t"}[kind]
        options = arrow_csv.WriteOptions(
            include_header=header, delimiter=separator, batch_size=8192
        )
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(pa.Table.from_arrays(columns, names=names), sink, options)
        return pa.Codec("gzip", 4).compress(sink.getvalue()) if zipped else sink.getvalue()

    def append(self, piece: tuple[pa.Buffer, int]) -> None:
        lines, formulas = piece
        self.changed += ChangedCells(cells_escaped=formulas)
        self.file.write(lines)
        self.file.flush()

    def append_part(self, path: str) -> None:
        with open_input(path) as file:
            shutil.copyfileobj(file, self.file, 1 << 20)


def text_cells(column: Column, field: pa.Field | None = None) -> tuple[pa.Array, int]:
    """The column for a text file, and how many formulas in it got an apostrophe."""
    array = flatten(column, field)
    if pa.types.is_timestamp(array.type) or pa.types.is_date(array.type):
        return _with_infinities(array), 0
    return _escape_formulas(array) if is_text(array.type) else (array, 0)


def _with_infinities(times: pa.Array) -> pa.Array:
    """DuckDB stores an infinite time as the greatest integer, which Arrow cannot write as text."""
    integers = np.iinfo(f"i{times.type.byte_width}")
    ticks = to_numpy(times.view(pa.from_numpy_dtype(integers.dtype)), fill=0)
    endless = np.abs(ticks) == integers.max
    if not endless.any():
        return times
    finite = pc.if_else(to_arrow(endless), pa.nulls(len(times), times.type), times)
    words = to_arrow(np.where(ticks > 0, "infinity", "-infinity"), endless)
    return pc.coalesce(words, finite.cast(pa.string()))


def _escape_formulas(texts: pa.Array) -> tuple[pa.Array, int]:
    _, offset_buffer, data = texts.buffers()
    if not (len(texts) and data and data.size):
        return texts, 0
    offsets = np.frombuffer(offset_buffer, np.int32, texts.offset + len(texts) + 1)[texts.offset :]
    first = np.frombuffer(data, np.uint8).take(offsets[:-1], mode="clip")
    formula = _FIRST_BYTES[first] & (offsets[1:] > offsets[:-1])
    suspects = texts.filter(to_arrow(formula)) if formula.any() else texts[:0]
    # Most columns have no such cell, or only negative numbers, and need no regular expression.
    with suppress(pa.ArrowInvalid):
        suspects.cast(pa.float64())
        return texts, 0
    signed, plain, computes = (
        to_numpy(pc.match_substring_regex(suspects, pattern))
        for pattern in (_FORMULA, _PLAIN, _COMPUTES)
    )
    formula[formula] = signed & (~plain | computes)
    escaped = pc.binary_replace_slice(texts.filter(to_arrow(formula)), 0, 0, "'")
    return pc.replace_with_mask(texts, to_arrow(formula), escaped), len(escaped)
