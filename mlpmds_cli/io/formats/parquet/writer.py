"""The writer of Parquet. Where it is safe, it copies an input's columns without decoding them."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mlpmds_cli.io.files.streams import open_input
from mlpmds_cli.io.formats.columns import concatenate, conform, is_number, is_text, to_numpy
from mlpmds_cli.io.formats.parquet import splice
from mlpmds_cli.io.formats.parquet.geoparquet import with_true_version
from mlpmds_cli.io.formats.parquet.pandas_record import with_true_dtypes
from mlpmds_cli.io.formats.parquet.reader import ParquetReader
from mlpmds_cli.io.formats.parquet.splice import Annotations, OpenParquet, Splicer
from mlpmds_cli.io.formats.parquet.thrift import Struct
from mlpmds_cli.io.formats.readers import SMALL_PIECE_BYTES, Reader
from mlpmds_cli.io.formats.registry import Format
from mlpmds_cli.io.formats.writers import Note, Spans, Writer

_VALUES_JUDGED = 1024
_BYTES_JUDGED = 1 << 16
# The new columns of a copied row group are held whole, and each chunk costs some Python.
_LONGEST_COPIED_GROUP = 6_000_000
_MANY_ADDED, _LONGEST_BESIDE_MANY = 8, 500_000
_FEWEST_ROWS_A_GROUP = 16_384
_FEW_GROUPS = 16
# To edit the footer of a smaller file takes longer than to encode its rows.
_FEWEST_BYTES_COPIED = 1 << 16
_MOST_CHUNKS_A_FILE = 50_000


class ParquetWriter(Writer):
    """Each piece is a row group, unless columns are copied: then the input's row groups stay."""

    def __init__(self, file: Any, schema: pa.Schema, table_format: Format) -> None:
        super().__init__(file, schema, table_format)
        self.splicer = Splicer(file)
        # The footers of the files whose stored columns make up each row group, if any do.
        self.joined: list[Struct] = []
        self.annotations: Annotations = {}
        # A small piece waits for the next: if it is the only one, there is nothing to splice.
        self.waiting: pa.Table | None = None

    def expect(self, readers: Sequence[Reader], carried: pa.Schema, all_rows: bool) -> None:
        own = [reader for reader in readers if isinstance(reader, ParquetReader)]
        many = len(self.schema) - len(carried) >= _MANY_ADDED
        longest = _LONGEST_BESIDE_MANY if many else _LONGEST_COPIED_GROUP
        if all_rows and len(own) == len(readers) and _can_copy(own, carried, longest):
            self.copied = own[0].stored_columns
        self.annotations = _shared_annotations(own)
        typed = {path[0].decode() for path in self.annotations}
        self.schema = with_true_version(self.schema, typed)
        if not self.copied or len(readers) > 1:
            self.schema = with_true_dtypes(self.schema)

    def encode(self, table: pa.Table) -> Any:
        if self.copied or table.get_total_buffer_size() < SMALL_PIECE_BYTES:
            return table
        return encode_parquet(table.replace_schema_metadata())

    def append(self, piece: OpenParquet | pa.Table) -> None:
        self._append_waiting()
        if isinstance(piece, OpenParquet):
            self.splicer.append(piece)
        else:
            self.waiting = piece

    def _append_waiting(self) -> None:
        if self.waiting is not None:
            self.splicer.append(encode_parquet(self.waiting.replace_schema_metadata()))
            self.waiting = None

    def extend(
        self, pieces: Iterator[tuple[Any, Note]], spans: Spans, jobs: int | None
    ) -> Iterator[Note]:
        if self.copied:
            yield from self._extend_stored(pieces, spans, jobs)
        yield from super().extend(pieces, spans, jobs)

    def _extend_stored(
        self, pieces: Iterator[tuple[pa.Table, Note]], spans: Spans, jobs: int | None
    ) -> Iterator[Note]:
        """Write each row group of the input as it is stored, with the new columns beside it."""
        # Writing a group takes so long that the threads would run out of batches meanwhile.
        with ThreadPoolExecutor(1) as aside:
            writing = aside.submit(lambda: None)
            held: list[pa.Table] = []
            for stored, group in _stored_groups(spans):
                rows = stored.rows_in(group)
                copying = aside.submit(self.splicer.add_columns, stored, group)
                if jobs == 1:
                    copying.result()
                while sum(map(len, held)) < rows:
                    table, note = next(pieces)
                    held.append(table)
                    yield note
                table = pa.concat_tables(held)
                held = [table.slice(rows)]
                writing.result()
                writing = aside.submit(self._end_group, copying, stored, table.slice(0, rows))
                if jobs == 1:
                    writing.result()
            writing.result()

    def _end_group(self, copying: Future[None], stored: OpenParquet, table: pa.Table) -> None:
        copying.result()
        added = encode_parquet(table.replace_schema_metadata())
        self.splicer.add_columns(added, 0)
        self.splicer.end_group(len(table))
        self.joined = [stored.footer, added.footer]

    def append_part(self, path: str) -> None:
        with open_input(path) as file:
            stored = OpenParquet(file)
            self.splicer.append(stored)
            self.joined = [stored.footer] if stored.row_groups else self.joined

    def finish(self) -> None:
        if self.waiting is not None and self.splicer.is_empty and not self.annotations:
            self.splicer.finish_as(_encoded(conform(self.waiting, self.schema, exactly=True)))
            return
        self._append_waiting()
        template = encode_parquet(concatenate([], self.schema)).footer
        for footer in template, *self.joined:
            splice.annotate(footer, self.annotations)
        self.splicer.finish(template, self.joined)


