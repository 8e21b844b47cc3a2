"""Rows of a table as points: filtered, checked and counted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.formats.columns import conform, to_arrow
from mlpmds_cli.io.points.cells import OR_SKIP, TableCells
from mlpmds_cli.io.points.marks import HUGE
from mlpmds_cli.results import Counts
from mlpmds_cli.units import format_count

if TYPE_CHECKING:
    from mlpmds_cli.shapes.edges import Shapes


@dataclass(frozen=True)
class RowCounts(Counts):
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
    Rows of lines and polygons have `shapes`, and coordinates only to say that they have one.
    """

    table: pa.Table | None
    coordinates: Floats
    weights: Floats | None
    extra: dict[str, Floats]
    usable: Bools
    counts: RowCounts
    other_ends: tuple["PointBatch", ...] = ()
    shapes: "Shapes | None" = None

    @property
    def ends(self) -> tuple["PointBatch", ...]:
        """The batch for each of a row's places. Only the first has the table and the counts."""
        return (self, *self.other_ends)

    def rows(self, start: int, stop: int) -> "PointBatch":
        """Some rows of points. The counts of each kind of row go with the first ones."""
        counts, rows = self.counts if start == 0 else RowCounts(), slice(start, stop)
        return PointBatch(
            # A slice would hold the whole table, and a writer would take it for that large.
            self.table and self.table.take(to_arrow(np.arange(start, stop))),
            self.coordinates[:, rows],
            None if self.weights is None else self.weights[rows],
            {name: values[rows] for name, values in self.extra.items()},
            self.usable[rows],
            replace(counts, rows=stop - start, rows_read=stop - start),
            tuple(end.rows(start, stop) for end in self.other_ends),
        )

    def geometry(self) -> "Shapes":
        """The shapes, or the places as points: a folder may have files of both."""
        import shapely

        from mlpmds_cli.shapes.edges import Shapes

        if self.shapes is not None:
            return self.shapes
        points = shapely.points(*self.coordinates[1::-1])
        points[np.isnan(self.coordinates[0])] = None
        return Shapes(points)


def read_weights(cells: TableCells, column: str, located: Bools) -> Floats:
    """(n,) weights, 0 for a row that has no coordinates."""
    weights = np.where(located, cells.numbers(column)[0], 0)
    if (weights < 0).any():
        cells.refuse(weights < 0, column, "and a weight cannot be negative")
    unknown = ~(weights < HUGE)
    if unknown.any() and cells.strict:
        rule = f"and a weight must be a number under {HUGE:g}; mend it or scale the column down, "
        rule += "or give `on_invalid=null` to count such rows as zero"
        cells.refuse(unknown, column, rule)
    weights[unknown] = 0
    return weights


def read_extra(cells: TableCells, column: str) -> Floats:
    values, faulty = cells.numbers(column)
    if faulty.any() and cells.strict:
        cells.refuse(faulty, column, f"which is not a plain number; mend it, {OR_SKIP}")
    return values


def join_batches(batches: Sequence[PointBatch], carry: pa.Schema | None) -> PointBatch:
    """One or more batches end to end, with the carried columns in exactly these types."""
    first, weights = batches[0], [batch.weights for batch in batches if batch.weights is not None]
    tables = (conform(batch.table, carry, exactly=True) for batch in batches)
    return PointBatch(
        None if carry is None else pa.concat_tables(tables),
        np.concatenate([batch.coordinates for batch in batches], axis=1),
        np.concatenate(weights) if weights else None,
        {name: np.concatenate([batch.extra[name] for batch in batches]) for name in first.extra},
        np.concatenate([batch.usable for batch in batches]),
        sum((batch.counts for batch in batches), RowCounts()),
    )


def join_rows(batches: Sequence[PointBatch], carry: pa.Schema | None) -> PointBatch:
    """`join_batches` for rows that may have several places."""
    first, *others = zip(*(batch.ends for batch in batches), strict=True)
    other_ends = tuple(join_batches(end, None) for end in others)
    return replace(join_batches(first, carry), other_ends=other_ends)
