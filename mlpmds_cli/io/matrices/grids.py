"""A square of numbers in a text file, and the labels that may stand above it or beside it."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import text_column
from mlpmds_cli.io.formats.readers import Input
from mlpmds_cli.io.formats.text.dialect import Row, is_blank, is_comment
from mlpmds_cli.io.formats.text.reader import TextReader, open_text
from mlpmds_cli.io.matrices.no_route import parse_distances


class _Line(NamedTuple):
    """A parsed row. `words` holds its cells that are no numbers, by their index."""

    number: int
    first: str
    values: Floats
    words: dict[int, str]
    blank: bool


def read_grid(
    path: PathLike, encoding: str | None, max_points: int
) -> tuple[list[str] | None, Floats]:
    """The labels, and (n, n) values with NaN for blanks; (m,) values from one row or column."""
    name, file = input_name(path), _open(path, encoding)
    if len(file.dialect.names) == 1 and not _is_spaced(file):
        return None, _read_column(file, max_points)
    lines: list[_Line] = []
    top: list[str] = []
    for row in _rows(file):
        line = _parse(row, file.dialect.decimal_comma)
        if _is_title(line) and not top:
            lines.clear()
            continue
        if top and not line.blank and max(len(top), len(lines)) > max_points + 2:
            raise MlpmdsError(f"{name} has more than {max_points:,} points, which is the limit")
        if not top and not line.blank:
            top = [cell.strip() for cell in row.cells]
        lines.append(line)
    if not top:
        raise MlpmdsError(f"{name} holds no numbers")
    if len(lines) == 1:
        return None, _values(lines, 0, len(top), name)[0]
    return _split(lines, top, name)


def first_rows(path: PathLike, encoding: str | None, count: int) -> list[list[str]]:
    """The cells of the first rows."""
    rows = itertools.islice(_rows(_open(path, encoding)), count)
    return [[cell.strip() for cell in row.cells] for row in rows]


def _open(path: PathLike, encoding: str | None) -> TextReader:
    file = open_text(Input(str(path), encoding=encoding), header=False)
    # A row with many blanks looks like a title to the reader of tables, so start at the top.
    return dataclasses.replace(file, dialect=dataclasses.replace(file.dialect, skipped=0))


def _rows(file: TextReader) -> Iterator[Row]:
    """Rows of blank cells are kept, as they may be hidden points. `np.savetxt` puts spaces."""
    for block in file.blocks():
        for row in file.rows(block):
            if (len(row.cells) > 1 or not is_blank(row.cells)) and not is_comment(row.cells):
                spaced = len(file.dialect.names) == 1
                yield row._replace(cells=row.cells[0].split()) if spaced else row


def _is_spaced(file: TextReader) -> bool:
    return any(len(row.cells) > 1 for row in itertools.islice(_rows(file), 2))


def _read_column(file: TextReader, max_points: int) -> Floats:
    parts: list[Floats] = []
    for block in file.blocks():
        column = file.parse(block, file.dialect.names)[0]
        values, invalid = parse_distances(column, False)
        if invalid.any():
            at = int(invalid.argmax())
            raise MlpmdsError(
                f"{file.name}, {file.place(block, at)}: {column[at].as_py()[:40]!r} is not a number"
            )
        parts.append(values)
        if 2 * sum(map(len, parts)) > max_points**2:
            raise MlpmdsError(f"{file.name} passes the limit of {max_points:,} points")
    return np.concatenate(parts)


def _parse(row: Row, decimal_comma: bool) -> _Line:
    values, invalid = parse_distances(text_column(row.cells), decimal_comma)
    words = {int(at): row.cells[at] for at in np.flatnonzero(invalid)}
    return _Line(row.line, row.cells[0].strip(), values, words, is_blank(row.cells))


def _is_title(line: _Line) -> bool:
    """Whether a row is one cell of text."""
    filled = len(line.words) + np.isfinite(line.values).sum()
    return 0 in line.words and filled == 1


def _split(lines: list[_Line], top: list[str], name: str) -> tuple[list[str] | None, Floats]:
    """Tell the labels from the values: by their text, or else by the shape that is left."""
    filled = [line for line in lines if not line.blank]
    first, rest = filled[0], filled[1:] or filled
    width = max(len(line.values) for line in filled)
    beside = 2 * sum(0 in line.words for line in rest) > len(rest)
    above = 2 * len(first.words.keys() - {0}) >= max(1, len(top) - 2)
    if first.values[0] != 0 and np.isfinite(rest[0].values[1:2]).all() and width == len(filled):
        # pandas and R put labels that are numbers round a corner that is no distance.
        above = beside = above or (np.isnan(first.values[0]) and rest[0].values[1:2].sum() == 0)
    above = above or (len(filled) == width + 1 - beside and len(top) >= width - 1)
    body = rest if above else filled
    beside = beside or (width == len(body) + 1 and all(_ends_filled(line, width) for line in body))
    if not beside and len(body) < width <= len(lines) - above:
        body = [line for line in lines if not (above and line.number <= first.number)][:width]
    values = _values(body, int(beside), len(body), name)
    columns = [label for label in top if label][-len(body) :] if above else None
    if not beside:
        return columns, values
    labels = [line.first for line in body]
    if columns and columns != labels and sorted(columns) == sorted(labels):
        places = {label: at for at, label in enumerate(columns)}
        values = values[:, [places[label] for label in labels]]
    return labels, values


def _ends_filled(line: _Line, width: int) -> bool:
    return len(line.values) == width and bool(line.first and np.isfinite(line.values[-1]))


def _values(lines: list[_Line], start: int, count: int, name: str) -> Floats:
    """`count` cells of each line from `start` on. Only a triangle may have short lines."""
    values = np.full((len(lines), count), np.nan)
    triangle = len(lines[0].values) - start <= 1
    for index, line in enumerate(lines):
        where, cells = f"{name}, line {line.number:,}", line.values[start:]
        if bad := [at for at in line.words if at >= start]:
            word = line.words[bad[0]][:40]
            raise MlpmdsError(f"{where}, cell {bad[0] + 1}: {word!r} is not a number")
        if np.isfinite(cells[count:]).any() or len(cells) < (index if triangle else count):
            raise MlpmdsError(
                f"{where} has {len(cells):,} values and the matrix {len(lines):,} rows; "
                "a distance matrix is square"
            )
        values[index, : len(cells)] = cells[:count]
    return values
