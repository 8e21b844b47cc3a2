"""The exact nearest neighbours of a few rows among millions, without a tree of the millions."""

import itertools
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mlpmds_cli.arrays import Floats, Ints, row_blocks

# A tree of this many rows costs less than looking for the ones that are needed.
_TREE_ROWS = 1 << 17
_GROWTH = 4
_SLOT_BITS = 23
_PRIMES = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)


def build_tree(points: Floats) -> Any:
    """A k-d tree of (P, n) points, made for few queries: quick to build."""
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
    distances, found = build_tree(points.take(candidates, axis=1)).query(points[:, rows].T, k=2)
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
