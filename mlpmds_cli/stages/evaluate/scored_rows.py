"""From a map's table to the rows that `eval` scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapFile, MapTable, parse_flags
from mlpmds_cli.io.artifacts.provenance import recorded_options
from mlpmds_cli.io.points.names import list_names
from mlpmds_cli.quality.score import MappedRows
from mlpmds_cli.quality.spaces import Earth, Space
from mlpmds_cli.quality.unit import could_be_metres, metres_per_unit
from mlpmds_cli.settings import ReadOptions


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


def own_unit(file: MapFile, table: MapTable, read: ReadOptions) -> float | None:
    """For a map of a matrix or of features that is held against places, the metres to its unit.

    A table without a record is known for one of ours by its columns, and for such a map by its
    scale.
    """
    if table.coordinates is None or read.features or file.in_metres:
        return None
    rows = table.of_shown(table.coordinates), table.of_shown(table.positions)
    if file.in_metres is False:
        return metres_per_unit(*rows)
    if file.columns or could_be_metres(*rows):
        return None
    if file.added_column("in_domain"):
        raise MlpmdsError(
            f"{file.name} is no map of {list_names(table.axes)} in metres; name the columns that "
            "it was made from with `features`, or with `lat_column` and `lon_column`; or name its "
            "positions with `x_column` and `y_column` to score it all the same"
        )
    return metres_per_unit(*rows) if file.column("label") else None


def read_for_scoring(file: MapFile, read: ReadOptions, jobs: int | None) -> MapTable:
    """The table with its `in_domain`, or if it has no coordinates, with its labels."""
    carried = file.added_column("in_domain") if file.has_coordinates(read) else file.column("label")
    table = file.read(read, [carried] if carried else [], jobs)
    weights = table.shown if table.weights is None else table.of_shown(table.weights)
    if np.count_nonzero(weights) < 2:
        raise MlpmdsError(
            f"{file.name} has {table.counts.describe()}, and a distance needs two that have "
            "coordinates, a position and a weight"
        )
    return table


def mapped_rows(
    file: MapFile,
    table: MapTable,
    read: ReadOptions,
    reference: Floats | None,
    unit: float | None,
    jobs: int | None,
) -> MappedRows:
    """The rows with coordinates and a position. A `reference` must place them all to be scored."""
    coordinates = table.of_shown(table.coordinates)
    weights = np.broadcast_to(1.0, coordinates.shape[1])
    if table.weights is not None:  # scaled, so that their products cannot overflow
        weights = table.of_shown(table.weights) / table.weights.max()
    inside = parse_flags(table.carried, file.name) if table.carried.num_columns else table.shown
    reference = None if reference is None else table.of_shown(reference)
    return MappedRows(
        Space(coordinates, jobs) if read.features else Earth(coordinates, jobs, unit or 1.0),
        table.of_shown(table.positions),
        weights,
        table.of_shown(inside),
        table.of_shown(np.arange(1, len(inside) + 1, dtype=np.uint32)),
        reference if reference is not None and np.isfinite(reference).all() else None,
        None if read.features or unit else file.detail("metric"),
    )


def describe_rows(table: MapTable, read: ReadOptions, unit: float | None) -> dict[str, Any]:
    """The part of a summary that says what was scored."""
    counts, places = table.counts, table.coordinates is not None and not read.features
    return {
        "unit": "m" if places and unit is None else "",
        "metres_per_unit": (unit or 1.0) if places else None,
        "coordinate_columns": [] if table.coordinates is None else list(table.axes),
        "dim": len(table.positions),
        "weight_column": read.weight_column,
        "rows": counts.rows,
        "not_scored": {
            "without_coordinates": counts.rows_without_coordinates,
            "invalid": counts.rows_invalid,
            "at_zero": 0 if read.include_zero else counts.rows_at_zero,
            "marked_as_outliers": counts.rows_marked_outlier,
            "of_zero_weight": counts.rows_zero_weight,
            "without_a_position": int(np.count_nonzero(table.usable & ~table.shown)),
        },
    }
