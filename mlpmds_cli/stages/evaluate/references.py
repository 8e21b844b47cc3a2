"""`eval` with a reference: read another map of the same rows, and compare the two."""

from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapTable, open_map
from mlpmds_cli.io.formats.columns import to_numpy
from mlpmds_cli.quality.reference import MapComparison, compare_maps
from mlpmds_cli.settings import ReadOptions

_SAME_ROWS = "a reference must hold the same rows in the same order"
# Another tool may have rounded the coordinates.
_ROUNDING = 1e-3


def read_reference(
    path: str, ours: MapTable, read: ReadOptions, columns: tuple[str, ...], jobs: int | None
) -> Floats:
    """Its (dim, n) positions: from map_x and map_y, or failing those from `columns`."""
    file = open_map(path, read, columns)
    if replace(file, columns=()).added_column("map_x"):
        file = replace(file, columns=())
    named = [*read.features, *filter(None, (read.lat_column, read.lon_column))]
    if not all(map(file.column, named)):
        read = ReadOptions(where=read.where, encoding=read.encoding)
    read = replace(read, weight_column=None, alt_column=None, on_invalid="null")
    labels = file.column("label") if ours.coordinates is None else None
    theirs = file.read(read, [labels] if labels else [], jobs)
    if len(theirs.usable) != len(ours.usable):
        raise MlpmdsError(
            f"{file.name} has {len(theirs.usable):,} rows and the map {len(ours.usable):,}; "
            + _SAME_ROWS
        )
    different = _different_rows(ours, theirs, places=not read.features)
    if different.any():
        row = np.argmax(different) + 1
        raise MlpmdsError(f"row {row:,} of {file.name} is not the map's row {row:,}; {_SAME_ROWS}")
    return np.where(theirs.placed, theirs.positions, np.nan)


def compare_with(
    ours: MapTable, reference: Floats, pairs: int | None, seed: int, jobs: int | None
) -> MapComparison:
    """RMSE-D and RMSE-DM, on the rows that both maps place."""
    both = ours.shown & np.isfinite(reference).all(axis=0)
    if np.count_nonzero(both) < 2:
        raise MlpmdsError("fewer than two rows have a position in both the map and the reference")
    positions, reference = ours.positions.compress(both, axis=1), reference.compress(both, axis=1)
    return compare_maps(positions, reference, pairs, seed, jobs)


def _different_rows(ours: MapTable, theirs: MapTable, places: bool) -> Bools:
    if ours.coordinates is not None and theirs.coordinates is not None:
        gaps = np.abs(ours.coordinates[:2] - theirs.coordinates[:2])
        if places:
            return np.asarray((np.minimum(gaps, np.abs(360 - gaps)) > _ROUNDING).any(axis=0))
        return np.asarray((gaps > _ROUNDING * (1 + np.abs(ours.coordinates[:2]))).any(axis=0))
    if theirs.carried.num_columns and ours.carried.num_columns:
        first, second = (to_numpy(each.carried.columns[-1]).astype(str) for each in (ours, theirs))
        return first != second
    return np.zeros(1, bool)
