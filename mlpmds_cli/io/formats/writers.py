"""Write a table in pieces, as Parquet, CSV, TSV or NPZ.

`encode` does the costly work on any thread; `append` puts its results into the file, in order.
"""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import RECORD_KEY, record_of, write_npz
from mlpmds_cli.io.files.paths import without_query
from mlpmds_cli.io.files.streams import PathLike, atomic_output, open_input
from mlpmds_cli.io.formats.columns import is_number, is_text, text_column, to_numpy
from mlpmds_cli.io.formats.flat import ChangedCells, numpy_cells, text_cells
from mlpmds_cli.io.formats.parquet.splice import Annotations, Splicer, Stored, annotate
from mlpmds_cli.io.formats.parquet.thrift import Struct
from mlpmds_cli.io.formats.text.reader import concatenate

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
_BYTES_JUDGED = 1 << 16


def format_of(path: PathLike) -> str | None:
    """The format that a path's extension names."""
    return next(
        (name for end, name in FORMATS.items() if without_query(path).lower().endswith(end)), None
    )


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
            "or give `format`"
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
    return Stored(sink.getvalue())


def _is_bytes(kind: pa.DataType) -> bool:
    return is_text(kind) or "binary" in str(kind)


def _repeats(column: pa.ChunkedArray) -> bool:
    """Whether a dictionary will pay, to judge by the column's first values."""
    first = column.slice(0, _VALUES_JUDGED)
    if is_text(column.type) or column.type in (pa.binary(), pa.large_binary()):
        enough = len(first) == _VALUES_JUDGED or first.get_total_buffer_size() > _BYTES_JUDGED
        return enough and len(first.unique()) < 0.8 * len(first)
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
        self.annotations: Annotations = {}
        self.changed = ChangedCells()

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
        template = encode_parquet(concatenate([], self.schema)).footer
        for footer in template, *self.joined:
            annotate(footer, self.annotations)
        self.splicer.finish(template, self.joined)


class TextWriter:
    """Each piece is some lines, passed on at once. In gzip each is a member of its own."""

    def __init__(self, file: IO[bytes], schema: pa.Schema, table_format: str, header: bool) -> None:
        self.file = file
        self.separator = "\t" if table_format.startswith("tsv") else ","
        self.zipped = table_format.endswith(".gz")
        self.changed = ChangedCells()
        if header:
            names, formulas = text_cells(text_column(schema.names))
            empty = [pa.nulls(0)] * len(names)
            self.append((self._lines(empty, names.to_pylist(), header=True), formulas))

    def encode(self, table: pa.Table) -> Any:
        columns, formulas = zip(*map(text_cells, table.columns), strict=True)
        return self._lines(list(columns), table.column_names), sum(formulas)

    def _lines(self, columns: list[pa.Array], names: list[str], header: bool = False) -> pa.Buffer:
        import pyarrow.csv as arrow_csv

        options = {"include_header": header, "delimiter": self.separator, "batch_size": 8192}
        sink = pa.BufferOutputStream()
        table = pa.Table.from_arrays(columns, names=names)
        arrow_csv.write_csv(table, sink, arrow_csv.WriteOptions(**options))
        return pa.Codec("gzip", 4).compress(sink.getvalue()) if self.zipped else sink.getvalue()

    def append(self, piece: Any) -> None:
        lines, formulas = piece
        self.changed += ChangedCells(cells_escaped=formulas)
        self.file.write(lines)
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
        self.changed = ChangedCells()
        for name in schema.names:
            # NumPy takes `a.npy` for the array `a`, and a zip file ends a name at NUL.
            if name == RECORD_KEY or name.endswith(".npy") or "\0" in name:
                raise MlpmdsError(
                    f"NPZ cannot hold a column named {name!r}; rename it, or write Parquet or CSV"
                )

    def encode(self, table: pa.Table) -> Any:
        return table if table.schema == self.schema else table.cast(self.schema)

    def append(self, piece: Any) -> None:
        self.pieces.append(piece)

    def append_file(self, path: str) -> None:
        with open_input(path) as file:
            self.append(self.encode(pq.ParquetFile(file).read()))

    def finish(self) -> None:
        table = concatenate(self.pieces, self.schema)
        arrays = {}
        for name in table.column_names:
            arrays[name], nulls = numpy_cells(table[name], name)
            self.changed += ChangedCells(nulls_filled=nulls)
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
