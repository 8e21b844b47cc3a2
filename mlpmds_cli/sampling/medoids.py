"""The medoid of each cluster, without measuring all its pairs.

The summed distance to a cluster's points is convex, so its slope at one point gives a lower bound
for every other. A few dozen such bounds rule out all but the best, even of millions.
"""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.jit import allow_in_kernels, kernel

# Only points that nearly tie, as on a ring, need more; the best found by then is taken.
_MOST_TRIALS = 200
# A smaller gain is rounding, which must not decide between points that tie.
_GAIN = 1 - 1e-10


def medoids(vectors: Floats, weights: Floats, clusters: Ints) -> Ints:
    """For each cluster from 0, the index of its point with the least weighted sum of distances.

    `vectors` are (3, n). Of two that tie, it is the one with the lesser x, whatever their order.
    """
    order = np.argsort(clusters, kind="stable")
    edges = np.concatenate([[0], np.cumsum(np.bincount(clusters))])
    best = np.empty(len(edges) - 1, np.intp)
    x, y, z = vectors.take(order, axis=1)
    _search(x, y, z, weights[order].astype(np.float64), edges, np.zeros(len(order)), best)
    return order[best]


@kernel
def _search(
    x: Floats, y: Floats, z: Floats, weights: Floats, edges: Ints, bounds: Floats, best: Ints
) -> None:
    for cluster in range(len(best)):
        rows = slice(edges[cluster], edges[cluster + 1])
        trial, least = _lowest(x[rows]), np.inf
        for _ in range(_MOST_TRIALS):
            total = _try(x[rows], y[rows], z[rows], weights[rows], trial, bounds[rows])
            if total < least * _GAIN:
                best[cluster], least = edges[cluster] + trial, total
            trial = _lowest(bounds[rows])
            if bounds[rows][trial] >= least * _GAIN:
                break


def _try(x: Floats, y: Floats, z: Floats, weights: Floats, trial: int, bounds: Floats) -> float:
    """The summed distance from one point. It raises `bounds` to the tangent plane there."""
    own_x, own_y, own_z = x[trial], y[trial], z[trial]
    total = slope_x = slope_y = slope_z = 0.0
    for i in range(len(x)):
        gap_x, gap_y, gap_z = own_x - x[i], own_y - y[i], own_z - z[i]
        length = np.sqrt(gap_x * gap_x + gap_y * gap_y + gap_z * gap_z)
        pull = weights[i] / (length + 1e-30)
        total += weights[i] * length
        slope_x += pull * gap_x
        slope_y += pull * gap_y
        slope_z += pull * gap_z
    for i in range(len(x)):
        rise = slope_x * (x[i] - own_x) + slope_y * (y[i] - own_y) + slope_z * (z[i] - own_z)
        bounds[i] = max(bounds[i], total + rise)
    return total


def _lowest(values: Floats) -> int:
    """`np.argmin`, which numba takes a second to compile."""
    found, least = 0, values[0]
    for i in range(len(values)):
        if values[i] < least:
            found, least = i, values[i]
    return found


allow_in_kernels(_try, _lowest)
