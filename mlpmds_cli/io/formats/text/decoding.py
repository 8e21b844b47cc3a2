"""The UTF-8 bytes of a text file, out of gzip or zip and from its own encoding."""

import codecs
import itertools
import json
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import PurePosixPath
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.files.streams import (
    GZIP_MARK,
    ZIP_MARK,
    input_name,
    open_input,
    open_pipe,
    reading,
)

_FIRST_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 20


def read_chunks(path: str, encoding: str | None, live: bool = False) -> Iterator[bytes]:
    """The text in pieces. `live` reads a pipe, and gives whatever has arrived without waiting."""
    chunks = _unpacked(path, live)
    first = next(chunks, b"")
    # The json module's reader of byte-order marks is the only one in the standard library.
    encoding = encoding or json.detect_encoding(first)
    chunks = itertools.chain([first], chunks)
    if encoding == "utf-8":  # checked when it is parsed
        yield from chunks
        return
    try:
        "".encode(encoding)
        yield from (text.encode() for text in codecs.iterdecode(chunks, encoding))
    except LookupError as error:
        raise MlpmdsError(f"`encoding={encoding}` is not known; try cp1252 or latin-1") from error
    except UnicodeError as error:
        raise wrong_encoding(input_name(path), encoding) from error


def wrong_encoding(where: str, encoding: str = "UTF-8") -> MlpmdsError:
    return MlpmdsError(
        f"{where} is not text in {encoding}; if it is text, give its `encoding`, such as cp1252"
    )


def _unpacked(path: str, live: bool) -> Iterator[bytes]:
    with reading(path), ExitStack() as stack:
        file: Any = open_pipe(path) if live else stack.enter_context(open_input(path))
        mark = file.peek(4) if live else file.read(4)
        if not live:
            file.seek(0)
        if mark.startswith(GZIP_MARK):
            import gzip

            file = stack.enter_context(gzip.open(file))
        elif mark.startswith(ZIP_MARK):
            file = stack.enter_context(_open_member(zipfile.ZipFile(file), path))
        read = file.read1 if live else file.read
        yield read(_FIRST_BYTES)
        while chunk := read(_CHUNK_BYTES):
            yield chunk


def _darwin_core(archive: zipfile.ZipFile) -> str | None:
    """The name of the core table, if the archive describes one."""
    from xml.etree import ElementTree

    for name in archive.namelist():
        if PurePosixPath(name).name == "meta.xml":
            with suppress(ElementTree.ParseError, RuntimeError), archive.open(name) as file:
                description = ElementTree.fromstring(file.read(_CHUNK_BYTES))
                location = description.findtext("{*}core/{*}files/{*}location", "")
                return PurePosixPath(location.strip()).name
    return None


def _open_member(archive: zipfile.ZipFile, path: str) -> Any:
    """The one table in a zip file, beside any notes; a GTFS feed's stops; a Darwin Core core."""
    names = [
        name
        for name in archive.namelist()
        if not name.endswith("/")
        and not PurePosixPath(name).name.lower().startswith((".", "readme", "licen"))
    ]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise MlpmdsError(f"{input_name(path)} is a spreadsheet or a document; save it as CSV")
    main = _darwin_core(archive) or "stops.txt"
    tables = [name for name in names if PurePosixPath(name).name == main] or names
    if len(tables) != 1:
        raise MlpmdsError(
            f"{input_name(path)} holds {len(tables)} files ({', '.join(tables[:6])}); "
            "unpack it and give the table"
        )
    try:
        return archive.open(tables[0])
    except RuntimeError as error:  # a password, or a compression method that Python lacks
        raise MlpmdsError(f"cannot unpack {input_name(path)}: {error}; unpack it first") from error
