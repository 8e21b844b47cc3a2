"""Columns for formats whose cells hold single values, and a count of the cells that change."""

import json
import struct
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pyarrow as pa

from mlpmds_cli.io.formats.columns import (
    INTERVALS,
    Column,
    is_text,
    is_valid,
    text_column,
    to_numpy,
    whole,
    with_leaves,
)
from mlpmds_cli.results import Counts
from mlpmds_cli.units import format_count

_DIGITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}


@dataclass(frozen=True)
class ChangedCells(Counts):
    """The cells that an output's format made us change: formulas, nulls, and others."""

    cells_escaped: int = 0
    nulls_filled: int = 0
    cells_changed: int = 0

    def describe(self) -> str:
        """A sentence, or nothing if no cell changed."""
        if self.cells_escaped:
            cells = format_count(self.cells_escaped, "cell")
            return f"Put an apostrophe before {cells} that a spreadsheet would run as a formula."
        if self.cells_changed:
            cells = format_count(self.cells_changed, "cell")
            return f"Changed {cells}: the format has no NaN, NUL or time finer than a millisecond."
        nulls = format_count(self.nulls_filled, "null")
        note = f"Wrote {nulls} as false or empty text, since NPZ has none."
        return note if self.nulls_filled else ""


def flatten(column: Column, field: pa.Field | None = None) -> pa.Array:
    """A column of single values: bytes in hexadecimal, lists and structs as JSON.

    Durations that become text, as all do if their `field` is given, are in ISO 8601.
    """
    if isinstance(column.type, pa.UuidType):
        return text_column([each and str(each) for each in column.to_pylist()])
    array = whole(column)
    if pa.types.is_time(array.type):
        return _with_long_times(array)
    intervals = field is not None and INTERVALS in (field.metadata or {})
    spelled = field is not None and pa.types.is_duration(array.type)
    if "binary" not in str(array.type) and array.type.num_fields == 0 and not spelled:
        return array.cast(pa.string()) if is_text(array.type) else array
    # Python's times have no nanoseconds, and end with the year 9999.
    kind = with_leaves(array.type, lambda leaf: pa.string() if _is_time(leaf) else leaf)
    values = (array if kind == array.type else array.cast(kind)).to_pylist()
    if intervals or "duration" in str(array.type):
        values = [_with_durations(value, array.type, intervals) for value in values]
    return text_column([None if value is None else _as_text(value) for value in values])


def _with_durations(value: Any, kind: pa.DataType, intervals: bool) -> Any:
    """A minus goes inside, as in PostgreSQL: in front it would start a spreadsheet's formula."""
    if value is None:
        return None
    if pa.types.is_duration(kind):
        return f"PT{_seconds(int(value), kind.unit)}S"
    if intervals and kind == pa.binary(12):
        months, days, ticks = struct.unpack("<III", value)
        return f"P{months}M{days}DT{_seconds(ticks, 'ms')}S"
    if isinstance(value, dict) and kind.num_fields:
        return {key: _with_durations(value[key], kind[key].type, intervals) for key in value}
    if isinstance(value, tuple):  # an entry of a map
        return [_with_durations(value[at], kind[at].type, intervals) for at in (0, 1)]
    if isinstance(value, list) and kind.num_fields:
        return [_with_durations(each, kind.field(0).type, intervals) for each in value]
    return value


def _seconds(ticks: int, unit: str) -> str:
    return f"{Decimal(ticks).scaleb(-_DIGITS[unit]).normalize():f}"


def _with_long_times(times: pa.Array) -> pa.Array:
    """fastparquet stores a duration as a time of day. Arrow writes only those under 24 hours."""
    digits = _DIGITS[times.type.unit]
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
