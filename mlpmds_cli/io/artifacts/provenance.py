"""What a map was made from: by its record, or where it has none, by its columns."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.records import Record
from mlpmds_cli.io.files.listing import InputFile
from mlpmds_cli.io.files.streams import input_name
from mlpmds_cli.io.points.names import (
    ColumnPair,
    all_words,
    geographic_pairs,
    list_names,
    projected_pairs,
)
from mlpmds_cli.io.points.notation import angles
from mlpmds_cli.settings import ReadOptions

_AXES = ("lat_column", "lon_column", "crs", "features")
_INCLUDED = ("include_zero", "include_outliers")
# Columns that are named like coordinates, but that mlpmds added or that say how good others are.
_NO_SOURCE = re.compile(
    r"map (x|y|latitude|longitude)$|\b(err|error|sd|std|sigma|accuracy|precision|uncertainty)\b"
)


def recorded_options(record: Record | None) -> dict[str, Any]:
    """The `ReadOptions` that a record keeps. The earliest maps kept only features and altitude."""
    details = record.details if record else {}
    earliest = {"features": details.get("features"), "alt_column": details.get("altitude")}
    options = details.get("columns") or earliest
    return options | {"features": tuple(map(str, options.get("features") or ()))}


def recorded_axes(record: Record | None) -> dict[str, Any]:
    """Those of the recorded options that say where the coordinates are."""
    return {name: recorded_options(record).get(name) for name in _AXES}


def as_recorded(read: ReadOptions, record: Record | None) -> ReadOptions:
    """The options, completed from the record unless they name other coordinates than it does."""
    axes = recorded_axes(record)
    if all(
        str(getattr(read, name) or kept).lower() == str(kept).lower() for name, kept in axes.items()
    ):
        read = replace(read, **axes)
    kept = recorded_options(record)
    return replace(read, **{name: kept[name] for name in _INCLUDED if kept.get(name)})


def check_one_pair(
    names: Sequence[str], positions: Sequence[str], read: ReadOptions, file: str
) -> None:
    """Refuse to guess between pairs of coordinates: a map may be of the less likely one."""
    if read.lat_column or read.lon_column:
        return
    names = [
        name
        for name in names
        if name not in positions and not _NO_SOURCE.search(" ".join(all_words(name)))
    ]
    find = projected_pairs if read.crs and projected_pairs(names) else geographic_pairs
    pairs: list[ColumnPair] = []
    while len(pairs) < 2 and (likeliest := find(names)):
        pairs.append(likeliest[0])
        # Its minutes, seconds and hemispheres are no other pair.
        used = {name for angle in angles(likeliest[0][:2], names) for name in angle.columns}
        names = [name for name in names if name not in used]
    if len(pairs) > 1:
        raise MlpmdsError(
            f"{file} does not record which of {list_names([str(pair) for pair in pairs])} its map "
            "was made from; say so with `lat_column` and `lon_column`"
        )


def check_one_map(files: Sequence[InputFile], records: Sequence[Record | None]) -> None:
    """Refuse files whose positions are on different maps. Each embedding is a map of its own."""
    makers = {
        record.details.get("model") or record.to_json(): input_name(file.path)
        for file, record in zip(files, records, strict=True)
        if record is not None and record.kind in ("map", "embedding")
    }
    if len(makers) > 1:
        first, second, *_ = makers.values()
        raise MlpmdsError(
            f"{first} and {second} are maps of different models, whose positions cannot be "
            "compared; give one model's maps, or project all the rows again with one"
        )
