"""The unit of a map whose positions may not be metres, from (2, n) places and their positions."""

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.quality.spaces import Earth, Space

_ROWS = 300
# More than detours, or the flattening of a whole globe, do to most distances; less than feet do.
_MOST_STRETCH = 2.5


def metres_per_unit(places: Floats, positions: Floats) -> float:
    """The s with the least sum of (s * map distance - true distance)^2."""
    true, mapped = _distances(places, positions)
    return float(mapped @ true / (mapped @ mapped)) if len(true) else 1.0


def could_be_metres(places: Floats, positions: Floats) -> bool:
    """Whether the median pair is about as far apart on the map as it is in metres."""
    true, mapped = _distances(places, positions)
    return not len(true) or bool(1 / _MOST_STRETCH < np.median(true / mapped) < _MOST_STRETCH)


def _distances(places: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """Geodesics and map distances between some evenly spaced rows, where neither is zero."""
    count = places.shape[1]
    rows = np.linspace(0, count - 1, min(count, _ROWS)).astype(int)
    first, second = np.triu_indices(len(rows), 1)
    true = Earth(places[:, rows], jobs=1).distances(first, second)
    mapped = Space(positions[:, rows], jobs=1).distances(first, second)
    apart = (true > 0) & (mapped > 0)
    return true[apart], mapped[apart]
