"""What every format's reader does, and the choice of one by a file's content."""

import codecs
import functools
import itertools
import json
import math
import re
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.listing import is_geodatabase
from mlpmds_cli.io.files.paths import PathLike, input_name, is_pipe
from mlpmds_cli.io.files.streams import GZIP_MARK, ZIP_MARK, open_input, open_pipe, reading
from mlpmds_cli.io.formats.columns import concatenate, conform, without_views
from mlpmds_cli.io.formats.registry import (
    FORMATS,
    GEODATABASE,
    TEXT,
    UNKNOWN,
    Format,
    alternatives,
    load,
    readable,
)

PIECE_ROWS = 1 << 17
PART_ROWS = 1 << 20
# To handle a piece of fewer bytes costs more than its rows do.
SMALL_PIECE_BYTES = 1 << 18
_ROWS_JUDGED = 1000
_HEAD_BYTES = 1024
_SKIPPED = b"mlpmds.lines_skipped"
_CONTROL_CODES = re.compile(r"[\0-\x08\x0e-\x1f]")

HeaderTest = Callable[[list[str]], bool]


class Layout(NamedTuple):
    """What the user says of a text table. `positions` of coordinate columns count from 0."""

    delimiter: str | None = None
    skip_rows: int = 0
    positions: tuple[int, ...] = ()


DETECTED = Layout()


class SeveralLayers(MlpmdsError):
    """An input has more than one table, and none was chosen."""


class Input(NamedTuple):
    """A file to open. `is_header` tells its header from titles; a `live` pipe is read only once."""

    path: str
    format: Format = TEXT
    encoding: str | None = None
    is_header: HeaderTest | None = None
    live: bool = False
    layer: str | None = None
    layout: Layout = DETECTED


class Piece(NamedTuple):
    """Some rows. Any thread may `load` them; `place` says where the file has one of them.

    Where they are known beforehand, `size` is about their bytes and `most_rows` a bound on
    their number. `stored` is what the reader parses them from.
    """

    load: Callable[[], pa.Table]
    place: Callable[[int], str]
    size: float = math.inf
    most_rows: int = 0
    stored: Any = None

    @classmethod
    def of(cls, table: pa.Table, first_row: int) -> Self:
        # A dictionary hides the size of its column.
        coded = any("dictionary" in str(kind) for kind in table.schema.types)
        size = math.inf if coded else table.get_total_buffer_size()
        return cls(lambda: table, lambda index: f"row {first_row + index + 1:,}", size, len(table))


def with_lines_skipped(table: pa.Table, count: int) -> pa.Table:
    """A loaded piece, with the number of titles, comments and empty lines that were left out."""
    return table.replace_schema_metadata({_SKIPPED: str(count)})


def lines_skipped(table: pa.Table) -> int:
    return int((table.schema.metadata or {}).get(_SKIPPED, 0))


@dataclass(frozen=True)
class Reader(ABC):
    """A table in a file. It is pickled for workers, so it holds no open file.

    `row_count` is None if only reading can tell. A schema's `geo` record names its geometry.
    """

    source: Input
    schema: pa.Schema
    row_count: int | None = field(default=None, kw_only=True)
    decimal_comma: bool = field(default=False, kw_only=True)

    @abstractmethod
    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        """These columns of a span, in pieces of bounded size."""

    def spans(self) -> Iterator[range]:
        """The parts that workers can read by themselves, in any unit. A stream is one part."""
        yield range(1)

    @property
    def stored_schema(self) -> pa.Schema:
        """The file's own columns, without any that the reader derives from them."""
        return self.schema

    def all_pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        return (piece for span in self.spans() for piece in self.pieces(names, span))

    def first_piece(self, names: Sequence[str]) -> list[Piece]:
        """A piece with these columns of the first rows, if there are any. It uses up no pipe."""
        return list(itertools.islice(self.all_pieces(names), 1))

    def has_rows(self) -> bool:
        return self.row_count != 0

    def first_rows(self, names: Sequence[str]) -> pa.Table:
        """These columns of the first rows, to judge how their cells are written."""
        first = self.first_piece(names)
        return (first[0].load() if first else concatenate([], self.schema)).slice(0, _ROWS_JUDGED)

    def is_like(self, other: "Reader") -> bool:
        """Whether `load_together` takes the other's pieces too."""
        return type(self) is type(other) and self.schema == other.schema

    def load_together(self, pieces: Sequence[Piece], names: Sequence[str]) -> pa.Table:
        """Small pieces with these columns, end to end."""
        return pa.concat_tables(piece.load() for piece in pieces)

    def without_delay(self) -> Self:
        """The same reader, passing each row of a live pipe on as it arrives."""
        return self

    def read(self) -> pa.Table:
        """The whole table."""
        fields = [each.with_type(without_views(each.type)) for each in self.schema]
        schema = pa.schema(fields, self.schema.metadata)
        pieces = self.all_pieces(schema.names)
        return concatenate((conform(each.load(), schema, exactly=True) for each in pieces), schema)


