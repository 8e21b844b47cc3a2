"""Find columns by name: the one that a user asks for, and coordinates by their usual names."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence, Set
from itertools import islice
from typing import Any, NamedTuple, TypeVar, cast

from mlpmds_cli.errors import MlpmdsError

_LATITUDE = {
    *("lat", "latitude", "latitud", "latitudine", "latitudea", "enlem", "szerokosc", "sirka"),
    *("breite", "breitengrad", "geobreite", "breedte", "breedtegraad", "breddegrad", "breddgrad"),
    "leveysaste",
}
_LONGITUDE = {
    *("lon", "long", "lng", "longitude", "longitud", "longitudine", "boylam", "dlugosc", "delka"),
    *("lange", "laenge", "langengrad", "laengengrad", "geolaenge", "lengte", "lengtegraad"),
    *("lengdegrad", "laengdegrad", "langdgrad", "pituusaste"),
}
_NORTHING = {"y", "northing", "hochwert", "nordwert", "ycoord"}
_EASTING = {"x", "easting", "rechtswert", "ostwert", "xcoord"}
# Words that say how a coordinate is written, but not which of several places it is.
_NEUTRAL = {
    *("decimal", "dec", "deg", "degree", "degrees", "dd", "wgs", "84", "location", "stop", "gps"),
    *("geo", "geografische", "geographische", "geograficzna", "zemepisna", "coord", "point"),
}
_COMPASS = frozenset(("n", "s", "e", "w", "north", "south", "east", "west"))
_MOST_CANDIDATES = 500
Analysis = TypeVar("Analysis", bound=Callable[..., Any])


def once_a_header(analyse: Analysis) -> Analysis:
    """Cache a function of lists of names, which a folder's files share. Do not alter its result."""
    cached = functools.lru_cache(maxsize=32)(analyse)

    @functools.wraps(analyse)
    def call(*arguments: Any) -> Any:
        return cached(*(tuple(each) if isinstance(each, list) else each for each in arguments))

    return cast(Analysis, call)


class ColumnPair(NamedTuple):
    """Two columns that belong together. A pair is `plain` if its names name no particular place."""

    north: str
    east: str
    plain: bool

    def __str__(self) -> str:
        return f"{self.north}/{self.east}"


def match_column(name: str, names: Sequence[str]) -> str | None:
    """The column of this name, or else the only one that differs from it by case or spaces."""
    if name in names:
        return name
    alike = [each for each in names if each.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def position_of(name: str) -> int | None:
    """The index that `2` or `column_2` stands for, which is 1."""
    found = re.fullmatch(r"(?:column_)?([1-9]\d{0,5})", name)
    return int(found[1]) - 1 if found else None


def find_column(name: str, names: Sequence[str], file: str, by_position: bool = False) -> str:
    if (found := match_column(name, names)) is None:
        if by_position and f"column_{name}" in names:  # a sheet may have lost an empty margin
            return f"column_{name}"
        if by_position and name.isdecimal() and 0 < int(name) <= len(names):
            return names[int(name) - 1]
        raise MlpmdsError(f"{file} has no column {name!r}; it has {list_names(names)}")
    return found


def list_names(names: Sequence[str]) -> str:
    shown = ", ".join(name[:40] if name.isprintable() else repr(name[:40]) for name in names[:30])
    return (shown or "no columns") + (f" and {len(names) - 30} more" if len(names) > 30 else "")


@once_a_header
def geographic_pairs(names: Sequence[str]) -> list[ColumnPair]:
    """The likeliest pairs of latitude and longitude."""
    return (
        _pairs(names, _LATITUDE, _LONGITUDE)
        or _pairs(names, _LATITUDE, _LONGITUDE, _COMPASS | {"x", "y"})
        or _pairs_by_ending(names)
    )


def _pairs_by_ending(names: Sequence[str]) -> list[ColumnPair]:
    """Names of one word, such as XLAT and XLONG."""
    spelled = {name.strip().lower(): name for name in names}
    return [
        ColumnPair(north, spelled[east], plain=False)
        for key, north in spelled.items()
        if key.endswith("lat") and key.isalpha()
        for east in (key[:-3] + ending for ending in ("lon", "long", "lng"))
        if east in spelled
    ]


@once_a_header
def projected_pairs(names: Sequence[str]) -> list[ColumnPair]:
    """The likeliest pairs of y and x."""
    return _pairs(names, _NORTHING, _EASTING)


def place_words(north: str, east: str) -> list[str]:
    """The words of a pair's names that say which place it is: pickup, of `pickup_latitude`."""
    first, second = (
        [re.sub("(lat|long?|lng)$", "", word) for word in _words(name)] for name in (north, east)
    )
    axes = _LATITUDE | _LONGITUDE | _NEUTRAL - {"stop"}
    return [word for word in first if word and word in second and word not in axes]


def _pairs(
    names: Sequence[str],
    north_words: set[str],
    east_words: set[str],
    ignored: Set[str] = frozenset(),
) -> list[ColumnPair]:
    norths, easts = (_qualifiers(names, words, ignored) for words in (north_words, east_words))
    pairs = [
        ColumnPair(north, east, not qualifier)
        for north, qualifier in islice(norths.items(), _MOST_CANDIDATES)
        for east, other in islice(easts.items(), _MOST_CANDIDATES)
        if qualifier == other and north != east
    ]
    return [pair for pair in pairs if pair.plain] or pairs


def _qualifiers(
    names: Sequence[str], axis_words: set[str], ignored: Set[str]
) -> dict[str, list[str]]:
    """For each name that holds one of the axis's words, its other words."""
    split = {name: _words(name) for name in names if len(name) < 100}
    known = axis_words | _NEUTRAL | ignored
    return {
        name: [word for word in words if word not in known]
        for name, words in split.items()
        if axis_words.intersection(words)
    }


def _words(name: str) -> list[str]:
    """`decimalLatitude (°N)` is decimal and latitude."""
    # In brackets there is a unit, or a number that tells equal names apart.
    unit = r"(?i)[(\[]([^)\]]*(deg|°|wgs|dec|gra|dd)[^)\]]*|\w|\d+)[)\]]"
    name = re.sub(r"""[(\[](['"\u2032\u2033]+)[)\]]""", " sexagesimal ", name)
    return all_words(re.sub(unit, "", name))


def all_words(name: str) -> list[str]:
    """`decimalLatitude (°N)` is decimal, latitude and n."""
    plain = "".join(
        letter
        for letter in unicodedata.normalize("NFKD", name.replace("æ", "ae").replace("ł", "l"))
        if not unicodedata.combining(letter)
    )
    plain = re.sub(r"(?i)(decimal|stop)?(latitude|longitude)", r"\1 \2 ", plain)
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", plain)]
