"""`eval` with a reference: read another map of the same rows beside the first."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.artifacts.maps import MapTable, end_to_end, open_map
from mlpmds_cli.io.formats.columns import to_numpy
from mlpmds_cli.settings import ReadOptions

_SAME_ROWS = "a reference must hold the same rows in the same order"
# Another tool may have rounded the coordinates.
_ROUNDING = 1e-3


class Reference:
    """Its positions are map_x and map_y, or failing those the `columns`."""

    def __init__(self, path: str, read: ReadOptions, columns: tuple[str, ...]) -> None:
        file = open_map(path, read, columns)
        if replace(file, columns=()).added_column("map_x"):
            file = replace(file, columns=())
        named = [*read.features, *filter(None, (read.lat_column, read.lon_column))]
        if not all(map(file.column, named)):
            read = ReadOptions(where=read.where, encoding=read.encoding)
        self.file = file
        self.read = replace(read, weight_column=None, alt_column=None, on_invalid="null")

    def beside(
        self, tables: Iterable[MapTable], labelled: bool
    ) -> Iterator[tuple[MapTable, Floats]]:
        """Each batch of the map, with the (dim, n) positions of its rows here."""
        name, label = self.file.name, self.file.column("label") if labelled else None
        others = self.file.scan(self.read, [label] if label else [], jobs=1).tables
        ahead, count, matched, wrong = next(others), 0, 0, list[int]()
        for ours in tables:
            count += (size := len(ours.usable))
            while len(ahead.usable) < size and (more := next(others, None)):
                ahead = end_to_end([ahead, more])
            theirs, ahead = ahead.sliced(slice(size)), ahead.sliced(slice(size, None))
            matched += len(theirs.usable)
            if matched == count and not wrong:
                different = _different_rows(ours, theirs, places=not self.read.features)
                wrong = (count - size + 1 + np.flatnonzero(different)[:1]).tolist()
                yield ours, np.where(theirs.placed, theirs.positions, np.nan)
        total = matched + len(ahead.usable) + sum(len(each.usable) for each in others)
        if total != count:
            raise MlpmdsError(f"{name} has {total:,} rows and the map {count:,}; {_SAME_ROWS}")
        for row in wrong:
            raise MlpmdsError(f"row {row:,} of {name} is not the map's row {row:,}; {_SAME_ROWS}")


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
