"""Build a Parquet file from the column chunks of others, without decoding them.

A chunk's bytes do not depend on where they lie, so only the footer has to be rewritten. This lets
threads and machines encode row groups apart, and lets a map copy its input's columns as they are.
The field numbers are those of `parquet.thrift` in the Parquet format.
"""

import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

import pyarrow as pa

from mlpmds_cli.io.formats.parquet import thrift
from mlpmds_cli.io.formats.parquet.thrift import I32, I64, LIST, STRUCT, Struct

_SCHEMA, _FILE_ROWS, _ROW_GROUPS, _COLUMN_ORDERS = 2, 3, 4, 7  # FileMetaData
_TYPE, _NAME, _CHILDREN, _CONVERTED_TYPE, _LOGICAL_TYPE = 1, 4, 5, 6, 10  # SchemaElement
_CHUNKS, _GROUP_BYTES, _GROUP_ROWS, _GROUP_OFFSET, _GROUP_STORED_BYTES = 1, 2, 3, 5, 6  # RowGroup
_CHUNK_OFFSET, _CHUNK_METADATA = 2, 3  # ColumnChunk
_RAW_BYTES, _STORED_BYTES, _DATA_PAGE, _INDEX_PAGE, _DICTIONARY_PAGE = 6, 7, 9, 10, 11
_BLOOM_FILTER = (14, 15)  # ColumnMetaData, like the line above
_TYPE_ORDER: Struct = {1: (STRUCT, {})}
_COPY_BYTES = 1 << 20
_MARK = b"PAR1"
# What pyarrow reads as plain bytes, numbers or structs, or writes back with another meaning.
_FOREIGN_CONVERTED = {4, 7, 8, 20, 21}  # ENUM, TIME_MILLIS, TIME_MICROS, BSON, INTERVAL
_FOREIGN_LOGICAL = {4, 7, 13, 16, 17, 18}  # ENUM, TIME, BSON, VARIANT, GEOMETRY, GEOGRAPHY
# Readers go by the name in a footer to allow for old faults, and fastparquet to take short cuts.
# These writers' pages read the same under any name, so they can lie beside ours under our name.
_SAFE_WRITERS = re.compile(
    r"parquet-cpp-arrow version ([4-9]|\d\d+)\.|parquet-mr version 1\.\d\d|DuckDB|Polars"
)

# The physical type and the annotations of a file's columns, by their paths.
Annotations = dict[tuple[bytes, ...], Struct]


def is_safe_to_copy(created_by: str) -> bool:
    return _SAFE_WRITERS.match(created_by) is not None


def _items(struct: Struct, number: int) -> list[Any]:
    return struct[number][1][1]


def _list(items: list[Any]) -> tuple[int, Any]:
    return LIST, (STRUCT, items)


def _footer_bytes(file: pa.NativeFile) -> bytes:
    end = file.size() - 8
    length = int.from_bytes(file.read_at(4, end), "little")
    return file.read_at(length, end - length)


def _elements(footer: Struct) -> Iterator[tuple[tuple[bytes, ...], Struct]]:
    """Each element of the schema with its path. They are listed depth first."""
    root, *elements = _items(footer, _SCHEMA)
    parents: list[tuple[bytes, ...]] = [()] * root[_CHILDREN][1]
    for element in elements:
        path = (*parents.pop(), element[_NAME][1])
        parents += [path] * element.get(_CHILDREN, (I32, 0))[1]
        yield path, element


def read_annotations(file: pa.NativeFile) -> Annotations:
    """Those that a round trip through pyarrow would lose. Any other column has none."""
    found: Annotations = {}
    for path, element in _elements(thrift.decode(_footer_bytes(file), last=_SCHEMA)):
        converted, logical = (element.get(n, (0, ()))[1] for n in (_CONVERTED_TYPE, _LOGICAL_TYPE))
        foreign = converted in _FOREIGN_CONVERTED or _FOREIGN_LOGICAL.intersection(logical)
        numbers = (_TYPE, _CONVERTED_TYPE, _LOGICAL_TYPE) if foreign else ()
        found[path] = {number: element[number] for number in numbers if number in element}
    return found


def annotate(footer: Struct, annotations: Annotations) -> None:
    """Give the footer's columns these annotations in place of their own."""
    for path, element in _elements(footer):
        if (wanted := annotations.get(path)) and wanted.get(_TYPE) == element.get(_TYPE):
            element.pop(_CONVERTED_TYPE, None)
            element.pop(_LOGICAL_TYPE, None)
            element.update(wanted)