def _can_copy(readers: Sequence[ParquetReader], carried: pa.Schema, longest: int) -> bool:
    first, groups = readers[0], [rows for reader in readers for rows in reader.group_rows]
    alike = all(each.storage == first.storage and each.schema == first.schema for each in readers)
    safe = all(splice.is_safe_to_copy(reader.created_by) for reader in readers)
    few = len(groups) <= _FEW_GROUPS + sum(groups) / _FEWEST_ROWS_A_GROUP
    few &= all(len(each.group_rows) * len(each.schema) <= _MOST_CHUNKS_A_FILE for each in readers)
    short = max(groups, default=0) <= longest
    leading = carried.names[: len(first.schema)] == first.schema.names
    worth = not all(each.plain and each.version[0] < _FEWEST_BYTES_COPIED for each in readers)
    return alike and safe and few and short and leading and worth


def _shared_annotations(readers: Sequence[ParquetReader]) -> Annotations:
    """The annotations on which all the files that have a column agree."""
    shared: Annotations = {}
    if all(reader.plain for reader in readers):
        return shared
    for reader in {reader.storage: reader for reader in readers}.values():
        with reader.open() as file:
            for path, annotation in splice.read_annotations(file).items():
                shared[path] = annotation if shared.get(path, annotation) == annotation else {}
    return {path: annotation for path, annotation in shared.items() if annotation}


def _stored_groups(spans: Spans) -> Iterator[tuple[OpenParquet, int]]:
    """The row groups that have rows. A file closes when nothing refers to it any more."""
    for _, same_file in itertools.groupby(spans, lambda span: id(span[0])):
        stored = None
        for reader, groups in same_file:
            assert isinstance(reader, ParquetReader)
            stored = stored or OpenParquet(reader.open())
            yield from ((stored, group) for group in groups if stored.rows_in(group))


def encode_parquet(table: pa.Table) -> OpenParquet:
    return OpenParquet(_encoded(table))


def _encoded(table: pa.Table) -> pa.Buffer:
    """The table as one row group in memory, each column stored in the way that suits it."""
    repeating, compressed, ranged = [], {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if _repeats(column):
            repeating.append(name)
        elif pa.types.is_floating(column.type):
            compressed[name] = "none"  # measured values do not shrink
        if column.type.num_fields == 0 and not _is_bytes(column.type):
            ranged.append(name)
    sink = pa.BufferOutputStream()
    flat = all(column.type.num_fields == 0 for column in table.columns)
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=repeating,
        compression=dict.fromkeys(table.column_names, "snappy") | compressed if flat else "snappy",
        write_statistics=ranged,
        data_page_version="1.0",  # the one that every reader knows
        write_batch_size=1 << 15,
    ) as writer:
        if len(table):
            writer.write_table(table, row_group_size=len(table))
    return sink.getvalue()


def _is_bytes(kind: pa.DataType) -> bool:
    return is_text(kind) or "binary" in str(kind)


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary will pay, to judge by the column's first values."""
    if pa.types.is_dictionary(kind := column.type):
        return True
    if len(column) < _VALUES_JUDGED and column.get_total_buffer_size() <= _BYTES_JUDGED:
        return False
    first = column.slice(0, _VALUES_JUDGED)
    if is_text(kind) or kind in (pa.binary(), pa.large_binary()):
        return len(first.unique()) < 0.8 * len(first)
    if is_number(kind) and not pa.types.is_decimal(kind):
        values = np.sort(to_numpy(first))
        return np.count_nonzero(values[1:] > values[:-1]) < 0.8 * (len(values) - first.null_count)
    return False
