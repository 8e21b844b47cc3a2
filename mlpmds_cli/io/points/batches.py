"""Rows of a table as points: filtered, checked and counted."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.formats.parquet.geoparquet import WKB_TYPES, decode_points
from mlpmds_cli.io.points.axes import Axes, not_points
from mlpmds_cli.io.points.cells import OR_SKIP, TableCells
from mlpmds_cli.io.points.datum import convert, misplaced, source_crs
from mlpmds_cli.io.points.marks import HUGE, fill_values
from mlpmds_cli.units import format_count


@dataclass(frozen=True)
class RowCounts:
    """How many rows pass the filter, how many were read, and how many were of each kind."""

    rows: int = 0
    rows_read: int = 0
    rows_filtered_out: int = 0
    rows_without_coordinates: int = 0
    rows_invalid: int = 0
    rows_at_zero: int = 0
    rows_zero_weight: int = 0
    rows_marked_outlier: int = 0
    lines_skipped: int = 0

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    def describe(self) -> str:
        """`1,986 rows (3 without coordinates, 1 at 0/0)`."""
        kinds = {
            "without coordinates": self.rows_without_coordinates,
            "invalid": self.rows_invalid,
            "at 0/0": self.rows_at_zero,
            "of zero weight": self.rows_zero_weight,
            f"marked outlier{'s' * (self.rows_marked_outlier > 1)}": self.rows_marked_outlier,
            "more filtered out": self.rows_filtered_out,
            f"other line{'s' * (self.lines_skipped > 1)} skipped": self.lines_skipped,
        }
        notes = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        return format_count(self.rows, "row") + (f" ({notes})" if notes else "")


@dataclass(frozen=True)
class PointBatch:
    """The n rows of a piece that pass the filter.

    `coordinates` is (P, n), all NaN for a row that has none or invalid ones. `usable` marks the
    rows to learn from or score: they have coordinates, and are not at 0/0 or marked as outliers.
    """

    table: pa.Table | None
    coordinates: Floats
    weights: Floats | None
    extra: dict[str, Floats]
    usable: Bools
    counts: RowCounts


@dataclass(frozen=True)
class Places:
    """`parsed` are the coordinate columns as numbers; the rest is as in a `PointBatch`."""

    parsed: dict[str, Floats]
    coordinates: Floats
    located: Bools
    at_zero: Bools
    outlier: Bools


def read_places(cells: TableCells, axes: Axes, unchecked: Collection[str] = ()) -> Places:
    """Each row's coordinates. The `unchecked` columns may hold fill values."""
    parsed = {column: cells.finite(column, axes.in_degrees(column)) for column in axes.columns}
    for column in axes.measures:
        if column not in unchecked:
            rule = "which is a fill value or too large to measure with; empty the cell"
            cells.reject(fill_values(parsed[column]), column, rule)
    # A row that is invalid already may overflow.
    with np.errstate(over="ignore", invalid="ignore"):
        rows = [each.read(parsed[each.columns[0]], cells) for each in axes.notations]
    if axes.geometry is not None:
        rows = [*_read_geometry(cells, axes.geometry)[::-1], *rows]
    coordinates = np.stack(rows)
    at_zero = np.zeros_like(cells.invalid)
    if axes.earth:
        np.nan_to_num(coordinates[2:], copy=False)  # a place with no altitude is at sea level
        at_zero = (coordinates[0] == 0) & (coordinates[1] == 0)
        if axes.crs is not None:
            coordinates[:2] = _converted(coordinates[:2], cells, axes, axes.crs)
        cells.invalid[_out_of_range(coordinates, cells, axes)] = True
    located = ~(cells.invalid | np.isnan(coordinates).any(axis=0))
    if not located.all():
        coordinates[:, ~located] = np.nan
    outlier = axes.marks.read(cells) & located & ~at_zero
    return Places(parsed, coordinates, located, at_zero & located, outlier)


