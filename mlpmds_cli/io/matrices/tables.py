"""Tables of measured distances: a matrix, or a long table with a row for each pair."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.numbers import holds_numbers, parse_numbers
from mlpmds_cli.io.formats.readers import Input, sniff_format
from mlpmds_cli.io.formats.text.reader import open_text
from mlpmds_cli.io.matrices.directed import DistanceTable, Entries, from_entries, from_matrix
from mlpmds_cli.io.matrices.distances import only_matrix, read_unchecked
from mlpmds_cli.io.matrices.grids import first_rows
from mlpmds_cli.io.matrices.labels import LabelledMatrix, match_labels
from mlpmds_cli.io.matrices.no_route import parse_distances
from mlpmds_cli.io.multiview.id_tables import IdTable, find, merge_ids, read_id_table
from mlpmds_cli.io.points.names import find_column, geographic_pairs, list_names
from mlpmds_cli.progress import progress

_FROM, _TO = (
    [word + end for end in ("id", "", "index", "name") for word in words.split()]
    for words in (
        "from origin source src start input item1 id1 var1",
        "to destination dest target dst end item2 id2 var2",
    )
)
_MOST_UNNAMED_COLUMNS = 4


@progress("Reading distances")
def read_distances(
    path: PathLike,
    encoding: str | None = None,
    columns: Sequence[str] = (),
    weight_column: str | None = None,
) -> DistanceTable:
    """A table in either form. `columns` are a long one's from, to, value and any weight."""
    name, file_format, matrix = input_name(path), sniff_format(path, encoding), None
    if file_format.text and not columns:
        table = _long_text(path, encoding)
    elif file_format.arrays and not columns:
        table = None
    else:
        table = read_id_table(path, encoding, lambda cells: set(columns[:2]) <= set(cells))
    if table is not None and (columns or (matrix := _labelled_matrix(table)) is None):
        return from_long(table, columns, weight_column)
    if weight_column:
        raise MlpmdsError(f"{name} is a matrix; for `weight_column`, give a row for each pair")
    return from_matrix(matrix or only_matrix(read_unchecked(path, encoding), name), name)


def is_long(names: Sequence[str]) -> bool:
    """Whether a table with these columns is taken to have a row for each pair."""
    return len(names) <= _MOST_UNNAMED_COLUMNS or bool(_ends(names) or geographic_pairs(names))


def _labelled_matrix(table: IdTable) -> LabelledMatrix | None:
    """A sheet or a pivoted data frame: its first or last column has the labels of the rows."""
    names = table.names
    if len(table.table) == len(names) - 1:
        for beside in names[0], names[-1]:
            labels = [str(cell).strip() for cell in table.table[beside].to_pylist()]
            if {*labels, beside} == set(names):
                values = [_values(table, label) for label in labels]
                return LabelledMatrix(labels, np.column_stack(values))
    if is_long(names):
        return None
    # pandas stores the index last.
    indexed = (table.table.schema.pandas_metadata or {}).get("index_columns") == names[-1:]
    beside, others = (names[-1], names[:-1]) if indexed else (names[0], names[1:])
    rows, codes = table.ids(beside)
    if len(rows) < len(codes) or pa.types.is_floating(table.table[beside].type):
        return None
    cells = np.column_stack([_values(table, label) for label in others])
    return match_labels([rows[code] for code in codes], others, cells, table.file)


def from_long(
    table: IdTable, columns: Sequence[str] = (), weight_column: str | None = None
) -> DistanceTable:
    """The distances of a table with a row for each pair."""
    if len(columns) not in (0, 3, 4):
        raise MlpmdsError("`pair_columns` names from, to and the value, and perhaps a weight")
    named = [find_column(each, table.names, table.file) for each in columns]
    weight = weight_column and find_column(weight_column, table.names, table.file)
    origin, destination, value, *weights = named or _usual_columns(table, weight)
    ends = table.ids(origin), table.ids(destination)
    ids, places = merge_ids([end.names for end in ends])
    values = _values(table, value)
    entries = Entries(places[0][ends[0].codes], places[1][ends[1].codes], values)
    if weight := weight or next(iter(weights), None):
        shares = table.numbers([weight], blank_rows=True)[0]
        for row in np.flatnonzero(~(shares >= 0) & np.isfinite(values))[:1]:
            raise MlpmdsError(f"{table.file}, row {row + 1:,}: {weight} must be 0 or more")
        entries = entries._replace(weights=shares)
    return from_entries(entries, ids, table.file, "" if value.startswith("column_") else value)


