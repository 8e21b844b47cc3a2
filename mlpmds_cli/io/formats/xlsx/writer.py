"""The writer of one sheet, in which a text is never a formula and a number keeps its digits."""

import math
import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import Column
from mlpmds_cli.io.formats.flat import flatten
from mlpmds_cli.io.formats.readers import Reader
from mlpmds_cli.io.formats.writers import Writer, check_rows
from mlpmds_cli.progress import progress

_MOST_COLUMNS = 16_384
_MOST_LETTERS = 32_767
# A sheet shows 15 digits, and its calendar is wrong before this day.
_LONGEST_INTEGER = 10**15 - 1
_FIRST_DAY = "1900-03-01"
# What XML cannot hold is written as _x0007_, and so is an underscore that would be taken for that.
_ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class SheetWriter(Writer):
    """Cells are slow to write, so the pieces are held until it is known that they fit."""

    def start(self) -> None:
        self.pieces: list[pa.Table] = []
        if len(self.schema) > _MOST_COLUMNS:
            raise MlpmdsError(f"a sheet holds {_MOST_COLUMNS:,} columns; write Parquet or CSV")

    def expect(self, readers: Sequence[Reader], carried: pa.Schema, all_rows: bool) -> None:
        if all_rows:
            check_rows(self.format, sum(reader.row_count or 0 for reader in readers))

    def append(self, piece: pa.Table) -> None:
        self.pieces.append(piece)
        check_rows(self.format, sum(map(len, self.pieces)))

    def finish(self) -> None:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet("map")
        sheet.freeze_panes = "A2"
        names = self.schema.names
        try:
            sheet.append([_cell(sheet, name, "the header") for name in names])
            with progress("Writing", sum(map(len, self.pieces))) as advance:
                for batch in (batch for piece in self.pieces for batch in piece.to_batches(2048)):
                    for row in zip(*map(_values, batch.columns, self.schema), strict=True):
                        sheet.append([_cell(sheet, *each) for each in zip(row, names, strict=True)])
                    advance(len(batch))
        finally:
            sheet.close()
        book.save(self.file)


def _values(column: Column, field: pa.Field) -> list[Any]:
    """A time is text if it has a zone, or is earlier or finer than a sheet can hold."""
    array = flatten(column, field)
    kind = array.type
    if pa.types.is_integer(kind) or kind in (pa.bool_(), pa.float64(), pa.null()):
        return array.to_pylist()
    texts = array.cast(pa.string()).to_pylist()
    if pa.types.is_floating(kind):
        return [text and float(text) for text in texts]
    if pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz):
        return [text and _time(text) for text in texts]
    return texts


def _time(text: str) -> date | str:
    if not re.fullmatch(r"\d{4}-[-\d :]+(\.\d{3}0*)?", text) or text < _FIRST_DAY:
        return text
    return (datetime if " " in text else date).fromisoformat(text)


def _cell(sheet: Any, value: Any, column: str) -> Any:
    if value is None or isinstance(value, bool | date):
        return value
    if type(value) is int and abs(value) <= _LONGEST_INTEGER:
        return value
    text = str(value)
    if type(value) is str:
        text = _ESCAPED.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > _MOST_LETTERS:
        raise MlpmdsError(
            f"a cell of {column} has {len(text):,} letters, and a sheet holds {_MOST_LETTERS:,}; "
            "write .gpkg, Parquet or CSV"
        )
    cell = WriteOnlyCell(sheet, text)
    # Left to itself, openpyxl takes a text for a formula or an error, and rounds a float.
    cell.data_type = "n" if type(value) is float and math.isfinite(value) else "s"
    return cell
