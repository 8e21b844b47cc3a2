"""How a coordinate is written: its unit and direction, its minutes, seconds and hemisphere.

The header alone decides the notation. Cells that contradict it make their rows invalid.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.io.formats.numbers import NO_VALUE
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.names import all_words, geographic_pairs, once_a_header

_FOOT = 0.3048
_METRES = {"m|met(er|re)s?": 1.0, "km|kilomet(er|re)s?": 1000.0, "ft|feet|foot": _FOOT}
# "Grad" is German for a degree, so it is not the gradian.
_DEGREES = {
    "deg(rees?)?": 1.0,
    "rad(s|ians?)?": 180 / math.pi,
    "gons?|gradians?": 0.9,
    "arcmin(s|utes?)?": 1 / 60,
    "arcsec(s|onds?)?": 1 / 3600,
    "semicircles?": 180 / 2**31,
}
_DEGREE = "deg(?:rees?|res?)?|grad(?:os|i)?|dd?$"
_MINUTE = "(?:dec(?:imal)?)?min(?:s|ut[a-z]{1,2})?(?:dec(?:imal)?)?"
_SECOND = "(?:dec(?:imal)?)?se[ckg](?:s|[ou]nd[a-z]{1,2})?(?:dec(?:imal)?)?"
_HEMISPHERE_WORD = r"hem(?:i|is)?|h?[eé]mis(?:ph|f)[eèéaä]+r[a-z]{0,2}"
_HEMISPHERE = f"{_HEMISPHERE_WORD}|dir(?:ection)?|card(?:inal)?|ind(?:icator)?|sign"
_PLUS = r"\+|positi[vf]"
_MINUS = r"negati|\bneg\b|minus|(?<=[\s(\[=,/;])-(?=[a-z])|-(?=\s*[)\],/;])"
_SYMBOLS = {"°": "deg", "''": "sec", '"': "sec", "\u2033": "sec", "'": "min", "\u2032": "min"}


class Compass(NamedTuple):
    """Patterns for an axis: its two directions, and the names of a column that holds either."""

    positive: str
    negative: str
    either: str
    letters: str


NORTH = Compass(
    "n|north(ern)?|nord|norte", "s|south(ern)?|s[uü]d|su[rl]", "n(orth)?(or)?s(outh)?", "NS"
)
EAST = Compass(
    "e|east(ern)?|este?|ost", "w|west(ern)?|ouest|oeste", "e(ast)?(or)?w(est)?|eo|ow", "EW"
)


class Notation(Protocol):
    """One coordinate, and the columns that it is written in."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def parse(self, cells: TableCells, degrees: bool) -> Floats:
        """(n,) the numbers in the first column. `degrees` cannot have thousands."""

    def read(self, values: Floats, cells: TableCells) -> Floats:
        """(n,) coordinates, from the numbers in the first column and the other cells."""


@dataclass(frozen=True)
class Scaled:
    """A plain number, which `scale` turns into the unit that is wanted."""

    column: str
    scale: float = 1.0

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def parse(self, cells: TableCells, degrees: bool) -> Floats:
        return cells.finite(self.column, degrees)

    def read(self, values: Floats, cells: TableCells) -> Floats:
        return values if self.scale == 1 else values * self.scale


class Hemisphere(NamedTuple):
    """A column of compass letters. If its name is not `certain`, most cells must be such."""

    column: str
    certain: bool


