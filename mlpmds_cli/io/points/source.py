"""Point tables: one or many files of any format, read as one table in batches."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.files.listing import InputFile, list_inputs
from mlpmds_cli.io.files.streams import PathLike, input_name, is_pipe
from mlpmds_cli.io.formats.columns import Column, concatenate, is_text
from mlpmds_cli.io.formats.readers import Piece
from mlpmds_cli.io.formats.schemas import can_be_written_out, unify
from mlpmds_cli.io.points.batches import (
    PointBatch,
    join_batches,
)
from mlpmds_cli.io.points.coordinates import CellAxes
from mlpmds_cli.io.points.file import PointFile, open_file
from mlpmds_cli.io.points.parts import Part, gather, loaders_of
from mlpmds_cli.io.points.sexagesimal import has_written_angles
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.threads import ordered_map

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class PointSource:
    """Files that are read as one table."""

    files: tuple[PointFile, ...]
    schema: pa.Schema

    @property
    def name(self) -> str:
        """What messages call the source."""
        more = f" and {len(self.files) - 1:,} more" if len(self.files) > 1 else ""
        return input_name(self.files[0].path) + more

    @property
    def record(self) -> Record | None:
        """The artifact record that all the files share."""
        first = self.files[0].record
        return first if all(file.record == first for file in self.files) else None

    @property
    def row_count(self) -> int | None:
        """The rows before any filter, where that is known without reading them."""
        counts = [file.reader.row_count for file in self.files]
        return None if None in counts else sum(filter(None, counts))

    @property
    def prefixes(self) -> tuple[str, ...]:
        """The prefix of each of a row's places. An only place has an empty one."""
        return tuple(end.prefix for end in self.files[0].ends)

    @property
    def has_shapes(self) -> bool:
        return any(file.axes.has_shapes for file in self.files)

    @property
    def is_text(self) -> bool:
        return all(file.reader.source.format.text for file in self.files)

    @property
    def is_live(self) -> bool:
        """Whether this is text that is read from a pipe as it arrives."""
        return len(self.files) == 1 and self.files[0].reader.source.live

    @property
    def written_out(self) -> list[str]:
        """The columns that are text only because some of the files have them so."""
        texts = {field.name for field in self.schema if is_text(field.type)}
        schemas = (file.reader.schema for file in self.files if file.reader.row_count != 0)
        typed = {f.name for schema in schemas for f in schema if can_be_written_out(f.type)}
        return sorted(texts & typed)

    def keeping_text(self) -> "PointSource":
        """The same source, carrying the coordinates of text files as they are written."""
        if not self.is_text:
            return self
        written = _common_schema(self.files, keep_text=True)
        return replace(self, schema=pa.schema(map(written.field, self.schema.names)))

    def without_partitions(self) -> "PointSource":
        """The same source, carrying no columns from the names of its folders."""
        named = {name for file in self.files for name in file.partition}
        fields = [field for field in self.schema if field.name not in named]
        return replace(self, schema=pa.schema(fields, self.schema.metadata))

    def without_delay(self) -> "PointSource":
        """The same live source, giving a batch as soon as a row has arrived."""
        (file,) = self.files
        return replace(self, files=(replace(file, reader=file.reader.without_delay()),))

    def parts(self) -> list[Part]:
        return [Part(file, span) for file in self.files for span in file.reader.spans()]

    def shared_parts(self) -> list[Part]:
        """The parts, for workers in other folders and on other machines."""
        if any(is_pipe(file.path) for file in self.files):
            raise MlpmdsError("workers cannot read a pipe; with `scheduler`, give files")
        return replace(self, files=tuple(file.anywhere() for file in self.files)).parts()

    def batches(self, carry: pa.Schema | None, jobs: int | None = None) -> Iterator[PointBatch]:
        """Each batch in turn, loaded on threads."""
        return ordered_map(lambda load: load(), loaders_of(self.parts(), carry), jobs)

    def check_one_place(self) -> None:
        """For a caller that would take a row's first place, and lose the others."""
        if self.has_shapes:
            raise MlpmdsError(
                f"{self.name} has lines or polygons, and here each row must be a point; make "
                "points of them with `mlpmds sample`, or give `lat_column` and `lon_column`"
            )
        if len(self.prefixes) > 1:
            places = ", ".join(
                "/".join(filter(None, end.axes.choice)) for end in self.files[0].ends
            )
            raise MlpmdsError(
                f"{self.name} has several places in a row ({places}), and here only one can be "
                "used; choose with `lat_column` and `lon_column`"
            )

    def read(self, carry: bool = True) -> PointBatch:
        """Every row at once."""
        self.check_one_place()
        schema, first = self.schema if carry else None, self.files[0]
        nothing = Piece.of(concatenate([], first.reader.schema), 0)
        return join_batches(list(self.batches(schema)) or [first.batch(nothing, schema)], schema)


def open_points(
    paths: PathLike | Iterable[PathLike], read: ReadOptions, extra: Sequence[str] = ()
) -> PointSource:
    """Files, folders and patterns as one table. `extra` names more columns to read as numbers."""
    return open_files(list_inputs(paths), read, extra)


def open_files(
    files: Sequence[InputFile], read: ReadOptions, extra: Sequence[str] = (), once: bool = False
) -> PointSource:
    """`open_points` for listed files. A source that is read only `once` does not hold a pipe."""
    opened: list[PointFile] = []
    with progress("Opening", len(files), "files") as advance:
        for file in files:
            opened.append(open_file(file, read, extra, once))
            advance(1)
    _check_same_ends(opened)
    _warn_of_order(opened)
    keep_text = any(map(has_written_angles, _first_coordinates(opened)))
    return PointSource(tuple(opened), _common_schema(opened, keep_text))


def _first_coordinates(files: Sequence[PointFile]) -> Iterator[Column]:
    """The first cells of each column of coordinates in text, which may be angles written out."""
    texts = ((file, names) for file in files if (names := file.text_columns))
    pieces = ((file, piece) for file, names in texts for piece in file.reader.first_piece(names))
    for run in (run for runs in gather(pieces) for run in runs):
        for table in run.read(run.files[0].text_columns, lambda _, piece: piece.load()):
            yield from table.columns


def _check_same_ends(files: Sequence[PointFile]) -> None:
    layouts = {tuple(end.prefix for end in file.ends): input_name(file.path) for file in files}
    if len(layouts) > 1:
        first, second, *_ = layouts.values()
        raise MlpmdsError(f"{first} and {second} differ in the places of a row; map them apart")


def _warn_of_order(files: Sequence[PointFile]) -> None:
    axes = (end.axes for file in files for end in file.ends if isinstance(end.axes, CellAxes))
    for name in {each.column.name for each in axes if each.column.assumed}:
        logger.warning(
            "%s is read as latitude, longitude; for the other order, give `lon_column=%s`",
            name,
            name,
        )


def _common_schema(files: Sequence[PointFile], keep_text: bool) -> pa.Schema:
    """A file without rows has no say in the type of a column that others have."""
    schemas = [file.schema(keep_text) for file in files]
    if any(schema != schemas[0] for schema in schemas):
        empty = [not file.reader.has_rows() for file in files]
        filled = (schema for schema, none in zip(schemas, empty, strict=True) if not none)
        known = {field.name: field for schema in filled for field in schema}
        for index in np.flatnonzero(empty):
            fields = [known.get(field.name, field) for field in schemas[index]]
            schemas[index] = pa.schema(fields, schemas[index].metadata)
    return unify([(input_name(file.path), each) for file, each in zip(files, schemas, strict=True)])