class OpenParquet:
    """An open Parquet file, or one in memory, with its decoded footer."""

    def __init__(self, file: pa.NativeFile | pa.Buffer) -> None:
        self.file = pa.BufferReader(file) if isinstance(file, pa.Buffer) else file
        self.footer = thrift.decode(_footer_bytes(self.file))
        self.row_groups: list[Struct] = _items(self.footer, _ROW_GROUPS)

    def rows_in(self, group: int) -> int:
        return self.row_groups[group][_GROUP_ROWS][1]


class Splicer:
    """Writes row groups to a file from start to end, so that the file can be a pipe."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._position = file.write(_MARK)
        self._rows = 0
        self._chunks: list[Struct] = []
        self._row_groups: list[bytes] = []  # encoded, to keep memory small

    @property
    def is_empty(self) -> bool:
        return not self._row_groups

    def append(self, stored: OpenParquet) -> None:
        """Add every row group of a file."""
        for index in range(len(stored.row_groups)):
            if rows := stored.rows_in(index):
                self.add_columns(stored, index)
                self.end_group(rows)

    def add_columns(self, stored: OpenParquet, index: int) -> None:
        """Give the row group in hand the columns of this one, beside any that it has."""
        for chunk in _items(stored.row_groups[index], _CHUNKS):
            self._chunks.append(self._copy(stored.file, chunk[_CHUNK_METADATA][1]))

    def end_group(self, rows: int) -> None:
        chunks, self._chunks = self._chunks, []
        start = self._position - sum(chunk[_STORED_BYTES][1] for chunk in chunks)
        entries = [{_CHUNK_OFFSET: (I64, 0), _CHUNK_METADATA: (STRUCT, each)} for each in chunks]
        group = {
            _CHUNKS: _list(entries),
            _GROUP_BYTES: (I64, sum(chunk[_RAW_BYTES][1] for chunk in chunks)),
            _GROUP_ROWS: (I64, rows),
            _GROUP_OFFSET: (I64, start),
            _GROUP_STORED_BYTES: (I64, self._position - start),
        }
        self._row_groups.append(thrift.encode(group))
        self._rows += rows

    def _copy(self, source: pa.NativeFile, metadata: Struct) -> Struct:
        """Copy a chunk's pages, and give its metadata for their new place."""
        # Some writers give the offset 0 to a page that they do not have.
        pages = {
            page: metadata[page][1]
            for page in (_DATA_PAGE, _DICTIONARY_PAGE)
            if page in metadata and metadata[page][1] > 0
        }
        start, size = min(pages.values()), metadata[_STORED_BYTES][1]
        if start + size > source.size():
            raise OSError("an input's column reaches past the end of its file")
        source.seek(start)
        for done in range(0, size, _COPY_BYTES):
            self._file.write(source.read_buffer(min(_COPY_BYTES, size - done)))
        stale = (_INDEX_PAGE, _DICTIONARY_PAGE, *_BLOOM_FILTER)
        moved = {number: field for number, field in metadata.items() if number not in stale}
        moved |= {page: (I64, offset - start + self._position) for page, offset in pages.items()}
        self._position += size
        return moved

    def finish_as(self, whole: pa.Buffer) -> None:
        """End by becoming this Parquet file. Nothing may have been added."""
        self._file.write(whole[len(_MARK) :])

    def finish(self, template: Struct, columns: Sequence[Struct] = ()) -> None:
        """End with the template footer, given the columns of these footers if there are any."""
        footer = template | (_joined_schema(columns) if columns else {})
        footer[_FILE_ROWS] = I64, self._rows
        footer[_ROW_GROUPS] = _list(self._row_groups)
        encoded = thrift.encode(footer)
        self._file.write(encoded + len(encoded).to_bytes(4, "little") + _MARK)


def _joined_schema(footers: Sequence[Struct]) -> Struct:
    schemas = [_items(footer, _SCHEMA) for footer in footers]
    children = sum(schema[0][_CHILDREN][1] for schema in schemas)
    elements = [element for schema in schemas for element in schema[1:]]
    joined = {_SCHEMA: _list([schemas[0][0] | {_CHILDREN: (I32, children)}, *elements])}
    orders: list[Struct] = []
    for footer, schema in zip(footers, schemas, strict=True):
        leaves = sum(not element.get(_CHILDREN, (I32, 0))[1] for element in schema)
        known = _COLUMN_ORDERS in footer
        orders += _items(footer, _COLUMN_ORDERS) if known else [_TYPE_ORDER] * leaves
    joined[_COLUMN_ORDERS] = _list(orders)
    return joined