def _read_geometry(cells: TableCells, column: str) -> Floats:
    points, codes = decode_points(cells.table[column])
    faulty = codes != 1
    if cells.strict and faulty.any() and codes[row := int(np.argmax(faulty))] in WKB_TYPES:
        raise not_points(cells.place(row), column, WKB_TYPES[codes[row]])
    cells.reject(faulty, column, "which is not a point in WKB; mend it")
    return points


def _converted(written: Floats, cells: TableCells, axes: Axes, crs: str) -> Floats:
    """Latitude and longitude of (2, n) y and x, which must be about where their CRS is for."""
    places = convert(written, crs)
    swapped, far = misplaced(written, places, crs)
    outside = f"far outside the area of {source_crs(crs).name[:80]}"
    if axes.geometry is None:
        north, east = axes.columns[:2]
        rule = f"{outside}, and with x and y swapped it is inside; if {east} is the northing, "
        rule += f"give `lat_column` {east} `lon_column` {north}"
        _reject_places(swapped, places, cells, rule)
        rule = f"{outside}; check `crs` and the unit (a PROJ string has no area, and is trusted)"
        _reject_places(far & np.isfinite(places[0]), places, cells, rule)
    else:  # a geometry's CRS is seldom a guess, and a program may project the world into it
        rule = f"{outside}, and with x and y swapped it is inside; swap them"
        _reject_places(swapped & (2 * swapped.sum() > len(swapped)), places, cells, rule)
    return places


def _reject_places(faulty: Bools, places: Floats, cells: TableCells, rule: str) -> None:
    if cells.strict and faulty.any():
        row = int(np.argmax(faulty))
        point = f"latitude {places[0, row]:g}, longitude {places[1, row]:g}"
        raise MlpmdsError(f"{cells.place(row)}: the point is at {point}, {rule}, {OR_SKIP}")
    cells.invalid[faulty] = True


def _out_of_range(coordinates: Floats, cells: TableCells, axes: Axes) -> Bools:
    latitude, longitude = coordinates[:2]
    bad_latitude = (latitude < -90) | (latitude > 90)
    faulty = bad_latitude | (longitude < -180) | (longitude > 360)
    if not (cells.strict and faulty.any()):
        return faulty
    row = int(np.argmax(faulty))
    if axes.crs is not None:
        rule = "which its CRS puts nowhere on the Earth; check `crs`"
    elif not bad_latitude[row]:
        rule = "and a longitude is from -180 to 360; mend it"
    elif abs(latitude[row]) <= 360 and not (np.abs(longitude) > 90).any():
        rule = "and a latitude is from -90 to 90; if the two are swapped, say so with "
        rule += "`lat_column` and `lon_column`"
    elif abs(latitude[row]) > 1000:
        rule = "and a latitude is from -90 to 90; if these are metres, give their `crs`"
    else:
        rule = "and a latitude is from -90 to 90; mend it"
    if axes.geometry is not None:
        _reject_places(faulty, coordinates, cells, rule)
    axis = 0 if bad_latitude[row] else 1
    if (
        axes.crs is None
        and coordinates[axis, row] != cells.numbers(axes.columns[axis], True)[0][row]
    ):
        rule = f"which by the header is {coordinates[axis, row]:g} degrees, {rule}"
    cells.refuse(faulty, axes.columns[axis], f"{rule}, {OR_SKIP}")


def read_weights(cells: TableCells, column: str, located: Bools) -> Floats:
    """(n,) weights, 0 for a row that has no coordinates."""
    weights = np.where(located, cells.numbers(column)[0], 0)
    if (weights < 0).any():
        cells.refuse(weights < 0, column, "and a weight cannot be negative")
    unknown = ~(weights < HUGE)
    if unknown.any() and cells.strict:
        rule = f"and a weight must be a number under {HUGE:g}; mend it or scale the column down, "
        rule += "or give `on_invalid` null to count such rows as zero"
        cells.refuse(unknown, column, rule)
    weights[unknown] = 0
    return weights


def read_extra(cells: TableCells, column: str) -> Floats:
    values, faulty = cells.numbers(column)
    if faulty.any() and cells.strict:
        cells.refuse(faulty, column, f"which is not a plain number; mend it, {OR_SKIP}")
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
