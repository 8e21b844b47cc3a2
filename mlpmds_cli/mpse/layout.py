"""One view's distance matrix as keypoints, and which of them its visible pairs pin down."""

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.mds.classical import classical_mds
from mlpmds_cli.mds.lbfgs import minimize
from mlpmds_cli.mpse.bundle import EXACT
from mlpmds_cli.mpse.stress import StoredPairs

_LANDMARKS = 128
_SEEDS_TRIED = 8


def lay_out(distances: Floats, dim: int) -> Floats:
    """(dim, m) points with these distances, turned or mirrored in some way."""
    count = len(distances)
    if count == 0:
        return np.zeros((dim, 0))
    landmarks = _far_apart(distances)
    rows = distances[landmarks]
    hidden = np.isnan(distances).any()
    if hidden:
        rows = np.where(np.isnan(rows), _shortest_paths(distances, landmarks), rows)
    placed = classical_mds(rows[:, landmarks], dim)[0]
    squares = np.square(rows) - np.square(rows[:, landmarks]).mean(axis=1, keepdims=True)
    points = np.linalg.pinv(placed.T) @ squares / -2
    if not hidden:
        return points

    pairs, partners = StoredPairs(distances[None]), np.isfinite(distances).sum(axis=1)

    def evaluate(x: Floats) -> tuple[float, Floats]:
        sums, gradient = pairs(x)
        return sums[0] / 2, gradient

    enough = EXACT * pairs.totals[0]
    return minimize(evaluate, points, lambda pull: pull / partners, enough=enough).x


def _far_apart(distances: Floats) -> list[int]:
    """Landmarks by max-min, so that no part of the view goes without."""
    chosen, nearest = [], np.full(len(distances), np.inf)
    for _ in range(min(len(distances), _LANDMARKS)):
        chosen.append(int(nearest.argmax()))
        nearest = np.fmin(nearest, distances[chosen[-1]])
        nearest[chosen[-1]] = -1
    return chosen


def _shortest_paths(distances: Floats, sources: list[int]) -> Floats:
    """(sources, m) lengths of the paths over visible pairs; the longest where there is none."""
    from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

    paths = dijkstra(csgraph_from_dense(distances, null_value=np.inf), indices=sources)
    return np.minimum(paths, paths[np.isfinite(paths)].max())


def pinned_points(distances: Floats, dim: int) -> Bools:
    """(m,) the largest set found in which each point has `dim` + 1 visible pairs to earlier ones.

    Fewer pairs leave a point, or a whole part of the view, free to swing or to flip over.
    """
    visible = np.isfinite(distances)
    if visible.all():
        return np.ones(len(distances), bool)
    best = np.zeros(len(distances), bool)
    for first in np.argsort(-visible.sum(axis=1), kind="stable")[:_SEEDS_TRIED]:
        if not best[first]:
            best = max(best, _grown(visible, int(first), dim), key=np.count_nonzero)
    return best


def _grown(visible: Bools, first: int, dim: int) -> Bools:
    pinned, links = np.zeros(len(visible), bool), np.zeros(len(visible), int)
    fresh = np.array([first])
    while fresh.size:
        pinned[fresh] = True
        links += visible[fresh].sum(axis=0)
        count = np.count_nonzero(pinned)
        fresh = np.flatnonzero(~pinned & (links >= min(count, dim + 1)))
        if count <= dim and fresh.size:  # the first few must all see each other
            fresh = fresh[[visible[np.ix_(fresh, fresh)].sum(axis=1).argmax()]]
    return pinned
