"""Rows of a table as points: filtered, checked and counted."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.axes import Axes, not_points, to_degrees
from mlpmds_cli.io.geoparquet import WKB_TYPES, decode_points
from mlpmds_cli.io.numbers import parse_numbers
from mlpmds_cli.settings import ReadOptions
from mlpmds_cli.units import format_count

_OR_SKIP = "or give --on-invalid null to leave such rows off the map"


@dataclass(frozen=True)
class RowCounts:
    """How many rows were read, and how many of them were of each kind."""

    read: int = 0
    filtered_out: int = 0
    absent: int = 0
    invalid: int = 0
    at_zero: int = 0
    zero_weight: int = 0

    @property
    def rows(self) -> int:
        """The rows that pass the filter."""
        return self.read - self.filtered_out

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def as_dict(self) -> dict[str, int]:
        return {
            "rows": self.rows,
            "rows_read": self.read,
            "rows_filtered_out": self.filtered_out,
            "rows_without_coordinates": self.absent,
            "rows_invalid": self.invalid,
            "rows_at_zero": self.at_zero,
            "rows_zero_weight": self.zero_weight,
        }

    def describe(self) -> str:
        """`1,986 rows (3 without coordinates, 1 at 0/0)`."""
        kinds = {
            "without coordinates": self.absent,
            "invalid": self.invalid,
            "at 0/0": self.at_zero,
            "of zero weight": self.zero_weight,
            "more filtered out": self.filtered_out,
        }
        notes = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        return format_count(self.rows, "row") + (f" ({notes})" if notes else "")


@dataclass(frozen=True)
class PointBatch:
    """The n rows of a piece that pass the filter.

    `coordinates` is (P, n), all NaN for a row that has none or invalid ones. `usable` marks the
    rows to learn from or score: they have coordinates, and are not at 0/0 unless that is asked.
    """

    table: pa.Table | None
    coordinates: Floats
    weights: Floats | None
    extra: dict[str, Floats]
    usable: Bools
    counts: RowCounts


@dataclass(frozen=True)
class Cells:
    """Rows to take numbers from. `place` names the file and line of a row, for messages."""

    table: pa.Table
    place: Callable[[int], str]
    decimal_comma: bool

    def numbers(self, column: str, degrees: bool = False) -> tuple[Floats, Bools]:
        return parse_numbers(self.table[column], self.decimal_comma, degrees)

    def refuse(self, faulty: Bools, column: str, rule: str) -> NoReturn:
        """Stop at the first of these rows."""
        row = int(np.argmax(faulty))
        value = repr(self.table[column][row].as_py())[:60]
        raise MlpmdsError(f"{self.place(row)}: {column} is {value}, {rule}")


@dataclass(frozen=True)
class Places:
    """`parsed` are the coordinate columns as numbers; the rest is as in a `PointBatch`."""

    parsed: dict[str, Floats]
    coordinates: Floats
    located: Bools
    invalid: Bools
    at_zero: Bools


def read_places(cells: Cells, axes: Axes, read: ReadOptions) -> Places:
    """Each row's coordinates. An invalid one is an error, unless the options allow it."""
    strict = read.on_invalid == "fail"
    parsed, invalid = {}, np.zeros(len(cells.table), bool)
    for column in axes.columns:
        parsed[column], faulty = cells.numbers(column, axes.in_degrees(column))
        faulty |= np.isinf(parsed[column])
        if strict and faulty.any():
            cells.refuse(faulty, column, f"which is not a plain number; mend it, {_OR_SKIP}")
        invalid |= faulty
    rows = [parsed[column] for column in axes.columns]
    if axes.geometry is not None:
        (x, y), faulty = _read_geometry(cells, axes.geometry, strict)
        rows, invalid = [y, x, *rows], invalid | faulty
    coordinates = np.stack(rows)
    at_zero = np.zeros_like(invalid)
    if axes.earth:
        np.nan_to_num(coordinates[2:], copy=False)  # a place with no altitude is at sea level
        at_zero = (coordinates[0] == 0) & (coordinates[1] == 0)
        if axes.crs is not None:
            _convert(coordinates, axes.crs)
        invalid |= _out_of_range(coordinates, cells, axes, strict)
    located = ~(invalid | np.isnan(coordinates).any(axis=0))
    if not located.all():
        coordinates[:, ~located] = np.nan
    return Places(parsed, coordinates, located, invalid, at_zero & located)


