"""Whether the rows and columns of a labelled table are the same items, or origins and others."""

import re
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.multiview.id_tables import id_text


class LabelledMatrix(NamedTuple):
    """Float64 distances, with NaN for a hidden pair. Square, unless it has `destinations`."""

    labels: list[str] | None
    distances: Floats
    destinations: list[str] | None = None


def match_labels(rows: list[str], columns: list[str], values: Floats, name: str) -> LabelledMatrix:
    """A square matrix in the rows' order if the columns are the rows' items, however spelled."""
    rows, columns = list(map(id_text, rows)), list(map(id_text, columns))
    spelled = {_as_in_r(label): label for label in rows} | {label: label for label in rows}
    columns = [spelled.get(label, label) for label in columns]
    if columns == rows:
        return LabelledMatrix(rows, values)
    if sorted(columns) == sorted(rows):
        places = {label: at for at, label in enumerate(columns)}
        return LabelledMatrix(rows, values[:, [places[label] for label in rows]])
    if len(rows) == len(columns):
        differing = [pair for pair in zip(rows, columns, strict=True) if pair[0] != pair[1]]
        unlike = [pair for pair in differing if not _abbreviates(*pair)]
        zeros = not np.nan_to_num(values.diagonal()).any()
        counted = columns in ([str(at + first) for at in range(len(rows))] for first in (0, 1))
        if zeros and (counted or not unlike or set(rows).isdisjoint(columns)):
            return LabelledMatrix(rows, values)
        if zeros or not unlike:
            row, column = (unlike or differing)[0]
            raise MlpmdsError(
                f"{name}: the row {row!r} and the column {column!r} may be one item or two; give "
                "them one label, or write rows of from, to and value"
            )
    return LabelledMatrix(rows, values, columns)


def _as_in_r(label: str) -> str:
    """What `make.names` makes of it."""
    return "X" * (not label[:1].isalpha()) + re.sub(r"\W", ".", label)


def _abbreviates(one: str, other: str) -> bool:
    """Whether one has the other's first letter, some of the others in order, and its numbers."""
    short, long = sorted((re.sub(r"[\W_]", "", each).lower() for each in (one, other)), key=len)
    letters, same_numbers = iter(long), re.findall(r"\d+", short) == re.findall(r"\d+", long)
    return same_numbers and short[:1] == long[:1] and all(each in letters for each in short)
