"""A sheet as a table. Its header is found as in text, and a column of like cells has a type."""

import csv
import functools
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, NamedTuple

import openpyxl
import pyarrow as pa
from openpyxl.utils.escape import unescape

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.paths import input_name, local_path
from mlpmds_cli.io.files.streams import file_version, open_input, reading
from mlpmds_cli.io.formats.columns import text_column
from mlpmds_cli.io.formats.readers import HeldReader, Input, Piece, choose_layer, with_lines_skipped
from mlpmds_cli.io.formats.text.dialect import Dialect, data_above, detect_dialect, is_comment

_ROWS_JUDGED = 200
_PADDED = re.compile("0{2,}")


class Head(NamedTuple):
    """A sheet's first rows as lines of text, and the layout that they show."""

    text: str
    dialect: Dialect | None


@dataclass(frozen=True)
class SheetReader(HeldReader):
    """`numbers` gives each row's number in the sheet."""

    sheet: str
    numbers: list[int]

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        skipped = self.numbers[-1] - len(self.numbers) - 1 if span.start == 0 else 0
        table = self.table.select(names)[span.start : span.stop]
        yield Piece(
            lambda: with_lines_skipped(table, max(skipped, 0)),
            lambda index: f"sheet {self.sheet}, row {self.numbers[span[index]]:,}",
        )


def open_sheet(source: Input) -> SheetReader:
    name, version = input_name(source.path), (local_path(source.path), file_version(source.path))
    first_rows = _read_rows(source.path, None, _ROWS_JUDGED + source.layout.skip_rows, version)
    heads = {sheet: _head(rows, source) for sheet, rows in first_rows.items()}
    filled = {sheet: head.dialect for sheet, head in heads.items() if head.dialect}
    is_header = source.is_header or bool
    headed = [sheet for sheet, dialect in filled.items() if is_header(list(dialect.names))]
    sheet = choose_layer(source, list(heads), headed or list(filled) or list(heads)[:1])
    text, dialect = heads[sheet]
    if dialect is None:
        raise MlpmdsError(f"the sheet {sheet} of {name} is empty")
    if source.is_header and (above := data_above(text, dialect, source.is_header)):
        raise MlpmdsError(
            f"{name}, sheet {sheet}: row {above.line:,} has data and is above the header, which "
            f"is row {dialect.titles + 1:,}; move the header to the top (was the sheet sorted?), "
            f"or give `skip_rows={dialect.titles}` if it is a title"
        )
    rows = enumerate(_read_rows(source.path, sheet, None, version)[sheet], 1)
    body = {number: row for number, row in rows if number > dialect.skipped and _is_data(row)}
    table = _table(list(body.values()), dialect.names)
    return SheetReader(source, table.schema, table, sheet, list(body), row_count=len(table))


@functools.lru_cache(maxsize=2)  # a command may open its input several times
def _read_rows(
    path: str, chosen: str | None, count: int | None, version: object
) -> dict[str, list[list[Any]]]:
    """So many rows, or all, of the chosen sheet or of each."""
    found = {}
    with reading(path), open_input(path) as file, warnings.catch_warnings(action="ignore"):
        try:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if chosen in (None, sheet.title):
                    sheet.reset_dimensions()  # some programs state a wrong size
                    rows = sheet.iter_rows(max_row=count)
                    found[sheet.title] = [_values(row) for row in rows]
        except (SyntaxError, LookupError, TypeError, ValueError) as error:
            raise OSError(error) from error
    return found


def _values(row: Sequence[Any]) -> list[Any]:
    """Up to the last filled cell. A code that is shown with leading zeros keeps them."""
    values = [cell.value for cell in row]
    while values and values[-1] is None:
        values.pop()
    for index, value in enumerate(values):
        if type(value) is str and "_x" in value:
            values[index] = unescape(value)
        elif type(value) is int and value > 0 and _PADDED.fullmatch(row[index].number_format):
            values[index] = str(value).zfill(len(row[index].number_format))
    return values


def _head(rows: list[list[Any]], source: Input) -> Head:
    rows = [row if index >= source.layout.skip_rows else [] for index, row in enumerate(rows)]
    lines, width = io.StringIO(), max(map(len, rows), default=0)
    padded = (row + [None] * (width - len(row)) for row in rows)
    cells = ([" ".join((_text(value) or "").split()) for value in row] for row in padded)
    csv.writer(lines, quoting=csv.QUOTE_ALL).writerows(cells)
    text = lines.getvalue()
    return Head(
        text, detect_dialect(text, True, source.is_header, source.layout._replace(delimiter=","))
    )


def _is_data(row: list[Any]) -> bool:
    if len(row) == 1 and is_comment([str(row[0])]):
        return False
    return any(value is not None and str(value).strip() for value in row)


def _table(rows: list[list[Any]], names: Sequence[str]) -> pa.Table:
    """Columns with neither a name nor a cell are the sheet's margins."""
    columns = {}
    for index in range(max([len(names), *map(len, rows)])):
        values = [row[index] if index < len(row) else None for row in rows]
        unnamed = f"column_{index + 1}"
        name = names[index] if index < len(names) else unnamed
        if name != unnamed or any(value is not None for value in values):
            columns[name] = _column(values)
    return pa.table(columns)


def _column(values: list[Any]) -> pa.Array:
    """A mixed column is text."""
    filled = [value for value in values if value is not None]
    kinds = set(map(type, filled))
    if kinds == {datetime} and all(value.time() == time() for value in filled):
        return pa.array([value and value.date() for value in values])
    exact = 2**63 if kinds == {int} else 2**53
    numbers = kinds <= {int, float} and all(abs(v) < exact for v in filled if type(v) is int)
    if numbers or kinds in ({bool}, {datetime}, {date}):
        return pa.array(values)
    return text_column(list(map(_text, values)))


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
