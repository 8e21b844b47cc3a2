"""A grid of numbers in a text file, and the labels that may stand above it or beside it."""

import dataclasses
import itertools
import re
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
from mlpmds_cli.io.matrices.labels import LabelledMatrix, match_labels
from mlpmds_cli.io.matrices.no_route import parse_distances
from mlpmds_cli.io.multiview.id_tables import id_text


class _Line(NamedTuple):
    """A parsed row. `words` holds its cells that are no numbers, by their index."""

    number: int
    first: str
    values: Floats
    words: dict[int, str]
    blank: bool


def read_grid(path: PathLike, encoding: str | None, max_points: int) -> LabelledMatrix:
    """Any labels, and the values with NaN for blanks; (m,) values from one row or column."""
    name, file = input_name(path), _open(path, encoding)
    if len(file.dialect.names) == 1 and not _is_spaced(file):
        return LabelledMatrix(None, _read_column(file, max_points))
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
        return LabelledMatrix(None, _values(lines, 0, len(top), name)[0])
    return _labelled_both_ways(lines, top, name) or _split(lines, top, name)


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


def _labelled_both_ways(lines: list[_Line], top: list[str], name: str) -> LabelledMatrix | None:
    """A table of any shape with ids above and beside it, round a corner that is no number."""
    first, *rest = (line for line in lines if not line.blank)
    width = max(index + 1 for index, cell in enumerate(top) if cell)
    # R leaves the corner out.
    start = int(not any(np.isfinite(line.values[width:]).any() for line in rest))
    columns, rows = top[start:width], [line.first for line in rest]
    if not (
        rest
        and columns
        and all(len(line.values) > len(columns) for line in rest)
        and all(_is_id(top[at], at in first.words) for at in range(start, width))
        and all(_is_id(line.first, 0 in line.words) for line in rest)
        and not (start and np.isfinite(first.values[0]))
        and (start or (0 in rest[0].words and first.words.keys() != {0}) or len(first.words) > 1)
    ):
        return None
    if start and _lacks_labels(first, rest, width):
        return None
    return match_labels(rows, columns, _values(rest, 1, len(columns), name), name)


def _lacks_labels(first: _Line, rest: list[_Line], width: int) -> bool:
    """Whether it is a square with labels on one side only, or with none and a blank diagonal."""
    lines, corner_only = [first, *rest], first.words.keys() == {0}
    if corner_only and _is_matrix(lines, 1, width):
        return True
    if 0 in rest[0].words:
        return False
    if 0 in first.words:
        counted = corner_only and (np.diff([line.values[0] for line in rest]) == 1).all()
        return not counted and _is_matrix(rest, 0, width)
    diagonal = (line.values[at] for at, line in enumerate(lines))
    return not first.words and width == len(lines) and not any(map(np.isfinite, diagonal))


def _is_id(cell: str, is_word: bool) -> bool:
    return is_word or bool(re.fullmatch(r"\w+", id_text(cell)))


def _is_matrix(lines: list[_Line], start: int, end: int) -> bool:
    """Whether these cells are a square that is symmetric, or least on its diagonal."""
    if len(lines) != end - start:
        return False
    values = np.array([line.values[start:end] for line in lines])
    nearer = (values > 0) & (values < values.diagonal()[:, None])
    return bool(nearer.mean() < 0.1) or np.array_equal(values, values.T, equal_nan=True)


def _split(lines: list[_Line], top: list[str], name: str) -> LabelledMatrix:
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
    labels = [line.first for line in body] if beside else columns
    if beside and labels and columns and len(columns) == len(labels):
        return match_labels(labels, columns, values, name)
    return LabelledMatrix(labels and list(map(id_text, labels)), values)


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
                "a distance matrix is square, unless its rows and columns all have labels"
            )
        values[index, : len(cells)] = cells[:count]
    return values
