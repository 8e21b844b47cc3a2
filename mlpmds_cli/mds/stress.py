"""An objective and its gradient, summed over all pairs.

Both classes here are called with (dim, n) positions in the space's unit. They return the mean
loss of a pair drawn by weight, and each point's pull: the mean over its partners of half the
loss's gradient. The objective's gradient is four times a point's share times its pull.
"""

from collections.abc import Callable

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.distances import Points, Space, block_rows, blur_of
from mlpmds_cli.threads import ordered_map

Stress = Callable[[Floats], tuple[float, Floats]]
Advance = Callable[[int], None]

# Up to here NumPy finishes before numba has loaded, and the distances take at most 32 MB.
MOST_STORED = 4000
# Up to here double precision costs no time that anyone would notice.
MOST_DOUBLE = 600
_STRIP_ROWS = 256


def ignore(pairs: int) -> None:
    """The `Advance` of a caller that shows no progress."""


def stress_of(
    space: Space, shares: Floats, objective: int, jobs: int | None = 1, advance: Advance = ignore
) -> Stress:
    """The faster way to evaluate an objective for this many points; `shares` sum to one."""
    if isinstance(space, Points) and len(space) > MOST_STORED:
        return StreamedStress(space, shares, objective, jobs, advance)
    return StoredStress(space, shares, objective)


def for_all_pairs(space: Space) -> Space:
    """The space in the form that gives all its distances soonest."""
    return space.compiled() if isinstance(space, Points) and len(space) > MOST_STORED else space


class StoredStress:
    """Keeps the upper triangle of the distances, in blocks."""

    def __init__(
        self, space: Space, shares: Floats, objective: int, dtype: type | None = None
    ) -> None:
        self._dtype = dtype or (np.float64 if len(space) <= MOST_DOUBLE else space.precision)
        self._shares: Floats = shares.astype(self._dtype)
        self._objective = objective
        self._blur = blur_of(space, self._dtype)
        self._blocks: list[tuple[slice, Floats]] = []
        start = 0
        while start < len(space):
            rows = slice(start, start + block_rows(len(space) - start))
            self._blocks.append((rows, space.distances(rows, slice(start, None), self._dtype)))
            start = rows.stop

    def __call__(self, positions: Floats) -> tuple[float, Floats]:
        positions = np.ascontiguousarray(positions, self._dtype)
        moments = np.vstack([positions * self._shares, self._shares])
        sums, total = np.zeros(moments.shape), 0.0
        for rows, true in self._blocks:
            columns = slice(rows.start, None)
            on_map = np.sqrt(
                squared_lengths(positions[:, rows, None] - positions[:, None, columns])
            )
            losses, forces = pairs.force(self._objective, on_map, true, self._blur)
            # The block's square end holds each of its pairs twice.
            losses[:, : len(true)] *= 0.5
            forces[:, : len(true)] *= 0.5
            total += 2 * float(self._shares[rows] @ losses @ self._shares[columns])
            sums[:, rows] += moments[:, columns] @ forces.T
            sums[:, columns] += moments[:, rows] @ forces
        return total, positions * sums[-1] - sums[:-1]


class StreamedStress:
    """Computes each distance when it is needed, so memory is linear in the points."""

    def __init__(
        self,
        points: Points,
        shares: Floats,
        objective: int,
        jobs: int | None,
        advance: Advance = ignore,
    ) -> None:
        self._vectors = np.ascontiguousarray(points.vectors, np.float32)
        self._equator = np.float32(points.centre[-1, 0])
        self._problem = shares.astype(np.float32), points.metric, objective
        self._blur, self._jobs = blur_of(points, np.float32), jobs
        self._kernel, self._advance = pairs.compiled_strip(), advance

    def __call__(self, positions: Floats) -> tuple[float, Floats]:
        arguments = self._vectors, self._equator, np.ascontiguousarray(positions, np.float32)

        def strip(start: int) -> tuple[float, Floats]:
            pulls, stop = np.zeros(positions.shape), start + _STRIP_ROWS
            return self._kernel(*arguments, *self._problem, self._blur, start, stop, pulls), pulls

        # Fixed strips, summed in order, give the same bits on any number of threads.
        total, pulls = 0.0, np.zeros(positions.shape)
        starts = range(0, positions.shape[1], _STRIP_ROWS)
        strips = ordered_map(strip, starts, self._jobs)
        for start, (strip_total, strip_pulls) in zip(starts, strips, strict=True):
            self._advance(_STRIP_ROWS * (starts.stop - start))
            total += 2 * strip_total
            pulls += strip_pulls
        return total, pulls
