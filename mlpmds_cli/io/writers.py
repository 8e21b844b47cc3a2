"""Write a table in pieces, as Parquet, CSV, TSV or NPZ.

`encode` does the costly work on any thread; `append` puts its results into the file, in order.
"""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts import MAX_NPZ_BYTES, record_of, write_npz
from mlpmds_cli.io.columns import is_number, is_text, text_column, to_numpy, whole
from mlpmds_cli.io.files import PathLike, atomic_output, open_input
from mlpmds_cli.io.splice import Splicer, Stored
from mlpmds_cli.io.text import concatenate
from mlpmds_cli.io.thrift import Struct

FORMATS = {
    ".parquet": "parquet",
    ".parq": "parquet",
    ".pq": "parquet",
    ".geoparquet": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".csv.gz": "csv.gz",
    ".tsv.gz": "tsv.gz",
    ".npz": "npz",
}
_VALUES_JUDGED = 1024


def format_of(path: PathLike) -> str | None:
    """The format that a path's extension names."""
    return next((name for end, name in FORMATS.items() if str(path).lower().endswith(end)), None)


def output_format(path: PathLike, chosen: str | None = None) -> str:
    """The chosen format, or the extension's. Standard output takes Parquet, a terminal CSV."""
    if str(path) == "-":
        return chosen or ("csv" if sys.stdout.isatty() else "parquet")
    named = format_of(path)
    if chosen:
        return f"{chosen}.gz" if named == f"{chosen}.gz" else chosen
    if named is None:
        raise MlpmdsError(
            f"cannot tell the format of {path}; end it in .parquet, .csv, .tsv or .npz, "
            "or give --format"
        )
    return named


def encode_parquet(table: pa.Table) -> Stored:
    """The table as one row group in memory, each column stored in the way that suits it."""
    repeating, compressed, ranged = [], {}, []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if _repeats(column):
            repeating.append(name)
        elif pa.types.is_floating(column.type):
            compressed[name] = "none"  # measured values do not shrink
        if column.type.num_fields == 0 and not is_text(column.type):
            ranged.append(name)
    sink = pa.BufferOutputStream()
    flat = all(column.type.num_fields == 0 for column in table.columns)
    with pq.ParquetWriter(
        sink,
        table.schema,
        use_dictionary=repeating,
        compression=dict.fromkeys(table.column_names, "snappy") | compressed if flat else "snappy",
        write_statistics=ranged,
        write_batch_size=1 << 15,
    ) as writer:
        if len(table):
            writer.write_table(table, row_group_size=len(table))
    return Stored(sink.getvalue())


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary will pay, to judge by the column's first values."""
    first = column.slice(0, _VALUES_JUDGED)
    if is_text(column.type):
        return len(first) == _VALUES_JUDGED and len(first.unique()) < 0.8 * len(first)
    if is_number(column.type) and not pa.types.is_decimal(column.type):
        values = np.sort(to_numpy(first))
        return np.count_nonzero(values[1:] > values[:-1]) < 0.8 * (len(values) - first.null_count)
    return pa.types.is_dictionary(column.type)


class ParquetWriter:
    """Each piece is a row group."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self.splicer = Splicer(file)
        self.schema = schema
        # The footers of the files whose stored columns make up each row group, if any do.
        self.joined: list[Struct] = []

    def encode(self, table: pa.Table) -> Any:
        return encode_parquet(table.replace_schema_metadata())

    def append(self, piece: Any) -> None:
        self.splicer.append(piece)

    def append_beside(self, stored: Stored, group: int, table: pa.Table) -> None:
        """Add a row group of another file as it is stored, with this table's columns after it."""
        added = self.encode(table)
        self.splicer.append_joined([(stored, group), (added, 0)])
        self.joined = [stored.footer, added.footer]

    def append_file(self, path: str) -> None:
        """Add the rows of a file that a writer like this one wrote."""
        with open_input(path) as file:
            stored = Stored(file)
            self.splicer.append(stored)
            self.joined = [stored.footer] if stored.row_groups else self.joined

    def finish(self) -> None:
        self.splicer.finish(encode_parquet(concatenate([], self.schema)).footer, self.joined)


