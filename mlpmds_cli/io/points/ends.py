"""Rows with several places, such as the two ends of a trip."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.readers import Reader
from mlpmds_cli.io.points.axes import SeveralPairsError, axes_of
from mlpmds_cli.io.points.coordinates import Axes
from mlpmds_cli.io.points.names import ColumnPair, place_words
from mlpmds_cli.settings import PlaceColumns, ReadOptions

_STARTS = {
    *("pickup", "pu", "start", "begin", "origin", "orig", "o", "from", "source", "src"),
    *("departure", "dep", "home", "1", "a"),
}
_FINISHES = {
    *("dropoff", "do", "delivery", "end", "finish", "destination", "dest", "dst", "d", "to"),
    *("target", "arrival", "arr", "work", "2", "b"),
}


class End(NamedTuple):
    """One of a row's places, and the prefix of the columns that are added for it."""

    axes: Axes
    prefix: str = ""


def find_ends(reader: Reader, read: ReadOptions) -> tuple[End, ...]:
    """Each place that the options name; or else the table's one place, or a trip's two."""
    columns = read.ends
    if not columns:
        try:
            return (End(axes_of(reader, read)),)
        except SeveralPairsError as error:
            if not (columns := trip_columns(error.pairs)):
                raise
    if read.alt_column:
        raise MlpmdsError(
            "one altitude cannot serve several places in a row; choose one place with "
            "`lat_column` and `lon_column`"
        )
    axes = [axes_of(reader, at_end(read, each)) for each in columns]
    if len({each.choice for each in axes}) < len(axes):
        raise MlpmdsError("`lat_column` and `lon_column` name the same place twice")
    return tuple(map(End, axes, prefixes([each.choice for each in axes])))


def at_end(read: ReadOptions, columns: PlaceColumns) -> ReadOptions:
    """The options for only this place."""
    return replace(read, lat_column=columns[0], lon_column=columns[1], ends=())


def trip_columns(pairs: Sequence[ColumnPair]) -> tuple[PlaceColumns, ...]:
    """Two pairs, if they are named as a start and a finish. Others may be errors or bounds."""
    if len(pairs) != 2:
        return ()
    first, second = (place_words(pair.north, pair.east) for pair in pairs)
    own = {
        "".join(word for word in words if word not in others)
        for words, others in ((first, second), (second, first))
    }
    return tuple((pair.north, pair.east) for pair in pairs if own & _STARTS and own & _FINISHES)


def prefixes(ends: Sequence[PlaceColumns]) -> list[str]:
    """`pickup_` for pickup_lat and pickup_lon; `place1_` and so on if the names do not serve."""
    words = [place_words(north or east or "", east or north or "") for north, east in ends]
    named = ["".join(f"{word}_" for word in each) for each in words]
    if len(set(named)) < len(named):
        named = [f"{number}_" for number in range(1, len(ends) + 1)]
    return ["place" * name[:1].isdigit() + name for name in named]
