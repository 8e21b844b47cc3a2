"""How a text table is laid out, judged from its first lines: separator, quotes, titles, header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, compress, islice, takewhile
from typing import Literal, NamedTuple

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.numbers import NO_VALUE
from mlpmds_cli.io.formats.readers import DETECTED, HeaderTest, Layout

MAX_LINE_BYTES = 4 << 20
MAX_COLUMNS = 50_000
GEONAMES_COLUMNS = (
    *("geonameid", "name", "asciiname", "alternatenames", "latitude", "longitude"),
    *("feature_class", "feature_code", "country_code", "cc2"),
    *("admin1_code", "admin2_code", "admin3_code", "admin4_code"),
    *("population", "elevation", "dem", "timezone", "modification_date"),
)
# An id, three names, two coordinates, a feature class and a feature code.
_GEONAMES_ROW = re.compile(r"\d+(\t[^\t]*){3}(\t[-+\d.,eE]+){2}\t[AHLPRSTUV]\t[A-Z\d]*")
_DECIMAL_COMMA = re.compile(r"[+-]?[\d.]*,\d+([eE][+-]?\d+)?")
_THOUSANDS_COMMA = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NUMBER = re.compile(r"\s*[-+\N{MINUS SIGN}]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_THOUSANDS = re.compile(r"\s*\D?[1-9]\d{3}")
_COORDINATE = re.compile(r"(?i)[\s(\[]*([NSEW]?\s*[-+\N{MINUS SIGN}]?[.,]?\d|[A-Z ]+\(\W*\d|SRID=)")
# An HXL hashtag, or a unit that is assumed anyway. To skip any other would lose its meaning.
_TAG = re.compile(
    r"(?i)#[a-z]\w*( *\+\w+)*|\W*((dec(imal)?)?[ _.]*(deg(rees?)?|°|dd)[ _]*(n|north|e|east)?"
    r"|m|met(er|re)s?|wgs ?84|float|double|number)[)\]. ]*"
)
_QUOTED_OR_SPACES = re.compile(rb'((?<![^ \t\r\n])"(?:[^"]|"")*+")|[ \t]+')
_SPACES_AT_ENDS = re.compile(rb"(?m)^ ?# .*|^ | (?=\r?$)")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}
_ROWS_JUDGED = 200


@dataclass(frozen=True)
class Dialect:
    """A text table's separator, quoting and column names. Its rows begin after `skipped` lines.

    The first `titles` of those are above the header, and the last `tags` below it. With
    `stray_quotes`, some quotes may be text. With `sparing_quotes`, so are those round a cell that
    needs none. A space as the separator stands for any run of spaces and tabs.
    """

    separator: str
    quoted: bool
    names: tuple[str, ...]
    skipped: int = 0
    decimal_comma: bool = False
    geonames: bool = False
    titles: int = 0
    stray_quotes: bool = False
    sparing_quotes: bool = False
    tags: int = 0


class Row(NamedTuple):
    """The cells of a row, and its first and last line, counted from 1."""

    line: int
    last_line: int
    cells: list[str]


# A separator and whether cells are quoted, with the first rows as they then read.
Reading = tuple[tuple[str, bool], list[Row]]


def split_rows(text: str, separator: str, quoted: bool, strict: bool = False) -> Iterator[Row]:
    """Every row, empty ones too. `strict` raises csv.Error if a stray quote joins lines."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = list(io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=separator, quoting=quoting)
    line = 0
    for cells in reader:
        # Two stray quotes look like one cell that holds all the rows between them.
        if strict and reader.line_num > line + 1:
            next(csv.reader(lines[line : reader.line_num], delimiter=separator, strict=True))
        yield Row(line + 1, line := reader.line_num, cells)


def single_spaced(lines: bytes) -> bytes:
    """Lines of aligned cells with one space between each two, and with comments emptied."""
    if b'"' in lines:
        lines = _QUOTED_OR_SPACES.sub(lambda found: found[1] or b" ", lines)
    else:
        lines = re.sub(rb"  +", b" ", lines.replace(b"\t", b" "))
    return _SPACES_AT_ENDS.sub(b"", lines)


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def is_comment(cells: list[str]) -> bool:
    """Whether a row that does not fit the table is a remark, and no damaged row."""
    return cells[0].startswith(("# ", "##") if len(cells) > 1 else ("#", "```"))


def numeric_cells(cells: list[str]) -> list[bool]:
    return [bool(_NUMBER.fullmatch(cell)) for cell in cells]


def data_above(head: str, dialect: Dialect, is_header: HeaderTest) -> Row | None:
    """The first row above the header that is no title.

    It has numbers in all the columns that are wanted, or in the same ones as the first row below.
    Thousands above a column that has none, as in `Logger,4471,2.1`, are not its numbers.
    """
    if not (dialect.titles and is_header(list(dialect.names))):
        return None
    rows = _filled_rows(head, dialect.separator, dialect.quoted)
    rows = [
        row for row in rows if len(row.cells) == len(dialect.names) and not is_comment(row.cells)
    ]
    table = [row.cells for row in rows if row.line > dialect.skipped]
    below = numeric_cells(table[0]) if table else None
    small = {
        at
        for at, cells in enumerate(zip(*table, strict=True))
        if not any(map(_THOUSANDS.match, cells))
    }
    for row in takewhile(lambda row: row.line <= dialect.titles, rows):
        cells = ["" if at in small and _THOUSANDS.match(c) else c for at, c in enumerate(row.cells)]
        numeric = numeric_cells(cells)
        if is_header(list(compress(dialect.names, numeric))) or (
            numeric == below and sum(numeric) > 1
        ):
            return row
    return None


