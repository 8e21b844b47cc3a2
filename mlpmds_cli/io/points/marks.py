"""Values that stand for "none": fill values, and Movebank's marks of an outlier."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.formats.numbers import FALSE, TRUE
from mlpmds_cli.io.points.cells import TableCells
from mlpmds_cli.io.points.names import all_words, once_a_header

# netCDF fills with 9.97e36, and rasters with the largest float.
HUGE = 1e30
INTEGER_LIMITS = (2.0**31 - 1, 2.0**32 - 1, 2.0**63, 2.0**64)
_FILLS = (
    *(-999, -999.9, -999.99, -9999, -9999.9, -99999, -999999, -32767, -32768),
    *(1 - 2.0**31, -(2.0**31), -(2.0**63), *INTEGER_LIMITS, 1e20, float(np.float32(1e20))),
)
_MOVEBANK = {"location lat", "individual local identifier", "tag local identifier"}


def fill_values(values: Floats) -> Bools:
    """(n,) true for a huge value, and for a customary one over twice as far out as any other."""
    low, high = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
    if max(-low, high) < HUGE and low not in _FILLS and high not in _FILLS:
        return np.zeros(len(values), bool)
    huge, customary = np.abs(values) >= HUGE, np.isin(values, _FILLS)
    others = values[~(huge | customary | np.isnan(values))]
    far = (values < 2 * others.min(initial=0)) | (values > 2 * others.max(initial=0))
    return huge | (customary & far)


def filled_pair(y: Floats, x: Floats) -> Bools:
    """(n,) true where both hold the same customary mark, which in metres would be a place."""
    same = y == x
    same[same] = np.isin(y[same], _FILLS)
    return np.asarray(same)


class OutlierMarks(NamedTuple):
    """Movebank's columns `visible`, `*-marked-outlier` and `manually-marked-valid`."""

    visible: tuple[str, ...] = ()
    outlier: tuple[str, ...] = ()
    valid: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.visible, *self.outlier, *self.valid)

    def read(self, cells: TableCells) -> Bools:
        """(n,) true for an outlier. As in Movebank, "valid" overrules the marks of an outlier."""
        marked = np.zeros(len(cells.table), bool)
        for column in self.outlier:
            marked |= cells.say(column, TRUE)
        for column in self.valid:
            marked &= ~cells.say(column, TRUE)
        for column in self.visible:
            marked |= cells.say(column, FALSE)
        return marked


NO_MARKS = OutlierMarks()


@once_a_header
def find_marks(names: Sequence[str]) -> OutlierMarks:
    """`visible` is too common a word to count outside a table of Movebank's."""
    plain = {name: " ".join(all_words(name)) for name in names}
    outlier = tuple(name for name in names if plain[name].endswith("marked outlier"))
    movebank = outlier or _MOVEBANK.intersection(plain.values())
    return OutlierMarks(
        tuple(name for name in names if movebank and plain[name] == "visible"),
        outlier,
        tuple(name for name in names if plain[name] == "manually marked valid"),
    )
