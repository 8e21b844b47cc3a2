"""Cut text between rows, never inside a quoted cell."""

import codecs
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.text.dialect import MAX_LINE_BYTES, Dialect

_LINE_END = re.compile(rb"\r\n?|\n")
_QUOTE = ord('"')
# In a tab file: a quote that starts a cell but does not plainly end it, and all that it encloses.
_ODD_QUOTE = re.compile(rb'"(?<![^\t\r\n]")(?![^"\t\r\n]*+"[\t\r\n])((?:[^"]++|"")*+)("?)')
_ANY_QUOTE = re.compile(rb'"(?<![^\t\r\n]")((?:[^"]++|"")*+)("?)')
_NEEDS_QUOTES = re.compile(rb'["\t\r\n]')
_REST_OF_CELL = re.compile(rb"[^\t\r\n]*")
_REST_OF_LINE = re.compile(rb"[^\r\n]*")


class Block(NamedTuple):
    """Whole rows of UTF-8 text: `lines` lines, of which the first is `line` in the file.

    A file's first block counts the titles and tags that were left out `above` it.
    """

    data: bytes
    line: int
    lines: int
    above: int


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Blocks of several files in one dialect. The numbers of its lines mean nothing."""
    texts, _, lines, above = zip(*blocks, strict=True)
    return Block(b"".join(texts), 1, sum(lines), sum(above))


def too_long(name: str, line: int) -> MlpmdsError:
    return MlpmdsError(
        f"{name}, line {line:,}: the row is longer than the limit of {MAX_LINE_BYTES >> 20} MB; "
        "look for a quote that is never closed"
    )


def cut_blocks(chunks: Iterable[bytes], dialect: Dialect, size: int, name: str) -> Iterator[Block]:
    """The rows below the header, in blocks of at least `size` bytes where there are so many."""
    held: list[bytes | memoryview] = []
    rest, line, lines, above = b"", dialect.skipped + 1, 0, dialect.titles + dialect.tags
    chunks = _after_lines(chunks, dialect.skipped)
    for chunk in _escape_strays(chunks, dialect) if dialect.stray_quotes else chunks:
        data = rest + chunk
        end = _end_of_rows(data, dialect)
        held.append(memoryview(data)[:end])
        rest, lines = data[end:], lines + _count_lines(data, end)
        if len(rest) > MAX_LINE_BYTES:
            raise too_long(name, line + lines)
        if sum(map(len, held)) >= size:
            yield Block(b"".join(held), line, lines, above)
            held, line, lines, above = [], line + lines, 0, 0
    if dialect.quoted and _open_quote(rest, len(rest), dialect.separator) >= 0:
        raise MlpmdsError(f"{name}, line {line + lines:,}: a quote is never closed")
    if lines or rest:
        yield Block(b"".join([*held, rest, b"\n" * bool(rest)]), line, lines + bool(rest), above)


def _count_lines(data: bytes, end: int) -> int:
    feeds = np.count_nonzero(np.frombuffer(data, np.uint8, end) == ord("\n"))
    return int(feeds) or data.count(b"\r", 0, end)


def _after_lines(chunks: Iterable[bytes], count: int) -> Iterator[bytes]:
    chunks, head, ends = iter(chunks), b"", [0]
    for chunk in chunks:
        head += chunk
        ends = [0, *(end.end() for end in itertools.islice(_LINE_END.finditer(head), count))]
        if len(ends) > count:
            yield head[ends[-1] :].removeprefix(codecs.BOM_UTF8)
            yield from chunks


def _escape_strays(chunks: Iterable[bytes], dialect: Dialect) -> Iterator[bytes]:
    """Tab-separated text in which each stray quote is quoted, so that it swallows nothing."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(rest) > MAX_LINE_BYTES:  # for the caller to refuse
            done, rest = data, b""
        else:
            done, held = _escape_lines(data[:end], dialect, last=False)
            rest = held + data[end:]
        yield done
    yield _escape_lines(rest + b"\n" * bool(rest), dialect, last=True)[0]


def _escape_lines(data: bytes, dialect: Dialect, last: bool) -> tuple[bytes, bytes]:
    """The escaped text, or else the lines that wait for a quote's end, unless they are the `last`.

    A quote is stray if it is not closed at the end of a cell, or if it would hide a tab although
    its line has just the tabs that a row needs.
    """
    parts, done, at, line, end, whole_row = [], 0, 0, 0, -1, False
    width, sparing = len(dialect.names), dialect.sparing_quotes
    while found := (_ANY_QUOTE if sparing else _ODD_QUOTE).search(data, at):
        start = found.start()
        if start > end:
            line = max(data.rfind(mark, line, start) for mark in (b"\n", b"\r")) + 1
            end = _end(_REST_OF_LINE, data, start)
            whole_row = data.count(b"\t", line, end) == width - 1
        hides_tab = whole_row and b"\t" in found[1]
        if not (found[2] or hides_tab or last):
            return b"", data
        needless = sparing and not _NEEDS_QUOTES.search(found[1])
        if found[2] and data[found.end()] in b"\t\r\n" and not (hides_tab or needless):
            at = found.end()
        else:
            at = _end(_REST_OF_CELL, data, start)
            parts += [data[done:start], b'"', data[start:at].replace(b'"', b'""'), b'"']
            done = at
    return b"".join([*parts, data[done:]]), b""


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    return next(pattern.finditer(data, start)).end()


def _end_of_rows(data: bytes, dialect: Dialect) -> int:
    """The length of the whole rows at the start of the data."""
    limit = len(data)
    while True:
        end = data.rfind(b"\n", 0, limit) + 1 or data.rfind(b"\r", 0, limit - 1) + 1
        limit = _open_quote(data, end, dialect.separator) if dialect.quoted else -1
        if limit <= 0:
            return end if limit else 0


def _open_quote(data: bytes, end: int, separator: str) -> int:
    """Where the quoted cell that is open at `end` starts, or -1.

    Only a run of an odd number of quotes matters. After a separator it opens or closes a cell;
    anywhere else it closes one or is plain text, so nothing before it needs to be read.
    """
    cell_starts = f"{separator}\r\n".encode()
    switches = []
    while (last := data.rfind(b'"', 0, end)) >= 0:
        end = last
        while end and data[end - 1] == _QUOTE:
            end -= 1
        if (last - end) % 2 == 0:
            if end and data[end - 1] not in cell_starts:
                break
            switches.append(end)
    return switches[0] if len(switches) % 2 else -1