def detect_dialect(
    head: str, header: bool = True, is_header: HeaderTest | None = None, layout: Layout = DETECTED
) -> Dialect | None:
    """The dialect of a table that starts with these whole lines; None if they hold no row.

    The header is the first row that passes `is_header`, or else the first that fills the table.
    """
    readings = _readings(head, layout.delimiter)
    spaced = _spaced(head, readings[0][1], is_header) if is_header and not layout.delimiter else ()
    for syntax, rows in chain(readings, spaced):
        if first := _header_by_position(rows, layout.positions):
            return _dialect(head, syntax, rows, first)
        if header and (dialect := _geonames_dialect(head, rows, syntax[0])):
            return dialect
        if is_header and (named := _named_header(rows, is_header)):
            return _below_tags(_dialect(head, syntax, rows, named), rows, is_header)
    syntax, rows = readings[0]
    if not rows:
        return None
    first = _first_of_table(rows, header)
    return _dialect(head, syntax, rows, first if header else _no_header(first))


def _readings(head: str, delimiter: str | None) -> list[Reading]:
    """The rows by each separator that may be meant, the most regular first."""

    def read(separator: str) -> Reading:
        quoted = separator != "\t" or _tabs_are_quoted(head)
        return (separator, quoted), _filled_rows(head, separator, quoted)

    if delimiter:
        return [read(_separator(delimiter))]
    found = [read(each) for each in "\t;,|" if each in head]
    if len(found) > 1:
        found.sort(key=lambda reading: _regularity(reading[1]), reverse=True)
    if found and any(len(row.cells) > 1 and row.cells[0][:1] != "#" for row in found[0][1]):
        return found
    return [read("\t"), *found]  # a table of one column


def _spaced(head: str, parted: list[Row], is_header: HeaderTest) -> Iterator[Reading]:
    """The rows by spaces, if those part cells. It is slow, and so is left until it is needed."""
    rows = _filled_rows(head, " ", True)
    if _is_spaced(rows, parted, is_header):
        yield (" ", True), rows


def _separator(delimiter: str) -> str:
    separator = _DELIMITERS.get(delimiter.lower(), delimiter)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise MlpmdsError(f"`delimiter` is {delimiter!r}; give one ASCII character, tab or space")
    return separator


def _no_header(first: Row) -> Row:
    """A header of no lines and no names, above this row."""
    return Row(first.line, first.line - 1, [""] * len(first.cells))


def _is_spaced(spaced: list[Row], parted: list[Row], is_header: HeaderTest) -> bool:
    """Whether spaces part cells, and not just words. `parted` are the best other reading's rows."""
    if header := _named_header(spaced, is_header):
        below = [row for row in spaced if row.line > header.line]
        return not below or _common_width(below) == len(header.cells) or _common_width(parted) == 1
    return _common_width(parted) == 1


def _header_by_position(rows: list[Row], positions: tuple[int, ...]) -> Row | None:
    """The first row with words at these positions, or no header if a coordinate comes first."""
    if not positions or max(positions) >= (width := _common_width(rows)):
        return None
    table = [row for row in rows if len(row.cells) >= width and not is_comment(row.cells)]
    for row in table:
        cells = [row.cells[at].strip() for at in positions]
        # pandas names columns 0, 1, 2.
        counting = "".join(row.cells) == "".join(map(str, range(sum(map(bool, row.cells)))))
        if not counting and any(map(_COORDINATE.match, cells)):
            return _no_header(table[0])
        if not all(re.fullmatch(NO_VALUE, cell, re.IGNORECASE) for cell in cells):
            return row
    return None


def _below_tags(dialect: Dialect, rows: list[Row], is_header: HeaderTest) -> Dialect:
    """Skip the rows under the header that are dashes, or tags or units in the wanted columns."""
    for row in (row for row in rows if row.line > dialect.skipped):
        tagged = (_TAG.fullmatch(cell.strip()) for cell in row.cells)
        ruled = not re.search(r"[^\s=+-]", "".join(row.cells))
        if not (ruled or is_header(list(compress(dialect.names, tagged)))):
            break
        tags = dialect.tags + row.last_line - dialect.skipped
        dialect = replace(dialect, skipped=row.last_line, tags=tags)
    return dialect


