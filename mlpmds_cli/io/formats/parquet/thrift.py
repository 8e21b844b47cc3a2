"""Thrift structs as dicts, to edit a Parquet footer.

pyarrow reads footers but cannot move a column chunk in one. Nothing here knows Parquet's schema:
each value keeps its wire type, so fields that later versions add pass through unchanged.
"""

from typing import Any

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

I32, I64, LIST, STRUCT = TType.I32, TType.I64, TType.LIST, TType.STRUCT
_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.DOUBLE: "Double",
    TType.STRING: "Binary",
}
_READERS = {kind: getattr(TCompactProtocol, f"read{name}") for kind, name in _SCALARS.items()}
_WRITERS = {kind: getattr(TCompactProtocol, f"write{name}") for kind, name in _SCALARS.items()}

# Field number -> (wire type, value). A list's value is (wire type of its items, items).
# A struct within another may be given already encoded.
Struct = dict[int, tuple[int, Any]]


def decode(data: bytes, last: int | None = None) -> Struct:
    """The struct at the start of the data, or its fields as far as the `last`."""
    return _read(TCompactProtocol(TMemoryBuffer(data), string_length_limit=None), STRUCT, last)


def encode(struct: Struct) -> bytes:
    buffer = TMemoryBuffer()
    _write(TCompactProtocol(buffer), STRUCT, struct)
    return buffer.getvalue()


def _read(protocol: TCompactProtocol, kind: int, last: int | None = None) -> Any:
    if kind in _READERS:
        return _READERS[kind](protocol)
    if kind == LIST:
        item_kind, count = protocol.readListBegin()
        items = [_read(protocol, item_kind) for _ in range(count)]
        protocol.readListEnd()
        return item_kind, items
    struct: Struct = {}
    protocol.readStructBegin()
    while last not in struct and (field := protocol.readFieldBegin())[1] != TType.STOP:
        _, field_kind, number = field
        struct[number] = field_kind, _read(protocol, field_kind)
        protocol.readFieldEnd()
    protocol.readStructEnd()
    return struct


def _write(protocol: TCompactProtocol, kind: int, value: Any) -> None:
    if kind in _WRITERS:
        _WRITERS[kind](protocol, value)
    elif kind == LIST:
        item_kind, items = value
        protocol.writeListBegin(item_kind, len(items))
        for item in items:
            _write(protocol, item_kind, item)
        protocol.writeListEnd()
    elif isinstance(value, bytes):
        protocol.trans.write(value)
    else:
        protocol.writeStructBegin(None)
        for number, (field_kind, field) in sorted(value.items()):
            protocol.writeFieldBegin(None, field_kind, number)
            _write(protocol, field_kind, field)
            protocol.writeFieldEnd()
        protocol.writeFieldStop()
        protocol.writeStructEnd()
