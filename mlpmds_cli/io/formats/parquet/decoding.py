"""Decode a Parquet file with pyarrow: every value as it was written, in tables of bounded size."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import PathLike, input_name
from mlpmds_cli.io.formats.columns import INTERVALS, is_text, text_lengths, to_numpy, without_views
from mlpmds_cli.io.formats.readers import PIECE_ROWS

_PIECE_BYTES = 32 << 20
_SHORT_VALUE_BYTES = _PIECE_BYTES // PIECE_ROWS
_SMALL_DICTIONARY_BYTES = 1 << 15
# A value that is stored as its difference from the last has no known length. This is assumed.
_DELTA_VALUE_BYTES = 1 << 15
_SIGNATURE_BYTES = 28
_PLAIN_TYPES = ("NONE", "STRING", "INT", "DATE", "TIMESTAMP")

# Buffering ahead would hold a whole row group, however large.
decoder = functools.partial(
    pq.ParquetFile, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
)


def open_file(file: pa.NativeFile, path: PathLike) -> pq.ParquetFile:
    """The file, unless it is encrypted: a look at such a column makes pyarrow abort."""
    if file.read_at(4, 0) == b"PARE":
        raise MlpmdsError(f"{input_name(path)} is encrypted Parquet; give a decrypted copy")
    parquet = pq.ParquetFile(file)
    length = int.from_bytes(file.read_at(4, file.size() - 8), "little")
    if length == parquet.metadata.serialized_size + _SIGNATURE_BYTES:
        raise MlpmdsError(f"{input_name(path)} has encrypted columns; give a decrypted copy")
    return parquet


def full_schema(parquet: pq.ParquetFile) -> pa.Schema:
    """The schema with all the footer's keys. pyarrow gives only those within `ARROW:schema`."""
    schema = parquet.schema_arrow
    leaves = map(parquet.schema.column, range(len(parquet.schema)))
    for path in (leaf.path for leaf in leaves if leaf.converted_type == "INTERVAL"):
        for index, field in enumerate(schema):
            if is_within(path, [field.name]):
                schema = schema.set(index, field.with_metadata({INTERVALS: b""}))
    keys = (schema.metadata or {}) | (parquet.metadata.metadata or {})
    return schema.with_metadata({key: keys[key] for key in keys if key != b"ARROW:schema"})


def int96_unit(file: pa.NativeFile, metadata: pq.FileMetaData) -> tuple[str, list[str]]:
    """The unit in which to read INT96 times, and the columns whose nanoseconds it would drop.

    INT96 has nanoseconds in any year, and 64 bits of them reach only from 1677 to 2262.
    """
    columns = map(metadata.schema.column, range(metadata.num_columns))
    finer, far = set(), False
    for path in (column.path for column in columns if column.physical_type == "INT96"):
        ticks = (_ticks(file, metadata, path, unit) for unit in ("us", "ns"))
        for micro, nano in zip(*ticks, strict=True):
            far |= bool((np.abs(micro) >= 2**63 // 1000).any())
            if (micro * 1000 != nano).any():  # both sides overflow alike
                finer.add(path)
    return ("ns", []) if finer and not far else ("us", sorted(finer))


def _ticks(
    file: pa.NativeFile, metadata: pq.FileMetaData, path: str, unit: str
) -> Iterator[np.ndarray]:
    parquet = decoder(file, metadata=metadata, coerce_int96_timestamp_unit=unit)
    for batch in parquet.iter_batches(PIECE_ROWS, columns=[path], use_threads=False):
        yield to_numpy(_leaf(batch.column(0)).view(pa.int64()), fill=0)


def _leaf(array: pa.Array) -> pa.Array:
    """The innermost values of a column of which one leaf was read."""
    if isinstance(array, pa.ExtensionArray):
        return _leaf(array.storage)
    if isinstance(array, pa.StructArray):
        return _leaf(array.flatten()[-1])
    return _leaf(array.values) if array.type.num_fields else array


def is_within(path: str, names: Iterable[str]) -> bool:
    """Whether a leaf belongs to one of these columns."""
    return any(path == name or path.startswith(f"{name}.") for name in names)


def read_groups(
    file: pa.NativeFile, names: Sequence[str], span: range, unit: str
) -> Iterator[pa.Table]:
    """These columns of some row groups, with INT96 times in this unit.

    Short texts that the file holds in a small dictionary stay so: they cost far less to carry.
    """
    parquet = decoder(file, coerce_int96_timestamp_unit=unit)
    metadata = parquet.metadata
    groups = [index for index in span if metadata.row_group(index).num_rows]
    if _is_surely_small(metadata, groups):
        batches = parquet.iter_batches(PIECE_ROWS, groups, names, use_threads=False)
        return map(_without_views, _gathered(batches, PIECE_ROWS, 0))
    schema, wanted = parquet.schema_arrow, set(names)
    paths = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)]
    leaves = [
        leaf
        for leaf, path in enumerate(paths)
        if path in wanted or ("." in path and is_within(path, names))
    ]
    widths = dict.fromkeys(leaves, 0.0)
    dictionaries = decoder(file, metadata=metadata, read_dictionary=leaves)
    for index in groups:
        for leaf, width in _row_bytes(dictionaries, index, leaves):
            widths[leaf] = max(widths[leaf], width)
    # Each row group has its own dictionaries, and a batch ends where they change.
    long_groups = sum(metadata.row_group(i).num_rows for i in span) > len(span) * PIECE_ROWS / 2
    texts = {field.name for field in schema if long_groups and is_text(field.type)}
    coded = [
        paths[leaf]
        for leaf, width in widths.items()
        if paths[leaf] in texts
        and width <= _SHORT_VALUE_BYTES
        and all(_has_small_dictionary(metadata.row_group(i).column(leaf)) for i in groups)
    ]
    parquet = decoder(
        file, metadata=metadata, read_dictionary=coded, coerce_int96_timestamp_unit=unit
    )
    rows = int(np.clip(_PIECE_BYTES / max(sum(widths.values()), 1), 1, PIECE_ROWS))
    categories = [field.name for field in schema if "dictionary" in str(field.type)]
    hidden = sum(width for leaf, width in widths.items() if is_within(paths[leaf], categories))
    batches = parquet.iter_batches(rows, groups, names, use_threads=False)
    return map(_without_views, _gathered(batches, rows, hidden))


