"""Small tables of ids and numbers, whose columns are found by their usual names."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import Column, is_valid, text_column, to_arrow, to_numpy, whole
from mlpmds_cli.io.formats.numbers import holds_numbers, parse_numbers
from mlpmds_cli.io.formats.readers import HeaderTest, open_reader
from mlpmds_cli.io.points.marks import HUGE

VIEW = ("view", "viewid", "image", "imageid", "frame", "frameid", "camera", "cameraid")
POINT = ("point", "pointid", "keypoint", "keypointid", "track", "trackid", "id")
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class Ids(NamedTuple):
    """The distinct ids of a column, as text, and (n,) each row's place among them."""

    names: list[str]
    codes: Ints


@dataclass(frozen=True)
class IdTable:
    file: str
    table: pa.Table
    decimal_comma: bool = False

    @property
    def names(self) -> list[str]:
        return self.table.column_names

    def numbers(self, names: Sequence[str], blank_rows: bool = False) -> Floats:
        """(columns, n) finite values. With `blank_rows`, a row may lack all of them, and is NaN."""
        values = np.empty((len(names), len(self.table)))
        invalid = np.zeros(values.shape, bool)
        for index, name in enumerate(names):
            if not holds_numbers(kind := self.table[name].type):
                raise MlpmdsError(f"{self.file}: the column {name!r} holds {kind}, not numbers")
            values[index], invalid[index] = parse_numbers(self.table[name], self.decimal_comma)
        invalid |= ~(np.abs(values) < HUGE) & ~(blank_rows & np.isnan(values).all(axis=0))
        if invalid.any():
            row, index = np.argwhere(invalid.T)[0]
            cell = self.table[names[index]][row].as_py()
            found = "empty" if cell in (None, "") else repr(cell)[:40]
            raise MlpmdsError(
                f"{self.file}, row {row + 1:,}: {names[index]} is {found}; it must be a number "
                f"under {HUGE:g}"
            )
        return values

    def ids(self, name: str) -> Ids:
        column = whole(self.table[name])
        if column.type.num_fields:
            raise MlpmdsError(f"{self.file}: the column {name!r} holds {column.type}, not ids")
        encoded = column.dictionary_encode(null_encoding="encode")
        texts = [id_text(value) for value in encoded.dictionary.to_pylist()]
        codes = to_numpy(encoded.indices)
        if "" in texts or not is_valid(column).all():
            row = int((codes == texts.index("")).argmax())
            raise MlpmdsError(f"{self.file}, row {row + 1:,}: {name} is empty; it must hold an id")
        names, (places,) = merge_ids([texts])
        return Ids(names, places[codes])

    def unique_ids(self, name: str) -> list[str]:
        """The id of each row, where no two rows may share one."""
        names, codes = self.ids(name)
        if len(names) < len(codes):
            repeated = names[np.bincount(codes).argmax()]
            raise MlpmdsError(f"{self.file} has the {name} {repeated!r} twice; keep one row of it")
        return [names[code] for code in codes.tolist()]


def read_id_table(path: PathLike, encoding: str | None, is_header: HeaderTest) -> IdTable:
    """A whole table. In a text file, `is_header` tells the header from titles above it."""
    reader = open_reader(path, encoding, is_header)
    return IdTable(input_name(path), reader.read(), reader.decimal_comma)


def find(names: Sequence[str], spellings: Iterable[str]) -> str | None:
    """The first of these spellings among the names, whatever its case, spaces or unit."""
    plain = {re.sub(r"[(\[].*|[\W_]", "", name).lower(): name for name in reversed(names)}
    return next((plain[spelling] for spelling in spellings if spelling in plain), None)


def axis_columns(names: Sequence[str], *schemes: Sequence[str]) -> list[str]:
    """The columns of the first scheme that is there, as far along it as they go."""
    for scheme in schemes:
        found = [find(names, [axis]) for axis in scheme]
        if axes := [str(name) for name in found[: [*found, None].index(None)]]:
            return axes
    return []


def merge_ids(lists: Sequence[Sequence[str]]) -> tuple[list[str], list[Ints]]:
    """All the ids, and each list's places among them. Integers are sorted; text keeps its order."""
    names = list(dict.fromkeys(name for each in lists for name in each))
    if all(map(INTEGER.fullmatch, names)):
        names.sort(key=int)
    places = {name: place for place, name in enumerate(names)}
    return names, [np.array([places[name] for name in each], dtype=np.int64) for each in lists]


def id_column(names: Sequence[str]) -> Column:
    """Integers if all the ids are written as such, and otherwise their text, as 007 is."""
    if all(map(INTEGER.fullmatch, names)):
        return to_arrow(np.array([int(name) for name in names], dtype=np.int64))
    return text_column(names)


def numbered(count: int) -> list[str]:
    """The ids of rows that have none."""
    return [str(number) for number in range(count)]


def id_text(value: object) -> str:
    """An id as text. pandas writes 12 as 12.0 in a column that ever held a blank."""
    text = "" if value is None or value != value else str(value).strip()
    return text[:-2] if text.endswith(".0") and INTEGER.fullmatch(text[:-2]) else text
