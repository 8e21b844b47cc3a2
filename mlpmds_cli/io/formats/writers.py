"""What every format's writer does, and the choice of one by an option or an extension."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TypeVar

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record, with_record
from mlpmds_cli.io.files.paths import PathLike, without_query
from mlpmds_cli.io.files.streams import atomic_output, through_path
from mlpmds_cli.io.formats.flat import ChangedCells
from mlpmds_cli.io.formats.readers import PART_ROWS, Reader, read_table
from mlpmds_cli.io.formats.registry import FORMATS, Format, alternatives, load, output_names

logger = logging.getLogger(__name__)

Note = TypeVar("Note")
Spans = Sequence[tuple[Reader, range]]


@dataclass
class Writer(ABC):
    """Writes a table in pieces to `file`: an open file, or a path if the format is `by_path`.

    It `copied` so many leading columns from the input's files, and is given only the others.
    """

    file: Any
    schema: pa.Schema
    format: Format
    copied: int = 0
    changed: ChangedCells = ChangedCells()  # noqa: RUF009

    def start(self) -> None:  # noqa: B027
        """Write what comes before the rows, but not before each part of them."""

    def encode(self, table: pa.Table) -> Any:
        """The costly work on a piece, on any thread. Texts may come in a dictionary."""
        return table if table.schema == self.schema else table.cast(self.schema)

    @abstractmethod
    def append(self, piece: Any) -> None:
        """Add what `encode` gave. Pieces come in order."""

    def finish(self) -> None:  # noqa: B027
        """Write what comes after the rows."""

    def expect(self, readers: Sequence[Reader], carried: pa.Schema, all_rows: bool) -> None:  # noqa: B027
        """Learn whose rows and columns will come, in case they can be copied as they are stored."""

    def extend(
        self, pieces: Iterator[tuple[Any, Note]], spans: Spans, jobs: int | None
    ) -> Iterator[Note]:
        """Append the pieces that are made of these spans, and pass on the note beside each."""
        for piece, note in pieces:
            self.append(piece)
            yield note

    def append_part(self, path: str) -> None:
        """Add the rows that a worker wrote: in this format if it is `joinable`, or as Parquet."""
        self.append(self.encode(read_table(path)))


def format_of(path: PathLike) -> Format | None:
    """The output format that a path's extension names."""
    name = without_query(path).lower()
    return next((each for each in FORMATS if each.writer and name.endswith(each.extensions)), None)


def output_format(path: PathLike, chosen: str | None = None) -> Format:
    """The chosen format, or the extension's. Standard output takes Parquet, a terminal CSV."""
    if str(path) == "-":
        chosen = chosen or ("csv" if sys.stdout.isatty() else "parquet")
    found = format_of(path)
    if chosen and not (found and found.name == f"{chosen}.gz"):
        found = format_of(f".{chosen}")
    if found is None:
        _refuse_unfit(path)
        endings = alternatives(f".{name}" for name in output_names())
        raise MlpmdsError(
            f"cannot tell the format of {path}; end it in {endings}, or give `format`"
        )
    return found


def _refuse_unfit(path: PathLike) -> None:
    name = without_query(path).lower().removesuffix(".zip")
    for each in FORMATS:
        if each.unfit and name.endswith(each.extensions):
            raise MlpmdsError(
                f"cannot write {path}: {each.label} {each.unfit}; write .gpkg, .fgb or "
                ".geoparquet, which GIS programs open"
            )


def check_rows(table_format: Format, rows: int) -> None:
    """Refuse more rows than the format holds."""
    if rows > (table_format.most_rows or rows):
        raise MlpmdsError(
            f"{table_format.label} holds {table_format.most_rows:,} rows, and there are more; "
            "write Parquet, .gpkg or CSV, or keep fewer with `where`"
        )


@contextmanager
def open_writer(
    path: PathLike, schema: pa.Schema, table_format: Format, part: bool = False
) -> Iterator[Writer]:
    """A writer whose file appears, with the schema's metadata, when the block ends well."""
    assert table_format.writer is not None
    with ExitStack() as stack:
        file: Any = stack.enter_context(atomic_output(path))
        if table_format.by_path:
            name = PurePath(without_query(path)).stem + table_format.extensions[0]
            file = stack.enter_context(through_path(file, name))
        writer = load(table_format.writer)(file, schema, table_format)
        if not part:
            writer.start()
        yield writer
        writer.finish()


def write_table(
    path: PathLike, table: pa.Table, record: Record | None, table_format: str | None = None
) -> None:
    """Write a whole table. Text cannot hold the record."""
    schema = with_record(table.schema, record)
    with open_writer(path, schema, output_format(path, table_format)) as writer:
        for start in range(0, len(table), PART_ROWS):
            writer.append(writer.encode(table.slice(start, PART_ROWS)))
    if note := writer.changed.describe():
        logger.info(note)