def _values(table: IdTable, value: str) -> Floats:
    if not holds_numbers(kind := table.table[value].type):
        raise MlpmdsError(f"{table.file}: the column {value!r} holds {kind}, not numbers")
    values, invalid = parse_distances(table.table[value], table.decimal_comma)
    for row in np.flatnonzero(invalid)[:1]:
        cell = table.table[value][row].as_py()[:40]
        raise MlpmdsError(
            f"{table.file}, row {row + 1:,}: {value} is {cell!r}; give a plain number, or leave "
            "it blank"
        )
    return values


def _ends(names: Sequence[str]) -> list[str]:
    ends = find(names, _FROM), find(names, _TO)
    return list(filter(None, ends)) if all(ends) else []


def _usual_columns(table: IdTable, weight: str | None) -> list[str]:
    """By their names, or else by their order. Beside no other value, a `weight` is the value."""
    names = [name for name in table.names if name != weight and not name.startswith("__")]
    if (ends := _ends(names)) and names[0] not in ends and names[0].startswith("column_"):
        names = names[1:]  # the row numbers of pandas or R
    rest = [name for name in names if name not in (ends or names[:2])]
    weight = weight or (find(rest, ["weight", "w"]) if len(rest) > 1 else None)
    weights = [weight] if weight else []
    values = [name for name in rest if name not in weights]
    if len(values) > 1 and ends:
        values = [name for name in values if _has_numbers(table, name)]
    if len(values) != 1 or (not ends and geographic_pairs(names)):
        raise MlpmdsError(
            f"{table.file} has the columns {list_names(table.names)}; name those of its pairs "
            "with `pair_columns=FROM,TO,VALUE`"
        )
    return [*(ends or names[:2]), *values, *weights]


def _has_numbers(table: IdTable, name: str) -> bool:
    column = table.table[name][:1000]
    if not holds_numbers(column.type):
        return False
    return bool(np.isfinite(parse_numbers(column, table.decimal_comma)[0]).any())


def _long_text(path: PathLike, encoding: str | None) -> IdTable | None:
    """The table, unless it is a matrix: by its header, or by having more rows than one could."""
    rows = first_rows(path, encoding, 12)
    if header := next((row for row in rows if _ends(row)), None):
        # Items may be called "start" and "end"; in a matrix the first one then heads a row too.
        below = rows[rows.index(header) + 1 :]
        if not (below and below[0][0] in header[:2] and below[0][0]):
            return read_id_table(path, encoding, lambda cells: bool(_ends(cells)))
    widths = [len(row) for row in rows if sum(map(bool, row)) > 1]
    if not widths or not 3 <= min(widths) == max(widths) <= _MOST_UNNAMED_COLUMNS:
        return None
    if len(widths) <= widths[0] + 1 or _has_few_destinations(rows[-len(widths) :]):
        return None
    headed = not any(letter.isdigit() for letter in rows[0][2][:1])
    reader = open_text(Input(str(path), encoding=encoding), header=headed)
    return IdTable(input_name(path), reader.read(), reader.decimal_comma)


def _has_few_destinations(rows: list[list[str]]) -> bool:
    """Whether a narrow table has a row for each origin: its second column cannot be ids."""
    top, *body = rows
    if any(len(row) != len(top) for row in body) or geographic_pairs(top):
        return False
    origins, seconds = ({row[at] for row in body} for at in (0, 1))
    if len(origins) < len(body) or any(re.fullmatch(r"\d+[.,]\d+", cell) for cell in top):
        return False
    if not top[0] and len(top) == 3:
        return True
    fractions = any(re.fullmatch(r"\d+[.,]\d*[1-9]\d*", cell) for cell in seconds - origins)
    named = not any(cell[:1].isdigit() for cell in origins)
    return fractions or (named and all(cell[:1].isdigit() for cell in seconds))
