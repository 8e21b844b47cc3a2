"""An objective and its gradient, summed over all pairs.

A `Loss` is called with (dim, n) positions x in the distances' unit. With weights w that sum to one,
it gives  L = sum_ij w_i w_j r_ij²  and each point's  g_i = sum_j w_j r_ij dr_ij/dx_i,  so that
dL/dx_i = 4 w_i g_i.
"""

from collections.abc import Callable

import numpy as np

from mlpmds_cli.arrays import Floats, row_blocks, squared_lengths
from mlpmds_cli.mds.distances import MOST_STORED, Distances, VectorDistances, epsilon_of
from mlpmds_cli.mds.kernels import loss_and_factor, strip_kernel
from mlpmds_cli.mds.objectives import Objective
from mlpmds_cli.progress import progress
from mlpmds_cli.threads import ordered_map

Loss = Callable[[Floats], tuple[float, Floats]]

# Up to here double precision costs no time that anyone would notice.
MOST_DOUBLE = 600
_STRIP_ROWS = 256


def loss_of(
    distances: Distances, weights: Floats, objective: Objective, jobs: int | None = 1
) -> Loss:
    """The faster way to evaluate an objective for this many points."""
    if isinstance(distances, VectorDistances) and len(distances) > MOST_STORED:
        return StreamedLoss(distances, weights, objective, jobs)
    return StoredLoss(distances, weights, objective)


class StoredLoss:
    """Keeps the upper triangle of the distances, in blocks."""

    def __init__(
        self, distances: Distances, weights: Floats, objective: Objective, dtype: type | None = None
    ) -> None:
        count = len(distances)
        self._dtype = dtype or (np.float64 if count <= MOST_DOUBLE else distances.precision)
        self._weights: Floats = weights.astype(self._dtype)
        self._residual, self._epsilon = objective.residual, epsilon_of(distances, self._dtype)
        self._blocks: list[tuple[slice, Floats]] = []
        start = 0
        while start < count:
            rows = slice(start, start + row_blocks(count - start, count - start)[0].stop)
            self._blocks.append((rows, distances.block(rows, slice(start, None), self._dtype)))
            start = rows.stop

    def __call__(self, positions: Floats) -> tuple[float, Floats]:
        positions = np.ascontiguousarray(positions, self._dtype)
        moments = np.vstack([positions * self._weights, self._weights])
        sums, total = np.zeros(moments.shape), 0.0
        for rows, true in self._blocks:
            columns = slice(rows.start, None)
            gaps = positions[:, rows, None] - positions[:, None, columns]
            on_map = np.sqrt(squared_lengths(gaps))
            residuals, slopes = self._residual(on_map, true, self._epsilon)
            losses, factors = loss_and_factor(residuals, slopes, on_map, self._epsilon)
            # The block's square end holds each of its pairs twice.
            losses[:, : len(true)] *= 0.5
            factors[:, : len(true)] *= 0.5
            total += 2 * float(self._weights[rows] @ losses @ self._weights[columns])
            sums[:, rows] += moments[:, columns] @ factors.T
            sums[:, columns] += moments[:, rows] @ factors
        return total, positions * sums[-1] - sums[:-1]


class StreamedLoss:
    """Computes each distance when it is needed, so memory is linear in the points."""

    def __init__(
        self, distances: VectorDistances, weights: Floats, objective: Objective, jobs: int | None
    ) -> None:
        self._vectors = np.ascontiguousarray(distances.vectors, np.float32)
        self._equator = np.float32(distances.centre[-1, 0])
        self._weights, self._epsilon = weights.astype(np.float32), epsilon_of(distances, np.float32)
        self._kernel = strip_kernel(type(distances).formula, objective.residual)
        self._jobs, self._passes = jobs, 0

    def __call__(self, positions: Floats) -> tuple[float, Floats]:
        single = np.ascontiguousarray(positions, np.float32)
        arguments = self._vectors, self._equator, single, self._weights, self._epsilon

        def strip(start: int) -> tuple[float, Floats]:
            gradients = np.zeros(positions.shape)
            return self._kernel(*arguments, start, start + _STRIP_ROWS, gradients), gradients

        # Fixed strips, summed in order, give the same bits on any number of threads.
        total, gradients = 0.0, np.zeros(positions.shape)
        starts = range(0, positions.shape[1], _STRIP_ROWS)
        pairs = [_STRIP_ROWS * (starts.stop - each) for each in starts]
        self._passes += 1
        with progress(f"MDS, pass {self._passes}", sum(pairs), "pairs") as advance:
            for done, (loss, more) in zip(
                pairs, ordered_map(strip, starts, self._jobs), strict=True
            ):
                advance(done)
                total += 2 * loss
                gradients += more
        return total, gradients