@dataclass(frozen=True)
class Angle:
    """sign * (|degrees| + minutes / 60 + seconds / 3600) * scale.

    `parts` are the columns of minutes and seconds. A `backward` angle is named as south
    or west. `unexplained` is a column that may be minutes, and the other coordinate's.
    """

    column: str
    compass: Compass
    scale: float
    backward: bool
    parts: tuple[str, ...]
    hemisphere: Hemisphere | None
    unexplained: tuple[str, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column, *self.parts, *(self.hemisphere or ())[:1], *self.unexplained[:1])

    def parse(self, cells: TableCells, degrees: bool) -> Floats:
        """A cell's own minutes and letter count only where the header says nothing against them."""
        if self.scale != 1:
            return cells.finite(self.column, degrees)
        signed = self.backward or (self.hemisphere and self.hemisphere.certain)
        return cells.angles(self.column, "" if signed else self.compass.letters, degrees)

    def read(self, values: Floats, cells: TableCells) -> Floats:
        if self.unexplained and not (values % 1 > 0).any():
            self._refuse_minutes(cells, *self.unexplained)
        if self.parts:
            values = self._with_parts(values, cells)
        if self.scale != 1:
            values = values * self.scale
        if self.backward:
            if (values < 0).any():
                rule = "and its name says south or west too, so the sign may or may not reverse "
                mend = "that; drop the direction from the name, or write it as (+W) or (+S)"
                cells.refuse(values < 0, self.column, rule + mend)
            values = -values
        return self._signed(values, cells, self.hemisphere) if self.hemisphere else values

    def _refuse_minutes(self, cells: TableCells, column: str, partner: str) -> None:
        part, others = (np.abs(cells.numbers(name, degrees=True)[0]) for name in (column, partner))
        if (part > 0).any() and not ((part > 60) | (others % 1 > 0)).any():
            rule = f"and may be the minutes of the whole degrees in {self.column}; name them "
            cells.refuse(part > 0, column, rule + "like lat_deg and lat_min, or else less alike")

    def _with_parts(self, degrees: Floats, cells: TableCells) -> Floats:
        """A minus on any part is the whole angle's: -0° 30' is often written 0, -30."""
        size, negative = np.abs(degrees), np.signbit(degrees)
        before, above = degrees, self.column
        for power, column in enumerate(self.parts, 1):
            written = cells.finite(column, degrees=True)
            part = np.nan_to_num(written)
            mend = f"mend it, rename {column} if it is no part of {self.column}"
            cells.reject(np.abs(part) > 60, column, f"and minutes and seconds end at 60; {mend}")
            rule = f"which has a fraction although {column} follows it; {mend}"
            cells.reject((before % 1 > 0) & (part != 0), above, rule)
            size, negative = size + np.abs(part) / 60**power, negative | (part < 0)
            size[np.isnan(before) & (part != 0)] = np.nan  # seconds without their minutes
            before, above = written, column
        return np.where(negative, -size, size)

    def _signed(self, values: Floats, cells: TableCells, hemisphere: Hemisphere) -> Floats:
        column, given = hemisphere.column, ~np.isnan(values)
        north, east = ("|".join(compass[:2]) for compass in (NORTH, EAST))
        # One cell may speak for both axes: SW.
        form = rf"(@)(\W*({east}))?" if self.compass == NORTH else rf"(({north})\W*)?(@)"
        positive, negative = (cells.say(column, form.replace("@", way)) for way in self.compass[:2])
        unclear = cells.say(column, r"[ns]?\W*o")  # Oeste is west, and Ost east
        rule = f"which is no hemisphere of {self.column}; write N or S, and E or W"
        if hemisphere.certain:
            # A column that is called ns may be a count or a speed, and 0 may be a row with no fix.
            silent = cells.say(column, r"\+|\+?[\d.,]+|-\d*[.,]\d+") | (values == 0)
            # Among unsigned southern rows, a blank may be a letter that was forgotten.
            silent |= cells.say(column, NO_VALUE) & (
                (values < 0) | ~(negative & (values > 0)).any()
            )
            cells.reject(given & ~(positive | negative | silent), column, rule)
            rule = f"but {self.column} is negative; mend one of them"
            cells.reject(positive & (values < 0), column, rule)
        elif 2 * (positive | negative | unclear).sum() <= (~cells.say(column, NO_VALUE)).sum():
            return values
        cells.reject(given & unclear, column, rule)
        return np.where(negative & (values > 0) & (values <= 180), -values, values)


def length(column: str, metres: float = 1.0) -> Scaled:
    """A column of lengths, to be read in a unit of so many `metres`."""
    scale = _unit(column, _METRES, metres) / metres
    # A header's foot is the CRS's own foot, of which there are several.
    return Scaled(column, 1.0 if abs(scale - 1) < 1e-4 else scale)


@once_a_header
def angles(pair: Sequence[str], names: Sequence[str], degrees: float = 1.0) -> list[Angle]:
    """Latitude and longitude among these names, to be read in a unit of so many `degrees`."""
    keys = {name: _key(name) for name in names if name not in pair}
    parts = [_parts(column, keys) for column in pair]
    parts = parts if any(parts) else _parts_by_position(pair, names, keys)
    own = [[column, *more] for column, more in zip(pair, parts, strict=True)]
    following = [_after(columns[-1], names) for columns in own]
    # Columns with no telling name count only if one follows each coordinate.
    if not all(name in keys for name in following):
        following = ["", ""]
    found = []
    for axis, (column, compass) in enumerate(zip(pair, (NORTH, EAST), strict=True)):
        hemisphere = _hemisphere(own[axis], axis, names, keys, following[axis])
        partner, sign = pair[1 - axis], _stated_sign(column, compass)
        backward = not (hemisphere or sign) and _is_backward(column, partner, compass, names)
        scale = _unit(column, _DEGREES, degrees) / degrees * (1 if hemisphere else sign or 1)
        unexplained = () if parts[axis] else _unexplained(column, partner, names)
        found.append(Angle(column, compass, scale, backward, parts[axis], hemisphere, unexplained))
    return found


def _unexplained(column: str, partner: str, names: Sequence[str]) -> tuple[str, ...]:
    """A column that is named after this axis, and follows it or says min; and the partner."""
    axis = set(_words(column)) - set(_words(partner))
    alike = {name: _key(name) for name in names if name != column and axis <= set(_words(name))}
    if not axis or _named(".*max.*", alike):
        return ()
    found = [name for name in alike if name == _after(column, names) or "min" in alike[name]]
    return (found[0], partner) if found else ()


def _unit(column: str, units: dict[str, float], default: float) -> float:
    """The last unit in the name: `rad_lat_deg` is a radar's, in degrees."""
    words = all_words(re.sub(r"(?i)arc[ _-]", "arc", column))
    named = [size for word in words for unit, size in units.items() if re.fullmatch(unit, word)]
    return named[-1] if named else default


