"""One view's distance matrix as keypoints, and which of them its visible pairs determine."""

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.mds.classical import classical_mds
from mlpmds_cli.mds.lbfgs import minimize
from mlpmds_cli.mpse.bundle import EXACT
from mlpmds_cli.mpse.stress import MatrixStress
from mlpmds_cli.sampling.maxmin import spread_out

_LANDMARKS = 128
_SEEDS_TRIED = 8


def as_keypoints(distances: Floats, dim: int) -> Floats:
    """(dim, m) points by Landmark MDS: x = -pinv(L') (d^2 - mean d^2) / 2 for landmarks L."""
    count = len(distances)
    if count == 0:
        return np.zeros((dim, 0))
    # A point's distances to some others stand in for its coordinates.
    landmarks = spread_out(np.nan_to_num(distances[:: 1 + count // _LANDMARKS]), _LANDMARKS, [0])[0]
    rows = distances[landmarks]
    hidden = np.isnan(distances).any()
    if hidden:
        rows = np.where(np.isnan(rows), _shortest_paths(distances, landmarks), rows)
    placed = classical_mds(rows[:, landmarks], dim)[0]
    squares = np.square(rows) - np.square(rows[:, landmarks]).mean(axis=1, keepdims=True)
    points = np.linalg.pinv(placed.T) @ squares / -2
    if not hidden:
        return points

    pairs, partners = MatrixStress(distances[None]), np.isfinite(distances).sum(axis=1)

    def evaluate(x: Floats) -> tuple[float, Floats]:
        sums, gradient = pairs(x)
        return sums[0] / 2, gradient

    enough = EXACT * pairs.totals[0]
    return minimize(evaluate, points, lambda gradient: gradient / partners, enough=enough).x


def _shortest_paths(distances: Floats, sources: Ints) -> Floats:
    """(sources, m) lengths of the paths over visible pairs; the longest where there is none."""
    from scipy.sparse.csgraph import csgraph_from_dense, dijkstra

    paths = dijkstra(csgraph_from_dense(distances, null_value=np.inf), indices=sources)
    return np.minimum(paths, paths[np.isfinite(paths)].max())


def trilaterated_points(distances: Floats, dim: int) -> Bools:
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
    placed, links = np.zeros(len(visible), bool), np.zeros(len(visible), int)
    fresh = np.array([first])
    while fresh.size:
        placed[fresh] = True
        links += visible[fresh].sum(axis=0)
        count = np.count_nonzero(placed)
        fresh = np.flatnonzero(~placed & (links >= min(count, dim + 1)))
        if count <= dim and fresh.size:  # the first few must all see each other
            fresh = fresh[[visible[np.ix_(fresh, fresh)].sum(axis=1).argmax()]]
    return placed
