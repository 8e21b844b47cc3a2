"""Neighbours of a few rows among millions: their true ones, and false ones on the map."""

import itertools
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.quality.pairs import PairSample
from mlpmds_cli.quality.rows import ScoredRows

_QUERIES = 10_000
# In many dimensions a tree is no better than looking at every number for every row asked about.
_MOST_WORK = 4e9
# A tree of this many rows costs less than looking for the ones that are needed.
_TREE_ROWS = 1 << 17
_GROWTH = 4
_SLOT_BITS = 23
_PRIMES = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)
# A neighbour on the map is a false one when it is truly this many times as far away, and also
# further than this share of the typical distance between rows.
_FALSE_RATIO, _FAR_SHARE = 5, 0.1
_OVERLAP_ROWS, _OVERLAP_NEIGHBOURS = 5000, 5


def neighbour_pairs(rows: ScoredRows, random: np.random.Generator) -> PairSample:
    """Some of the main rows, each with its true nearest neighbour."""
    points, count = rows.truth.points, _QUERIES
    if len(points) > 8:
        count = int(np.clip(_MOST_WORK / points.size, 100, count))
    first, weights = rows.main.choose(count, random)
    second = nearest_neighbours(points, first)
    found = second >= 0
    first, second, weights = first[found], second[found], weights[found]
    true = rows.truth.distances(first, second)
    return PairSample(first, second, true, weights, rows.main.size <= count, np.ones(len(true)))


def false_neighbours(
    rows: ScoredRows, scale: float, random: np.random.Generator
) -> tuple[float, tuple[int, int] | None]:
    """The share of rows with a false neighbour, where the map overlaps itself, and the worst pair.

    `scale` turns map distances into true ones, so that the map's unit does not matter.
    """
    drawn, weights = rows.main.choose(_OVERLAP_ROWS, random)
    distinct = np.unique(drawn)
    ranks = np.arange(1, min(_OVERLAP_NEIGHBOURS + 1, len(distinct)) + 1)
    mapped, found = _tree(rows.positions[:, distinct]).query(rows.positions[:, drawn].T, k=ranks)
    first, second = np.repeat(drawn, len(ranks)), distinct[found.ravel()]
    true = rows.truth.distances(first, second)
    far = _FAR_SHARE * rows.truth.distances(drawn, random.permutation(drawn)).mean()
    false = (true > _FALSE_RATIO * scale * mapped.ravel()) & (true > far)
    worst = np.argmax(true * false)
    share = float(np.average(false.reshape(found.shape).any(axis=1), weights=weights))
    return share, (first[worst], second[worst]) if false.any() else None


def _tree(points: Floats) -> Any:
    """A k-d tree of (P, n) points, made for few queries: quick to build."""
    from scipy.spatial import KDTree

    return KDTree(points.T, leafsize=32, balanced_tree=False, compact_nodes=False)


def nearest_neighbours(points: Floats, rows: Ints) -> Ints:
    """For each of `rows`, the nearest of the (P, n) points that lies elsewhere; -1 if none does.

    Each round looks only within some reach of the rows. An answer within that reach is final; the
    other rows go round again with a longer one.
    """
    count = points.shape[1]
    if count <= _TREE_ROWS or len(points) > len(_PRIMES):
        return _nearest_among(points, np.arange(count), rows)[0]
    step = count // (_TREE_ROWS // 4)
    nearest, bounds = _nearest_among(points, np.arange(0, count, step), rows)
    if not np.isfinite(bounds).all():
        return _nearest_among(points, np.arange(count), rows)[0]
    # On a surface, `step` times as many points lie the root of `step` times as close.
    guesses = 1.5 * bounds / np.sqrt(step)
    pending, reach = np.arange(len(rows)), 0.0
    while len(pending):
        reach = max(_GROWTH * reach, float(np.median(guesses[pending])))
        close = _rows_near(points, points[:, rows[pending]], reach)
        nearest[pending], distances = _nearest_among(points, close, rows[pending])
        pending = pending[distances > reach]
    return nearest


def _nearest_among(points: Floats, candidates: Ints, rows: Ints) -> tuple[Ints, Floats]:
    candidates = candidates[_distinct(points.take(candidates, axis=1))]
    distances, found = _tree(points.take(candidates, axis=1)).query(points[:, rows].T, k=2)
    choice = np.arange(len(rows)), (distances[:, 0] == 0).astype(int)
    return np.append(candidates, -1)[found[choice]], distances[choice]


def _distinct(points: Floats) -> Ints:
    """One index for each different point, told apart by a 64-bit hash."""
    hashes = np.zeros(points.shape[1], dtype=np.uint64)
    for axis in points:
        hashes ^= (axis + 0.0).view(np.uint64)  # adding zero turns -0 into 0
        for prime in _PRIMES[:2]:
            hashes ^= hashes >> np.uint64(32)
            hashes *= prime
    order = np.argsort(hashes)
    hashes = hashes[order]
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    return np.sort(np.minimum.reduceat(order, starts))


def _rows_near(points: Floats, centres: Floats, reach: float) -> Ints:
    """Every row within `reach` of a centre, and some more: those in the cells that it touches."""
    size = 2.001 * reach
    marked = np.zeros(1 << _SLOT_BITS, dtype=bool)
    for corner in itertools.product((-reach, reach), repeat=len(points)):
        marked[_slots(centres + np.array(corner)[:, None], size)] = True
    near = [marked.take(_slots(points[:, block], size)) for block in row_blocks(points.shape[1])]
    return np.flatnonzero(np.concatenate(near))


def _slots(points: Floats, size: float) -> Ints:
    cells = points * (1 / size)
    hashes = np.floor(cells, out=cells).astype(np.int64).view(np.uint64)
    hashes *= _PRIMES[: len(points), None]
    return (hashes.sum(axis=0) >> np.uint64(64 - _SLOT_BITS)).view(np.int64)