def _words(name: str) -> list[str]:
    """`Longitude (°)` is lon and deg. The number that tells equal names apart is dropped."""
    for symbol, word in _SYMBOLS.items():
        name = name.replace(symbol, word)
    name = re.sub(r" \(\d+\)$|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    name = re.sub("longitude?|long|lng", "lon", re.sub("latitude?", "lat", name))
    return re.findall(r"[^\W_]+", name)


def _key(name: str) -> str:
    return "".join(_words(name))


def _named(pattern: str, keys: dict[str, str]) -> list[str]:
    matcher = re.compile(pattern)
    return [name for name, key in keys.items() if matcher.fullmatch(key)]


def _around_unit(column: str) -> tuple[str, str]:
    """The key of a column before and after its word for degrees."""
    before, after, *_ = *re.split(_DEGREE, _key(column), maxsplit=1), ""
    return before, after


def _parts(column: str, keys: dict[str, str]) -> tuple[str, ...]:
    """The columns that are named as this one is, but for minutes and seconds."""
    before, after = _around_unit(column)

    def sibling(unit: str) -> list[str]:
        return _named(f"{before}(?:{unit}){after}", keys)[:1]

    if sibling(_DEGREE):  # they belong to that column, and this one is decimal
        return ()
    if sibling("mm?") and (sibling("ss?") or _key(column).endswith("d")):
        return (*sibling("mm?"), *sibling("ss?"))
    seconds = sibling(_SECOND)
    minutes = sibling(_MINUTE) if seconds or not sibling("max(imum)?") else []
    return (*minutes, *seconds) if minutes else ()


def _after(column: str, names: Sequence[str]) -> str:
    return [*names, ""][names.index(column) + 1]


def _parts_by_position(
    pair: Sequence[str], names: Sequence[str], keys: dict[str, str]
) -> list[tuple[str, ...]]:
    """Bare `min` and `sec`, if they follow both coordinates: after one they are a time."""
    parts: list[tuple[str, ...]] = [(), ()]
    for unit in (_MINUTE, _SECOND):
        pair = [_after(column, names) for column in pair]
        if not all(re.fullmatch(unit, keys.get(name, "")) for name in pair):
            break
        parts = [(*found, name) for found, name in zip(parts, pair, strict=True)]
    return parts


def _hemisphere(
    own: list[str], axis: int, names: Sequence[str], keys: dict[str, str], following: str
) -> Hemisphere | None:
    """The column that is named after the coordinate, or else one that no other is nearer to."""
    either, stem = (NORTH, EAST)[axis].either, "".join(_around_unit(own[0]))
    word = f"(?:{_HEMISPHERE}|{either})"
    if named := _named(f"{stem}{word}|{word}{stem}", keys):
        return Hemisphere(named[0], True)
    bare = _named(f"(?:{_HEMISPHERE})?(?:{either})(?:{_HEMISPHERE})?", keys)
    rivals = {pair[axis] for pair in geographic_pairs(names)} if bare else set()
    for name in bare:
        at = names.index(name) - 0.25  # a letter between two coordinates goes with the first
        if min([*own, *rivals], key=lambda column: abs(names.index(column) - at)) in own:
            paired = _named((EAST, NORTH)[axis].either, keys)
            return Hemisphere(name, bool(paired) or len(name) > 2)
    others = [*_named(f"{stem}(?:ref|h)", keys), following, *_named(_HEMISPHERE_WORD, keys)]
    return next((Hemisphere(name, False) for name in others if name), None)


def _stated_sign(column: str, compass: Compass) -> int:
    """-1 for `Longitude (+W -E)`, 1 for `Longitude (west is negative)`, 0 if it does not say."""
    north, south = (rf"(?<![a-z])(?:{words})(?![a-z])" for words in compass[:2])
    pattern = f"(?P<plus>{_PLUS})|(?P<minus>{_MINUS})|(?P<ahead>{north})|(?P<back>{south})"
    said = [found.lastgroup for found in re.finditer(pattern, column.lower().replace("+/-", ""))]
    if (last := set(said[-2:])) in ({"plus", "back"}, {"minus", "ahead"}):
        return -1
    return int(last in ({"plus", "ahead"}, {"minus", "back"}))


def _is_backward(column: str, partner: str, compass: Compass, names: Sequence[str]) -> bool:
    """Whether a name says that its numbers grow south or west, as `Longitude (°W)` does.

    `s_lat` beside `s_lon` is a start, and `west_lon` beside `east_lon` the edge of a box.
    """

    def split(name: str, direction: str) -> tuple[set[str], set[str]]:
        words = set(all_words(name))
        said = {word for word in words if re.fullmatch(direction, word)}
        return said, words - said

    said, rest = split(column, compass.negative)
    if not said - set(all_words(partner)) or split(column, compass.positive)[0]:
        return False
    twins = (split(name, compass.positive) for name in names)
    return not any(opposite and others == rest for opposite, others in twins)
