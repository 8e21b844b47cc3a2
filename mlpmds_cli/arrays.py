"""Names for the arrays that pass between modules, and a few reductions of them.

Point sets hold one axis a row, so that each axis is contiguous: coordinates are (2, n) latitude
and longitude in degrees, (3, n) with altitude in metres, or (P, n) features; positions on a map
are (dim, n).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

# Numbers in one block of NumPy work: few enough that its temporaries stay in the cache.
_BLOCK_NUMBERS = 2**16


def row_blocks(rows: int, columns: int = 4) -> list[slice]:
    """Slices that cut work on `columns` numbers for each of `rows` into blocks for the cache."""
    step = max(1, _BLOCK_NUMBERS // max(columns, 1))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def sum_by(groups: Ints, values: Floats | None, count: int = 0) -> Floats:
    """The sum of the values in each group, or of ones; groups are numbered from 0."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def ranges(counts: Ints) -> tuple[Ints, Ints]:
    """Every pair (i, j) with j below `counts[i]`, in order."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]


def squared_lengths(vectors: Floats) -> Floats:
    """Of (k, ...) vectors."""
    return np.einsum("k...,k...->...", vectors, vectors)


def middle(points: Floats) -> Floats:
    """The (k, 1) median of each axis. `np.median` would import numpy.ma, which takes 20 ms."""
    return np.sort(points, axis=1)[:, [points.shape[1] // 2]]