class TextWriter:
    """Each piece is some lines, passed on at once. In gzip each is a member of its own."""

    def __init__(self, file: IO[bytes], schema: pa.Schema, table_format: str, header: bool) -> None:
        self.file = file
        self.separator = "\t" if table_format.startswith("tsv") else ","
        self.zipped = table_format.endswith(".gz")
        if header:
            self.append(self.encode(concatenate([], schema), header=True))

    def encode(self, table: pa.Table, header: bool = False) -> Any:
        import pyarrow.csv as arrow_csv

        flat = pa.Table.from_arrays(list(map(_flatten, table.columns)), names=table.column_names)
        options = {"include_header": header, "delimiter": self.separator, "batch_size": 8192}
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(flat, sink, arrow_csv.WriteOptions(**options))
        return pa.Codec("gzip", 4).compress(sink.getvalue()) if self.zipped else sink.getvalue()

    def append(self, piece: Any) -> None:
        self.file.write(piece)
        self.file.flush()

    def append_file(self, path: str) -> None:
        with open_input(path) as file:
            shutil.copyfileobj(file, self.file, 1 << 20)

    def finish(self) -> None:
        pass


class NpzWriter:
    """An array a column. NPZ cannot be written in pieces, so they are held until the end."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self.file, self.schema = file, schema
        self.pieces: list[pa.Table] = []

    def encode(self, table: pa.Table) -> Any:
        return table if table.schema == self.schema else table.cast(self.schema)

    def append(self, piece: Any) -> None:
        self.pieces.append(piece)

    def append_file(self, path: str) -> None:
        with open_input(path) as file:
            self.append(self.encode(pq.ParquetFile(file).read()))

    def finish(self) -> None:
        table = concatenate(self.pieces, self.schema)
        arrays = {name: _plain_array(table, name) for name in table.column_names}
        write_npz(self.file, arrays, record_of(self.schema, "the output"))


Writer = ParquetWriter | TextWriter | NpzWriter


@contextmanager
def open_writer(
    path: PathLike, schema: pa.Schema, table_format: str | None = None, header: bool = True
) -> Iterator[Writer]:
    """A writer whose file appears, with the schema's metadata, when the block ends well."""
    table_format = output_format(path, table_format)
    with atomic_output(path) as file:
        writer: Writer
        if table_format == "parquet":
            writer = ParquetWriter(file, schema)
        elif table_format == "npz":
            writer = NpzWriter(file, schema)
        else:
            writer = TextWriter(file, schema, table_format, header)
        yield writer
        writer.finish()


def _flatten(column: pa.ChunkedArray) -> pa.Array:
    """A column that text can hold: bytes in hexadecimal, lists and structs as JSON."""
    array = whole(column)
    if "binary" not in str(array.type) and array.type.num_fields == 0:
        return array.cast(pa.string()) if is_text(array.type) else array
    return text_column([None if value is None else _as_text(value) for value in array.to_pylist()])


def _as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, default=_as_text, ensure_ascii=False)
    return value.hex() if isinstance(value, bytes) else str(value)


def _plain_array(table: pa.Table, name: str) -> np.ndarray:
    import pyarrow.compute as pc

    array = _flatten(table[name])
    # NumPy gives every text the room of the longest, at four bytes a letter.
    longest = is_text(array.type) and pc.max(pc.utf8_length(array)).as_py()
    if 4 * (longest or 0) * len(array) > MAX_NPZ_BYTES // 4:
        raise MlpmdsError(f"the texts of {name} would take over 2 GB in NPZ; write Parquet instead")
    as_text = pa.types.is_time(array.type) or pa.types.is_decimal(array.type)
    return to_numpy(array.cast(pa.string()) if as_text else array)
