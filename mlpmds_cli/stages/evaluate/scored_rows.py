"""From a map's table to the rows that `eval` scores."""

from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, MapTable, parse_flags
from mlpmds_cli.io.artifacts.provenance import recorded_options
from mlpmds_cli.io.formats.columns import as_categories
from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.quality.groups import Groups
from mlpmds_cli.quality.rows import ScoredRows
from mlpmds_cli.quality.truth import (
    EuclideanTruth,
    GeodesicTruth,
    GroundTruth,
    could_be_metres,
    fit_unit,
)
from mlpmds_cli.settings import ReadOptions

_MOST_GROUPS = 1000


def scoring_options(file: MapFile, read: ReadOptions, unweighted: bool) -> ReadOptions:
    """Weights and altitudes are part of what a map was made for, so they carry over."""
    read = file.options(read)
    altitude = None if read.features else recorded_options(file.record).get("alt_column")
    return replace(
        read,
        weight_column=None if unweighted else read.weight_column or _recorded_weights(file),
        alt_column=read.alt_column or (altitude and file.column(altitude)),
    )


def _recorded_weights(file: MapFile) -> str | None:
    names = {record and record.details.get("weight_column") for record in file.records}
    if len({str(name).casefold() for name in names}) > 1:
        raise MlpmdsError(
            f"the maps in {file.name} do not record the same weights; give `weight_column` or "
            "`unweighted`"
        )
    return file.detail("weight_column")


def _ground_truth(
    file: MapFile, table: MapTable, read: ReadOptions, jobs: int | None
) -> GroundTruth:
    coordinates = table.of_shown(table.coordinates)
    if read.features:
        return EuclideanTruth(coordinates, jobs)
    if file.is_recorded and file.detail("metric") == "measured":
        raise MlpmdsError(f"{file.name} is a map of measured distances; give some as `distances`")
    if file.in_metres:
        return GeodesicTruth(coordinates, jobs, metric=file.detail("metric"))
    return GeodesicTruth(coordinates, jobs, _own_unit(file, table))


def _own_unit(file: MapFile, table: MapTable) -> float | None:
    """For a map of a matrix or of features that is held against places, the metres to its unit.

    A table without a record is known for one of ours by its columns, and for such a map by its
    scale.
    """
    rows = table.of_shown(table.coordinates), table.of_shown(table.positions)
    if file.in_metres is False:
        return fit_unit(*rows)
    if file.columns or could_be_metres(*rows):
        return None
    if file.added_column("in_domain"):
        raise MlpmdsError(
            f"{file.name} is no map of {list_names(table.axes)} in metres; name the columns that "
            "it was made from with `features`, or with `lat_column` and `lon_column`; or name its "
            "positions with `x_column` and `y_column` to score it all the same; or give "
            "measured `distances`"
        )
    return fit_unit(*rows) if file.column("label") else None


def read_for_scoring(
    file: MapFile, read: ReadOptions, jobs: int | None, by: str | None = None
) -> MapTable:
    """The table with any column `by`, and its `in_domain` or, without coordinates, its labels."""
    carried = file.added_column("in_domain") if file.has_coordinates(read) else file.column("label")
    table = file.read(read, list(dict.fromkeys(filter(None, (by, carried)))), jobs)
    weights = table.shown if table.weights is None else table.of_shown(table.weights)
    if np.count_nonzero(weights) < 2:
        raise MlpmdsError(
            f"{file.name} has {table.counts.describe()}, and a distance needs two that have "
            "coordinates, a position and a weight"
        )
    return table


def scored_rows(
    file: MapFile, table: MapTable, read: ReadOptions, reference: Floats | None, jobs: int | None
) -> ScoredRows:
    """The rows with coordinates and a position. A `reference` must place them all to be scored."""
    weights = np.broadcast_to(1.0, int(np.count_nonzero(table.shown)))
    if table.weights is not None:  # scaled, so that their products cannot overflow
        weights = table.of_shown(table.weights) / table.weights.max()
    flags = file.added_column("in_domain")
    inside = parse_flags(table.carried.select([flags]), file.name) if flags else table.shown
    reference = None if reference is None else table.of_shown(reference)
    return ScoredRows(
        _ground_truth(file, table, read, jobs),
        table.of_shown(table.positions),
        weights,
        table.of_shown(inside),
        table.of_shown(table.row_numbers),
        reference if reference is not None and np.isfinite(reference).all() else None,
    )


def groups_of(table: MapTable, by: str) -> Groups:
    """The shown rows, grouped by their values in a carried column."""
    codes, names = as_categories(table.carried[by], by)
    codes = table.of_shown(codes)
    if (count := np.count_nonzero(np.bincount(codes))) > _MOST_GROUPS:
        raise MlpmdsError(f"{by} has {count:,} different values, and `by` takes {_MOST_GROUPS:,}")
    return Groups(codes, names)


def not_scored(table: MapTable, read: ReadOptions) -> dict[str, int]:
    """How many rows are left out for each reason."""
    counts = table.counts
    return {
        "without_coordinates": counts.rows_without_coordinates,
        "invalid": counts.rows_invalid,
        "at_zero": 0 if read.include_zero else counts.rows_at_zero,
        "marked_as_outliers": counts.rows_marked_outlier,
        "of_zero_weight": counts.rows_zero_weight,
        "without_a_position": int(np.count_nonzero(table.usable & ~table.shown)),
    }