def _dialect(head: str, syntax: tuple[str, bool], rows: list[Row], header: Row) -> Dialect:
    skipped, titles = header.last_line, header.line - 1
    # A program that quotes its header quotes everything properly.
    top = islice(io.StringIO(head, newline=""), titles, None)
    separator, sparing = syntax[0], not syntax[1]
    strays = separator == "\t" and (sparing or '"' not in next(top))
    below = [row for row in rows if row.line > skipped]
    commas = separator != "," and _has_decimal_commas(below)
    names = _column_names(_fitted(header.cells, below))
    return Dialect(separator, True, names, skipped, commas, False, titles, strays, sparing)


def _fitted(header: list[str], rows: list[Row]) -> list[str]:
    """The header at the width of the rows, if only separators at the end make them differ."""
    width = _common_width(rows)
    if (
        1 < width != len(header)
        and all(is_blank(row.cells[len(header) :]) for row in rows)
        and is_blank(header[width:])
    ):
        return [*header, *[""] * width][:width]
    return header


def _geonames_dialect(head: str, rows: list[Row], separator: str) -> Dialect | None:
    """A dump has no header, so it is known by its rows. It has no quoting either."""
    width = len(GEONAMES_COLUMNS)
    known = (row for row in rows[:10] if len(row.cells) >= width and not any(row.cells[width:]))
    sample = next((row for row in known if _GEONAMES_ROW.fullmatch("\t".join(row.cells[:8]))), None)
    if sample is None:
        return None
    first = next(row for row in rows if row is sample or 2 * sum(map(bool, row.cells)) > width)
    if not first.cells[0].strip()[:1].isdigit():  # someone has added a header
        return None
    first = next(row for row in rows if row is first or row.cells[0].isdigit())
    names = _column_names([*GEONAMES_COLUMNS, *sample.cells[width:]])
    quoted = separator != "\t" or head.startswith('"')
    return Dialect(separator, quoted, names, first.line - 1, geonames=True, titles=first.line - 1)


def _filled_rows(head: str, separator: str, quoted: bool) -> list[Row]:
    if separator == " ":  # np.savetxt writes its header as a comment
        head = single_spaced(re.sub(r"(?m)^#\s(?=\S)", "#", head).encode()).decode()
    rows = (row for row in split_rows(head, separator, quoted) if not is_blank(row.cells))
    return list(islice(rows, _ROWS_JUDGED))


def _tabs_are_quoted(head: str) -> bool:
    """Most tab files have no quoting, so that a quote is text: believe only well-formed quotes."""
    opened = len(re.findall(r'(?<![^\t\r\n])"', head))
    closed = re.findall(r'(?<![^\t\r\n])"(?:[^"]|"")*+"(?![^\t\r\n])', head)
    if not closed or any("\t" in cell and "\n" in cell for cell in closed):
        return False
    # The head may end inside a quoted cell, and a closing quote may follow a line break.
    return len(closed) >= opened - sum(cell[-2] in "\t\r\n" for cell in closed) - (opened > 20)


def _named_header(rows: list[Row], is_header: HeaderTest) -> Row | None:
    """A comment may list the columns too, so it is the header only if no other row is."""
    ordered = sorted(rows, key=lambda row: row.cells[0].startswith("#"))
    return next(
        (row for row in ordered if 1 < len(row.cells) <= MAX_COLUMNS and is_header(row.cells)), None
    )


def _common_width(rows: list[Row]) -> int:
    widths = Counter([len(cells) for _, _, cells in rows if cells[0][:1] != "#"])
    return max(widths, key=lambda width: (width > 1, widths[width], width), default=1)


def _regularity(rows: list[Row]) -> tuple[int, int]:
    """How many rows this separator splits at all, and how many of them into equal counts."""
    widths = [len(row.cells) for row in rows if not row.cells[0].startswith("#")]
    common = _common_width(rows)
    return sum(width > 1 for width in widths), widths.count(common) * (common > 1)


def _first_of_table(rows: list[Row], header: bool) -> Row:
    """The first row that is no title. Spreadsheets pad titles with empty cells."""
    width = _common_width(rows)
    for index, row in enumerate(rows):
        filled = sum(bool(cell.strip()) for cell in row.cells)
        if row.cells[0].startswith("#"):
            last_remark = not any(after.cells[0].startswith("#") for after in rows[index + 1 :][:1])
            if header and last_remark and filled == width and not is_comment(row.cells):
                return row
        elif 2 * filled > width or (2 * filled == width and not row.cells[0].strip()):
            return row
    return rows[0]


def _column_names(cells: list[str]) -> tuple[str, ...]:
    """Names that differ and are not empty, as Parquet needs."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{number}"
        while name in names:
            name = f"{name} ({number})"
        names[name] = None
    return tuple(names)


def _has_decimal_commas(rows: list[Row]) -> bool:
    """Whether some cell has a comma that cannot mark thousands, and none such a point."""
    cells = [cell.strip() for row in rows for cell in row.cells]

    def count(texts: Iterator[str]) -> int:
        return sum(
            1
            for text in texts
            if _DECIMAL_COMMA.fullmatch(text)
            if not _THOUSANDS_COMMA.fullmatch(text)
        )

    commas = count(cell for cell in cells if "," in cell)
    return commas > 0 and commas > count(
        cell.replace(".", ",") for cell in cells if "," not in cell
    )
