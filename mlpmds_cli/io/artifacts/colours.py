"""A column of any type as what a picture can colour by: numbers, dates or categories."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.columns import is_number, is_text, to_floats, to_numpy, whole
from mlpmds_cli.io.formats.numbers import parse_numbers

_FEW_VALUES = 10
_BLANK = "(none)"
_UNITS_A_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def as_dates(column: pa.ChunkedArray) -> Floats | None:
    """Days since 1970, if the column holds dates or times, or texts of them in ISO 8601."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    for zone in (None, "UTC") if is_text(column.type) else ():
        with suppress(pa.ArrowInvalid):
            column.slice(0, 10).cast(pa.timestamp("us", zone))
            column = column.cast(pa.timestamp("us", zone))
            break
    if not pa.types.is_timestamp(column.type):
        return None
    return to_floats(column.cast(pa.int64())) / _UNITS_A_DAY[column.type.unit]


def as_numbers(column: pa.ChunkedArray) -> Floats | None:
    """The column's numbers, unless it holds anything else, or just a few whole ones."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if not (is_number(kind) or is_text(kind)):
        return None
    if is_text(kind) and not all(map(_may_be_number, column.slice(0, 20).to_pylist())):
        return None
    values, faulty = parse_numbers(column, degrees=True)  # either decimal mark
    some = np.unique(values[:: len(values) // 100_000 + 1])
    some = some[~np.isnan(some)]
    few = len(some) <= _FEW_VALUES and np.array_equal(some, np.round(some))
    return None if few or faulty.any() else values


def as_categories(column: pa.ChunkedArray, name: str) -> tuple[Ints, list[str]]:
    """Each row's index into a list of the different values, which ends with a name for null."""
    if column.type.num_fields:
        raise MlpmdsError(f"the column {name} holds {column.type}; colour by texts or numbers")
    if not pa.types.is_dictionary(column.type):
        column = pa.chunked_array([whole(column).dictionary_encode()])
    coded = column.unify_dictionaries().combine_chunks()
    names = [
        _BLANK if value in (None, "") else str(value) for value in coded.dictionary.to_pylist()
    ]
    codes = to_numpy(coded.indices)
    if coded.null_count:
        codes = np.nan_to_num(codes, nan=len(names))
    return codes.astype(np.min_scalar_type(len(names))), [*names, _BLANK]


def _may_be_number(text: str | None) -> bool:
    """A look that spares most columns of names from being parsed."""
    return not text or text.strip().lower() in ("na", "nan", "null") or any(map(str.isdigit, text))