@dataclass(frozen=True)
class HeldReader(Reader):
    """For a format that can only be read whole."""

    table: pa.Table

    @classmethod
    def of(cls, source: Input, table: pa.Table) -> Self:
        return cls(source, table.schema, table, row_count=len(table))

    def spans(self) -> Iterator[range]:
        rows = range(len(self.table))
        return (rows[start : start + PART_ROWS] for start in rows[::PART_ROWS])

    def pieces(self, names: Sequence[str], span: range) -> Iterator[Piece]:
        for start in span[::PIECE_ROWS]:
            yield Piece.of(self.table.select(names).slice(start, PIECE_ROWS), start)


def sniff_format(path: PathLike, encoding: str | None = None) -> Format:
    """A file's format, by its content. Text may be in gzip or zip."""
    if is_geodatabase(path):
        return GEODATABASE
    with reading(path), open_input(path) as file:
        head = file.read(_HEAD_BYTES)
        if not head.startswith(ZIP_MARK):
            return _by_first_bytes(head, encoding)
        names = "".join(f"{name}\n" for name in zipfile.ZipFile(file).namelist())
    return next((each for each in FORMATS if each.members and re.search(each.members, names)), TEXT)


def _by_first_bytes(head: bytes, encoding: str | None) -> Format:
    if packed := head.startswith(GZIP_MARK):
        with suppress(zlib.error):  # as the reader of text will say
            head = zlib.decompressobj(wbits=31).decompress(head, _HEAD_BYTES)
    for each in FORMATS:
        if each.signature and (each.packed or not packed) and _pattern(each.signature).match(head):
            return each
    return TEXT if packed or _is_text(head, encoding) else UNKNOWN


@functools.cache
def _pattern(signature: bytes) -> re.Pattern[bytes]:
    return re.compile(signature, re.DOTALL)


def _is_text(head: bytes, encoding: str | None) -> bool:
    """Control characters are a tenth of random bytes. Text has fewer, though NUL may pad cells."""
    try:
        decoder = codecs.getincrementaldecoder(encoding or json.detect_encoding(head))
        text, share = str(decoder().decode(head)), 1 / 8
    except UnicodeError:
        text, share = head.decode("latin-1"), 1 / 20
    except (LookupError, ValueError):  # no such encoding, as the reader of text will say
        return True
    return len(_CONTROL_CODES.findall(text)) <= 4 + share * len(text)


def open_reader(
    path: PathLike,
    encoding: str | None = None,
    is_header: HeaderTest | None = None,
    once: bool = False,
    layer: str | None = None,
    layout: Layout = DETECTED,
) -> Reader:
    """The reader for a file's content. If it is to be read only `once`, piped text is not held."""
    live = False
    if once and is_pipe(path):
        head = open_pipe(str(path)).peek(4)[:_HEAD_BYTES]
        live = not head.startswith(ZIP_MARK) and _by_first_bytes(head, encoding).text
    found = TEXT if live else sniff_format(path, encoding)
    if found.reader is None:
        formats = alternatives(each.label for each in readable())
        hint = " (if it is text, give its `encoding`)" if found == UNKNOWN else ""
        raise MlpmdsError(f"{input_name(path)} is {found.label}; give a table as {formats}{hint}")
    return load(found.reader)(Input(str(path), found, encoding, is_header, live, layer, layout))


def choose_layer(source: Input, names: list[str], plausible: list[str]) -> str:
    """The layer or sheet that was asked for, in any case, or else the one plausible choice."""
    file, wanted = input_name(source.path), source.layer
    if not names:
        raise MlpmdsError(f"{file} is empty or damaged: it has no layer")
    if wanted is not None:
        alike = [
            name
            for name in names
            if wanted.lower() in (name.lower(), name.lower().rpartition("/")[2])
        ]
        plausible = [wanted] if wanted in names else alike
        if not plausible:
            raise MlpmdsError(f"{file} has no layer {wanted!r}; it has {', '.join(names[:40])}")
    if len(plausible) > 1:
        listed = ", ".join(plausible[:40])
        raise SeveralLayers(f"{file} has {len(plausible)} layers ({listed}); choose with `layer`")
    return plausible[0]


def read_table(path: PathLike, encoding: str | None = None) -> pa.Table:
    """A whole table. Columns of a text file are text: see `parse_numbers`."""
    return open_reader(path, encoding).read()