def _read_geometry(cells: Cells, column: str, strict: bool) -> tuple[Floats, Bools]:
    points, codes = decode_points(cells.table[column])
    faulty = codes != 1
    if strict and faulty.any():
        row = int(np.argmax(faulty))
        if codes[row] in WKB_TYPES:
            raise not_points(cells.place(row), column, WKB_TYPES[codes[row]])
        cells.refuse(faulty, column, f"which is not a point in WKB; mend it, {_OR_SKIP}")
    return points, faulty


def _convert(coordinates: Floats, crs: str) -> None:
    """Turn y and x into latitude and longitude, in place. PROJ gives infinity where it fails."""
    given = ~np.isnan(coordinates[:2]).any(axis=0)
    y, x = coordinates[:2, given]
    coordinates[:2] = np.nan
    coordinates[1, given], coordinates[0, given] = to_degrees(crs).transform(x, y)


def _out_of_range(coordinates: Floats, cells: Cells, axes: Axes, strict: bool) -> Bools:
    latitude, longitude = coordinates[:2]
    bad_latitude = (latitude < -90) | (latitude > 90)
    faulty = bad_latitude | (longitude < -180) | (longitude > 360)
    if not (strict and faulty.any()):
        return faulty
    row = int(np.argmax(faulty))
    if axes.crs is not None:
        rule = "which its CRS puts nowhere on the Earth; check --crs"
    elif not bad_latitude[row]:
        rule = "and a longitude is from -180 to 360; mend it"
    elif abs(latitude[row]) <= 360 and not (np.abs(longitude) > 90).any():
        rule = "and a latitude is from -90 to 90; if the two are swapped, say so with "
        rule += "--lat-column and --lon-column"
    elif abs(latitude[row]) > 1000:
        rule = "and a latitude is from -90 to 90; if these are metres, give their --crs"
    else:
        rule = "and a latitude is from -90 to 90; mend it"
    if axes.geometry is not None:
        point = f"latitude {latitude[row]:g}, longitude {longitude[row]:g}"
        raise MlpmdsError(f"{cells.place(row)}: the point is at {point}, {rule}, {_OR_SKIP}")
    cells.refuse(faulty, axes.columns[0 if bad_latitude[row] else 1], f"{rule}, {_OR_SKIP}")


def read_weights(cells: Cells, column: str, located: Bools, read: ReadOptions) -> Floats:
    """(n,) weights, 0 for a row that has no coordinates."""
    weights = np.where(located, cells.numbers(column)[0], 0)
    if (weights < 0).any():
        cells.refuse(weights < 0, column, "and a weight cannot be negative")
    unknown = ~np.isfinite(weights)
    if unknown.any() and read.on_invalid == "fail":
        rule = "and a weight must be a number; give --on-invalid null to count such rows as zero"
        cells.refuse(unknown, column, rule)
    weights[unknown] = 0
    return weights


def read_extra(cells: Cells, column: str, read: ReadOptions) -> Floats:
    values, faulty = cells.numbers(column)
    if faulty.any() and read.on_invalid == "fail":
        cells.refuse(faulty, column, f"which is not a plain number; mend it, {_OR_SKIP}")
    return values


def join_batches(batches: Sequence[PointBatch]) -> PointBatch:
    """One or more batches, end to end."""
    first = batches[0]
    if len(batches) == 1:
        return first
    weights = [batch.weights for batch in batches if batch.weights is not None]
    return PointBatch(
        None if first.table is None else pa.concat_tables(batch.table for batch in batches),
        np.concatenate([batch.coordinates for batch in batches], axis=1),
        np.concatenate(weights) if weights else None,
        {name: np.concatenate([batch.extra[name] for batch in batches]) for name in first.extra},
        np.concatenate([batch.usable for batch in batches]),
        sum((batch.counts for batch in batches), RowCounts()),
    )