def _is_surely_small(metadata: pq.FileMetaData, groups: Sequence[int]) -> bool:
    """Whether these row groups fit a piece even if each value is as long as its chunk."""
    leaves = range(metadata.num_columns)
    chunks = (group.column(leaf) for group in map(metadata.row_group, groups) for leaf in leaves)
    sizes = (
        chunk.num_values * max(chunk.total_uncompressed_size, _SHORT_VALUE_BYTES)
        for chunk in chunks
    )
    return all(total <= _PIECE_BYTES for total in itertools.accumulate(sizes))


def is_plain(parquet: pq.ParquetFile, schema: pa.Schema) -> bool:
    """Whether all columns are of the everyday types that pyarrow writes just as it read them."""
    leaves = map(parquet.schema.column, range(len(parquet.schema)))
    return all(pa.types.is_primitive(kind) or is_text(kind) for kind in schema.types) and all(
        leaf.physical_type != "INT96"
        and leaf.logical_type.type in _PLAIN_TYPES
        and '"is_from_converted_type": true' not in leaf.logical_type.to_json()
        for leaf in leaves
    )


def _has_small_dictionary(chunk: pq.ColumnChunkMetaData) -> bool:
    start = chunk.dictionary_page_offset
    small = start and chunk.data_page_offset - start < _SMALL_DICTIONARY_BYTES
    return bool(small) and "DELTA" not in str(chunk.encodings)


def _row_bytes(
    parquet: pq.ParquetFile, index: int, leaves: Sequence[int]
) -> Iterator[tuple[int, float]]:
    """The room that each leaf of a row may need. A text stored once may stand in every row."""
    group, schema = parquet.metadata.row_group(index), parquet.schema
    for leaf in leaves:
        chunk = group.column(leaf)
        stored, value = chunk.total_uncompressed_size, max(8, schema.column(leaf).length)
        if chunk.physical_type == "BYTE_ARRAY" and "DELTA" in str(chunk.encodings):
            value = min(stored, _DELTA_VALUE_BYTES) if "DELTA_BYTE_ARRAY" in chunk.encodings else 8
        elif chunk.physical_type == "BYTE_ARRAY" and "DICTIONARY" in str(chunk.encodings):
            value = max(8, _longest_entry(parquet, index, leaf))
        yield leaf, max(stored, value * chunk.num_values) / group.num_rows


def _longest_entry(parquet: pq.ParquetFile, index: int, leaf: int) -> int:
    """The bytes of the longest value in a chunk's dictionary, which comes with its first value."""
    for batch in parquet.reader.iter_batches(1024, [index], [leaf], use_threads=False):
        values = _leaf(batch.column(0))
        values = values.dictionary if isinstance(values, pa.DictionaryArray) else values
        if len(values):
            if values.type not in (pa.string(), pa.binary()):
                values = values.cast(pa.large_binary()).cast(pa.binary())
            return int(text_lengths(values).max())
    return 0


def _gathered(batches: Iterable[pa.RecordBatch], rows: int, hidden: float) -> Iterator[pa.Table]:
    """Join batches that prove small. A row needs `hidden` more bytes once it is decoded."""
    held: list[pa.RecordBatch] = []
    count, size = 0, 0.0
    for batch in batches:
        held.append(batch)
        count += len(batch)
        size += batch.get_total_buffer_size() + hidden * len(batch)
        if count + rows > PIECE_ROWS or size > _PIECE_BYTES / 2:
            yield pa.Table.from_batches(held)
            held, count, size = [], 0, 0.0
    if held:
        yield pa.Table.from_batches(held)


def _without_views(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if (plain := without_views(field.type)) != field.type:
            table = table.set_column(index, field.with_type(plain), table[index].cast(plain))
    return table
