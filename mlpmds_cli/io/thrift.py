"""Thrift's compact protocol, as far as is needed to edit a Parquet footer.

pyarrow reads footers but cannot move a column chunk in one. Nothing here knows Parquet's schema:
each value keeps its wire type, so fields that later versions add pass through unchanged.
"""

from typing import Any

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)

# Field number -> (wire type, value). A list's value is (wire type of its items, items).
# A struct within another may be given already encoded.
Struct = dict[int, tuple[int, Any]]


def decode(data: bytes) -> Struct:
    """The struct at the start of the data."""
    return _read_struct(data, 0)[0]


def encode(struct: Struct) -> bytearray:
    out = bytearray()
    _write(out, STRUCT, struct)
    return out


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _read_struct(data: bytes, at: int) -> tuple[Struct, int]:
    struct: Struct = {}
    number = 0
    while header := data[at]:
        step, kind = divmod(header, 16)
        number, at = (number + step, at + 1) if step else _read(data, at + 1, I16)
        # A boolean field's value is its wire type.
        value, at = (None, at) if kind <= FALSE else _read(data, at, kind)
        struct[number] = kind, value
    return struct, at + 1


def _read(data: bytes, at: int, kind: int) -> tuple[Any, int]:
    if I16 <= kind <= I64:
        zigzag, at = _read_varint(data, at)
        return (zigzag >> 1) ^ -(zigzag & 1), at
    if kind == STRUCT:
        return _read_struct(data, at)
    if kind in (LIST, SET):
        count, item_kind = divmod(data[at], 16)
        count, at = _read_varint(data, at + 1) if count == 15 else (count, at + 1)
        items = []
        for _ in range(count):
            item, at = _read(data, at, item_kind)
            items.append(item)
        return (item_kind, items), at
    size, at = _read_varint(data, at) if kind == BINARY else (8 if kind == DOUBLE else 1, at)
    return data[at : at + size], at + size


def _write_varint(out: bytearray, value: int) -> None:
    while value > 0x7F:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    out.append(value)


def _write_struct(out: bytearray, struct: Struct) -> None:
    previous = 0
    for number, (kind, value) in sorted(struct.items()):
        if 0 < number - previous < 16:
            out.append((number - previous) << 4 | kind)
        else:
            out.append(kind)
            _write(out, I16, number)
        if kind > FALSE:
            _write(out, kind, value)
        previous = number
    out.append(0)


def _write(out: bytearray, kind: int, value: Any) -> None:
    if I16 <= kind <= I64:
        _write_varint(out, (value << 1) ^ (value >> 63))
    elif kind == STRUCT and isinstance(value, dict):
        _write_struct(out, value)
    elif kind in (LIST, SET):
        item_kind, items = value
        out.append(min(len(items), 15) << 4 | item_kind)
        if len(items) >= 15:
            _write_varint(out, len(items))
        for item in items:
            _write(out, item_kind, item)
    else:
        if kind == BINARY:
            _write_varint(out, len(value))
        out += value
