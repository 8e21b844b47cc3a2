"""A few points that stand for many: for the worst error, and for a weighted mean."""

import heapq

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import from_normals, normals

MOST_DRAWN = 50_000


def thinned(places: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Of many (2, n) degrees: the outermost of each small cell, and a draw that has the weight."""
    weights = np.ones(places.shape[1]) if weights is None else weights
    if len(weights) <= MOST_DRAWN:
        return places[:2], weights
    plane = Azimuthal(*places[:2, 0].tolist()).forward(places)
    outer = extremes(plane, np.ptp(plane, axis=1).max() / 100 + 1e-3, 12)
    kept = np.zeros(len(weights))
    if total := weights.sum():
        drawn, shares = systematic_draw(weights, MOST_DRAWN)
        kept[drawn] = shares * total
    rows = np.union1d(outer, np.flatnonzero(kept))
    return places[:2, rows], kept[rows]


def extremes(plane: Floats, size: float, directions: int) -> Ints:
    """Of the points in each square cell of side `size`, the furthest in each of some directions.

    A smooth error is greatest at one of them, or nearly so. A cell with points on all sides of it
    gives only one.
    """
    i, j = ((plane - plane.min(axis=1, keepdims=True)) / size).astype(np.int64)
    height = j.max() + 2
    keys, cells = np.unique(i * height + j, return_inverse=True)
    around = np.add.outer(height * np.arange(-1, 2), np.arange(-1, 2)).reshape(-1, 1) + keys
    fringe = (keys.take(np.searchsorted(keys, around), mode="clip") != around).any(axis=0)
    rows, chosen = np.arange(len(cells)), np.zeros(len(cells), bool)
    for turn, angle in enumerate(np.linspace(0, 2 * np.pi, directions, endpoint=False) + 0.1):
        if turn == 1:
            rows = np.flatnonzero(fringe[cells])
            plane, cells = plane[:, rows], cells[rows]
        reach = np.cos(angle) * plane[0] + np.sin(angle) * plane[1]
        furthest = np.full(len(keys), -np.inf)
        np.maximum.at(furthest, cells, reach)
        tied = np.flatnonzero(reach == furthest[cells])
        chosen[rows[tied[np.unique(cells[tied], return_index=True)[1]]]] = True
    return np.flatnonzero(chosen)


def systematic_draw(weights: Floats, count: int) -> tuple[Ints, Floats]:
    """At most `count` rows, drawn by weight, and the shares that they stand for."""
    if len(weights) <= count:
        rows = np.flatnonzero(weights)
        return rows, weights[rows] / weights.sum()
    # One draw at random in each of `count` equal parts, as rows in a grid's order have periods.
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) / count
    totals = np.cumsum(weights)
    rows, times = np.unique(np.searchsorted(totals, marks * totals[-1]), return_counts=True)
    return rows, times / count


def representatives(places: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """The centres of at most `count` clusters of (2, n) degrees, and their shares of the weight.

    The cluster to be halved next is that with the greatest variance times root of weight. The root
    favours light, far clusters, where a map's errors are greatest.
    """
    rows, shares = systematic_draw(weights, MOST_DRAWN)
    heap: list[tuple[float, int, Floats, Floats, Bools]] = []

    def push(vectors: Floats, shares: Floats) -> None:
        total = shares.sum()
        offsets = vectors - (vectors @ shares / total)[:, None]
        variances, axes = np.linalg.eigh((offsets * shares) @ offsets.T / total)
        side = axes[:, 2] @ offsets > 0
        need = variances[2] * np.sqrt(total) * (side.any() and not side.all())
        heapq.heappush(heap, (-need, next(order), vectors, shares, side))

    order = iter(range(2 * count))
    push(normals(places[:, rows]), shares)
    while len(heap) < count and heap[0][0] < 0:
        *_, vectors, shares, side = heapq.heappop(heap)
        for half in side, ~side:
            push(vectors.compress(half, axis=1), shares[half])
    centres = np.array([vectors @ shares for *_, vectors, shares, _ in heap]).T
    return from_normals(centres), np.array([shares.sum() for *_, shares, _ in heap])
