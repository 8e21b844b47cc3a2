"""Arrow columns and tables, and their way to and from NumPy through their buffers.

pyarrow's own conversions import pandas where it is installed, which doubles a short run's time.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, repeat
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError

# A key of a field whose values of 12 bytes are Parquet's INTERVAL, for which pyarrow has no type.
INTERVALS = b"mlpmds.intervals"
_BLANK = "(none)"
Column: TypeAlias = pa.Array | pa.ChunkedArray
_WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def to_arrow(values: Any, valid: Bools | None = None) -> pa.Array:
    """A column of (n,) numbers, booleans, times or texts; null where `valid` is false."""
    values = np.ascontiguousarray(values)
    if values.dtype.kind in "UO":
        return text_column(values.tolist(), valid)
    if values.dtype.kind not in "biuf":
        return pa.array(values, mask=None if valid is None else ~valid)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    data = _bitmap(values) if values.dtype == bool else pa.py_buffer(values)
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [validity(valid), data])


def to_table(columns: Mapping[str, Any]) -> pa.Table:
    """A table of NumPy arrays, lists and Arrow columns."""
    arrays = [each if isinstance(each, Column) else to_arrow(each) for each in columns.values()]
    return pa.Table.from_arrays(arrays, names=list(columns))


def text_column(texts: Sequence[str | None], valid: Bools | None = None) -> pa.Array:
    """A column of texts; None is null."""
    encoded = [None if text is None else text.encode() for text in texts]
    return bytes_column(encoded, valid).view(pa.string())


def bytes_column(values: Sequence[bytes | None], valid: Bools | None = None) -> pa.Array:
    """A column of bytes; None is null."""
    encoded = [value or b"" for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    if valid is None:
        valid = np.array([value is not None for value in values], dtype=bool)
    buffers = [validity(valid), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.binary(), len(encoded), buffers)


def validity(valid: Bools | None) -> pa.Buffer | None:
    """Arrow's mark of the values that are not null."""
    return None if valid is None or valid.all() else _bitmap(valid)


def _bitmap(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def whole(column: Column) -> pa.Array:
    """The column as one plain array, without chunks, dictionary or extension type."""
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks == 0:
            column = pa.nulls(0, column.type)
        else:
            column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        return column.storage
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def with_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """The type with each innermost type changed. An extension that changes becomes its storage."""
    if isinstance(kind, pa.BaseExtensionType):
        storage = with_leaves(kind.storage_type, change)
        return kind if storage == kind.storage_type else storage
    if kind.num_fields == 0:
        return change(kind)
    fields = [kind.field(index) for index in range(kind.num_fields)]
    changed = [field.with_type(with_leaves(field.type, change)) for field in fields]
    if changed == fields:
        return kind
    if pa.types.is_map(kind):
        return pa.map_(*changed[0].type)
    return pa.struct(changed) if pa.types.is_struct(kind) else pa.large_list(changed[0])


def without_views(kind: pa.DataType) -> pa.DataType:
    """The type with plain texts and bytes, since few of Arrow's functions take their views."""
    return with_leaves(kind, lambda leaf: _WITHOUT_VIEWS.get(leaf, leaf))


def is_valid(array: pa.Array) -> Bools:
    """(n,) false where the array is null."""
    if array.null_count in (0, len(array)):
        return np.full(len(array), array.null_count == 0)
    return _bits(array, 0)


def _bits(array: pa.Array, buffer: int) -> Bools:
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)
    bits = np.unpackbits(packed, count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def text_lengths(array: pa.Array) -> Ints:
    """(n,) the bytes in each value of plain `string` or `binary`; 0 for a null."""
    if len(array) == 0:
        return np.zeros(0, np.int32)
    ends = np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)
    return (ends[1:] - ends[:-1]) * is_valid(array)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def to_numpy(column: Column, fill: float = np.nan) -> np.ndarray:
    """(n,) values, perhaps read-only. Null becomes `fill` in numbers, False or an empty text."""
    array = whole(column)
    if pa.types.is_boolean(array.type):
        return _bits(array, 1) & is_valid(array) if len(array) else np.zeros(0, bool)
    if is_text(array.type):
        return np.array([text or "" for text in array.to_pylist()], dtype=str)
    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        array = array.cast(pa.float64())
    if not is_number(array.type):
        return array.to_numpy(zero_copy_only=False)
    letter = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    values = np.frombuffer(
        array.buffers()[1] or b"", f"{letter}{array.type.byte_width}", array.offset + len(array)
    )[array.offset :]
    return np.where(is_valid(array), values, fill) if array.null_count else values


def to_floats(column: Column) -> Floats:
    """(n,) float64 from a column of numbers, NaN where it is null. Perhaps read-only."""
    return to_numpy(column).astype(np.float64, copy=False)


def conform(table: pa.Table, schema: pa.Schema, exactly: bool = False) -> pa.Table:
    """The schema's columns of a table, null where it lacks one.

    Unless `exactly`, texts may stay in a dictionary.
    """
    if table.schema.equals(schema, check_metadata=True):
        return table
    columns, fields = [], []
    for field in schema:
        known = table.schema.get_field_index(field.name)
        column = table.column(known) if known >= 0 else pa.nulls(len(table), field.type)
        coded = pa.types.is_dictionary(column.type) and is_text(field.type)
        if column.type != field.type and (exactly or not coded):
            try:
                column = column.cast(field.type)
            except pa.ArrowException as error:
                raise MlpmdsError(
                    f"the files differ in the column {field.name}: {error}"
                ) from error
        columns.append(column)
        fields.append(field.with_type(column.type))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields, schema.metadata))


def concatenate(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    """Tables of this schema, or none, end to end."""
    return pa.Table.from_batches([part for table in tables for part in table.to_batches()], schema)


class CategoryCodes:
    """Numbers the values of a column that comes in batches. Past `most`, all share that code."""

    def __init__(self, name: str, most: int) -> None:
        self._name, self._most, self._codes = name, most, dict[str, int]()

    @property
    def names(self) -> list[str]:
        return list(self._codes)

    def of(self, column: pa.ChunkedArray, rows: Bools) -> Ints:
        """The codes of the marked rows."""
        codes, names = as_categories(column, self._name)
        codes, table = codes[rows], np.zeros(len(names), np.min_scalar_type(self._most))
        used = np.flatnonzero(np.bincount(codes))
        names, known = [names[code] for code in used.tolist()], self._codes
        for name in islice((name for name in names if name not in known), self._most - len(known)):
            known[name] = len(known)
        table[used] = list(map(known.get, names, repeat(self._most)))
        return table.take(codes)


def as_categories(column: pa.ChunkedArray, name: str) -> tuple[Ints, list[str]]:
    """Each row's index into a list of the different values, which ends with a name for null."""
    if column.type.num_fields:
        raise MlpmdsError(f"the column {name} holds {column.type}; choose one of texts or numbers")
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
