"""The reader of Parquet: a span is a run of row groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, record_of
from mlpmds_cli.io.files.paths import PathLike, input_name
from mlpmds_cli.io.files.streams import file_version, open_input, reading
from mlpmds_cli.io.formats.columns import to_arrow
from mlpmds_cli.io.formats.parquet import decoding
from mlpmds_cli.io.formats.parquet.geoparquet import with_declared_geometry
from mlpmds_cli.io.formats.parquet.pandas_record import RangeIndex, with_index_column
from mlpmds_cli.io.formats.readers import PART_ROWS, Input, Piece, Reader


@dataclass(frozen=True)
class ParquetReader(Reader):
    """`storage` is equal for files whose column chunks can share one footer.

    INT96 times are read in `time_unit`, which is too coarse for the leaves in `inexact`.
    In a `plain` file, no column loses anything if it is encoded anew.
    """

    group_rows: tuple[int, ...]
    storage: str
    version: tuple[int, int]
    created_by: str
    time_unit: str
    inexact: list[str]
    index: RangeIndex | None
    plain: bool

    @property
    def stored_columns(self) -> int:
        return len(self.schema) - (self.index is not None)

    def spans(self) -> Iterator[range]:
        """Runs of row groups, each about as much as one worker should take at a time."""
        start = rows = 0
        for index, count in enumerate(self.group_rows, 1):
            rows += count
            if rows >= PART_ROWS or (rows and index == len(self.group_rows)):
                yield range(start, index)
                start, rows = index, 0

    def is_like(self, other: Reader) -> bool:
        return super().is_like(other) and self.plain and cast(ParquetReader, other).plain

    def open(self) -> pa.NativeFile:
        """The file, if it is still the one whose footer was read."""
        file = open_input(self.source.path)
        if file_version(self.source.path) != self.version:
            raise MlpmdsError(f"{self.source.path} changed while it was being read; run again")
        return file

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        """These columns of some row groups."""
        if inexact := [leaf for leaf in self.inexact if decoding.is_within(leaf, names)]:
            raise MlpmdsError(
                f"{input_name(self.source.path)} has INT96 times outside the years 1677 to 2262, "
                f"and nanoseconds in {inexact[0]}; no type here holds both, so round those to "
                "microseconds first"
            )
        row = sum(self.group_rows[: span.start])
        stored = [name for name in names if self.index is None or name != self.index.name]
        with reading(self.source.path), self.open() as file:
            for table in decoding.read_groups(file, stored, span, self.time_unit):
                if self.index is not None and self.index.name in names:
                    labels = self.index.values[row : row + len(table)]
                    values = labels.start + labels.step * np.arange(len(table))
                    table = table.append_column(self.index.name, to_arrow(values))
                yield Piece.of(table, row)
                row += len(table)


def open_parquet(source: Input) -> ParquetReader:
    path, version = source.path, file_version(source.path)
    with reading(path), open_input(path) as file:
        metadata = decoding.open_file(file, path).metadata
        unit, inexact = decoding.int96_unit(file, metadata)
        parquet = decoding.decoder(file, metadata=metadata, coerce_int96_timestamp_unit=unit)
        schema = with_declared_geometry(decoding.full_schema(parquet), metadata, path)
        plain = decoding.is_plain(parquet, schema)
    if len(set(schema.names)) < len(schema.names):
        raise MlpmdsError(f"{input_name(path)} has two columns of one name; rename one")
    rows = tuple(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))
    # The first line of a schema's text is its address in memory.
    columns, writer = str(parquet.schema).partition("\n")[2], metadata.created_by or ""
    storage = f"{writer}\n{columns}"
    schema, index = with_index_column(schema, sum(rows))
    facts = rows, storage, version, writer, unit, inexact, index, plain
    return ParquetReader(source, schema, *facts, row_count=sum(rows))


def read_record(path: PathLike) -> Record | None:
    with reading(path), open_input(path) as file:
        return record_of(decoding.full_schema(decoding.open_file(file, path)), path)
