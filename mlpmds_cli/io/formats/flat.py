"""Columns as text files and NumPy arrays can hold them, and a count of the cells that changes."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import MAX_NPZ_BYTES
from mlpmds_cli.io.formats.columns import (
    Column,
    is_text,
    is_valid,
    text_column,
    to_arrow,
    to_numpy,
    whole,
    with_leaves,
)
from mlpmds_cli.units import format_count

_FORMULA = r"^\s*[=+\-@]"
# Bare signs, and what begins like a number, a phone number or a handle,
_PLAIN = r"^\s*([=+\-@\s]+$|[+-] ?[(.,$€£]?\d|[+-](?i:inf|infinity|nan)$|@[\pL\pN_])"
# unless it goes on to an operator, a function, a cell's name or a link to another program.
_COMPUTES = r"\S\s*[=*^&|!<>]|\pL[\pL\d._]*\s*\(|[^eE,;/\s]\s*\+|^\s*[+-].*[+-]\s*\$?\pL"
_FIRST_BYTES = np.isin(np.arange(256), list(b"=+-@ \t\r\n"))


@dataclass(frozen=True)
class ChangedCells:
    """The cells that an output's format made us change: formulas in text, and nulls in NPZ."""

    cells_escaped: int = 0
    nulls_filled: int = 0

    def __add__(self, other: "ChangedCells") -> "ChangedCells":
        escaped = self.cells_escaped + other.cells_escaped
        return ChangedCells(escaped, self.nulls_filled + other.nulls_filled)

    def describe(self) -> str:
        """A sentence, or nothing if no cell changed."""
        if self.cells_escaped:
            cells = format_count(self.cells_escaped, "cell")
            return f"Put an apostrophe before {cells} that a spreadsheet would run as a formula."
        nulls = format_count(self.nulls_filled, "null")
        note = f"Wrote {nulls} as false or empty text, since NPZ has none."
        return note if self.nulls_filled else ""


def flatten(column: Column) -> pa.Array:
    """A column of single values: bytes in hexadecimal, lists and structs as JSON."""
    if isinstance(column.type, pa.UuidType):
        return text_column([each and str(each) for each in column.to_pylist()])
    array = whole(column)
    if pa.types.is_time(array.type):
        return _with_long_times(array)
    if "binary" not in str(array.type) and array.type.num_fields == 0:
        return array.cast(pa.string()) if is_text(array.type) else array
    # Python's times have no nanoseconds, and end with the year 9999.
    kind = with_leaves(array.type, lambda leaf: pa.string() if _is_time(leaf) else leaf)
    values = (array if kind == array.type else array.cast(kind)).to_pylist()
    return text_column([None if value is None else _as_text(value) for value in values])


def _with_long_times(times: pa.Array) -> pa.Array:
    """fastparquet stores a duration as a time of day. Arrow writes only those under 24 hours."""
    digits = 3 * ["s", "ms", "us", "ns"].index(times.type.unit)
    ticks = to_numpy(times.view(pa.int32() if times.type.bit_width == 32 else pa.int64()), fill=0)
    if ((ticks >= 0) & (ticks < 86_400 * 10**digits)).all():
        return times

    def clock(tick: int) -> str:
        seconds, part = divmod(abs(tick), 10**digits)
        hours = f"{'-' * (tick < 0)}{seconds // 3600:02}"
        return f"{hours}:{seconds // 60 % 60:02}:{seconds % 60:02}.{part:0{digits}}"

    return text_column(list(map(clock, ticks.tolist())), is_valid(times))


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_temporal(kind) and not pa.types.is_date(kind)


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_as_text, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def text_cells(column: Column) -> tuple[pa.Array, int]:
    """The column for a text file, and how many formulas in it got an apostrophe."""
    array = flatten(column)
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
    import pyarrow.compute as pc

    finite = pc.if_else(to_arrow(endless), pa.nulls(len(times), times.type), times)
    words = to_arrow(np.where(ticks > 0, "infinity", "-infinity"), endless)
    return pc.coalesce(words, finite.cast(pa.string()))


def _escape_formulas(texts: pa.Array) -> tuple[pa.Array, int]:
    import pyarrow.compute as pc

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


def numpy_cells(column: Column, name: str) -> tuple[np.ndarray, int]:
    """The column for an NPZ file, and how many of its nulls became false or empty text."""
    import pyarrow.compute as pc

    array = flatten(column)
    if pa.types.is_integer(array.type) and array.null_count:
        values = to_numpy(array, fill=0)
        if ((values > 2**53) | (values < -(2**53))).any():
            raise MlpmdsError(
                f"{name} has nulls, which NPZ holds only among floats, and integers that floats "
                "would round; write Parquet or CSV instead"
            )
    if pa.types.is_time(array.type) or pa.types.is_decimal(array.type):
        array = array.cast(pa.string())
    if is_text(array.type):
        # NumPy gives every text the room of the longest, at four bytes a letter, padded with NUL.
        if 4 * (pc.max(pc.utf8_length(array)).as_py() or 0) * len(array) > MAX_NPZ_BYTES // 4:
            raise MlpmdsError(f"the texts of {name} would take over 2 GB in NPZ; write Parquet")
        if pc.any(pc.ends_with(array, "\0")).as_py():
            raise MlpmdsError(f"a text of {name} ends in NUL, which NPZ drops; write Parquet")
    filled = is_text(array.type) or pa.types.is_boolean(array.type)
    return to_numpy(array), array.null_count if filled else 0
