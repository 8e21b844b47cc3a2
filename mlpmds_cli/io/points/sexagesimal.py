"""Angles that are written out in a cell: 51°27'16.2"N, W 2 35.27, 51.45N."""

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.formats.columns import Column, is_valid, to_arrow, to_numpy, whole
from mlpmds_cli.io.formats.numbers import NO_VALUE, matches, parse_numbers

_MINUTE = r"['\x{2032}\x{2019}\x{2018}\x{b4}`]"
_SECOND = rf'["\x{{2033}}\x{{201d}}\x{{201c}}]|{_MINUTE}{{2}}'
_DEGREE = r"[°º˚]|deg|d"
_PART = r"\d{1,2}(?:[.,]\d+)?"
_ANGLE = (
    r"^\s*(?P<before>[A-Z]?)\s*(?P<sign>[-+\x{2212}]?)(?P<degrees>\d{1,3}(?:[.,]\d+)?)"
    rf"(?:(?:\s*(?:{_DEGREE})\s*|[:-]|\s+)(?P<minutes>{_PART})"
    rf"(?:(?:\s*(?:{_MINUTE}|m)\s*|[:-]|\s+)(?P<seconds>{_PART})\s*(?:{_SECOND})?"
    rf"|\s*(?:{_MINUTE}|m)?)|\s*(?:{_DEGREE})?)"
    r"\s*(?P<after>[A-Za-z]?)\s*$"
)
# A range, a date, or a number with a space in it.
_NO_ANGLE = r"[-+]?[\d.,]+(\s+[\d.,]+|(-[\d.,]+)+)"
# Each finds the gap between two angles, in a cell that has no semicolon there yet.
_GAPS = (
    r"^([^;,]+),([^;,]+)$",
    r"^([^;]+)(?:, |/)([^;]+)$",
    r"^([^;A-Z]+[NSEW])([^;A-Z]+[NSEW])$",
    r"^([NSEW][^;A-Z]+)([NSEW][^;A-Z]+)$",
    r"^([^;\s]+)\s+([^;\s]+)$",
)


def parse_angles(
    column: Column, letters: str, decimal_comma: bool = False, degrees: bool = True
) -> tuple[Floats, Bools]:
    """`parse_numbers`, but a cell may also be sign * (degrees + minutes / 60 + seconds / 3600).

    `letters` are the positive and the negative hemisphere, such as NS. Others are no angle.
    """
    values, faulty = parse_numbers(column, decimal_comma, degrees)
    if faulty.any():
        values = values.copy()
        values[faulty] = _written_out(whole(column).filter(to_arrow(faulty)), letters)
        faulty = faulty & np.isnan(values)
    return values, faulty


def has_written_angles(column: Column) -> bool:
    """Whether some cell is an angle and no plain number."""
    faulty = parse_numbers(column, degrees=True)[1]
    angles = (faulty & ~parse_angles(column, each)[1] for each in ("NS", "EW"))
    return bool(faulty.any()) and any(map(np.any, angles))


def _written_out(cells: pa.Array, letters: str) -> Floats:
    """(n,) degrees, NaN for a text that is no angle."""
    import pyarrow.compute as pc

    # After 27m, an s is for seconds and not for south.
    texts = pc.replace_substring_regex(cells.cast(pa.string()), r"(m\s*[\d.,]+\s*)s", r'\1"')
    found = pc.extract_regex(texts, _ANGLE)
    before, sign, *parts, after = found.flatten()
    degrees, minutes, seconds = (
        parse_numbers(part, decimal_comma=True, degrees=True)[0] for part in parts
    )
    first, last = (
        np.select(
            [matches(side, each) for each in ("", *letters)], [0, 1, -1][: len(letters) + 1], np.nan
        )
        for side in (before, after)
    )
    hemisphere, minus = first + last, ~matches(sign, r"\+?")
    valid = is_valid(found) & (first * last == 0) & ~(minus & (hemisphere > 0))
    valid &= ~to_numpy(pc.match_substring_regex(texts, rf"^\s*({_NO_ANGLE})\s*$"))
    for above, part in (degrees, minutes), (minutes, seconds):
        valid &= ~((part > 60) | ((above % 1 > 0) & (part >= 0)))
    # Rounded to a tenth of a micrometre, it is the very number that its decimal spelling gives.
    size = np.round(degrees + np.nan_to_num(minutes) / 60 + np.nan_to_num(seconds) / 3600, 12)
    return np.where(valid, np.where(minus | (hemisphere < 0), -size, size), np.nan)


def parse_pairs(column: Column, longitude_first: bool) -> tuple[Floats, Bools]:
    """(2, n) latitude and longitude from cells that hold both, and (n,) true for other text."""
    import pyarrow.compute as pc

    cells = whole(column).cast(pa.string())
    texts = pc.utf8_trim(cells, " \t\N{NO-BREAK SPACE}()[]")
    for gap in _GAPS:
        texts = pc.replace_substring_regex(texts, gap, r"\1;\2")
    found = pc.extract_regex(texts, "^(?P<first>[^;]*);(?P<second>[^;]*)$")
    north, east = found.flatten()[:: -1 if longitude_first else 1]
    (latitude, bad_north), (longitude, bad_east) = (
        parse_angles(north, "NS"),
        parse_angles(east, "EW"),
    )
    empty = to_numpy(pc.match_substring_regex(cells, rf"(?i)^\s*({NO_VALUE})\s*$")) | ~is_valid(
        cells
    )
    return np.stack([latitude, longitude]), (~is_valid(found) | bad_north | bad_east) & ~empty
