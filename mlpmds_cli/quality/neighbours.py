"""Neighbours of a few rows among millions: their true ones, and false ones on the map."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.quality.pairs import PairSample
from mlpmds_cli.quality.rows import RowBatch, ScoredRows
from mlpmds_cli.quality.vicinity import MOST_AXES, PRIMES, Vicinity
from mlpmds_cli.sampling.priority import join_rows, take_rows
from mlpmds_cli.threads import thread_count

_QUERIES = 10_000
# In many dimensions a tree is no better than looking at every number for every row asked about.
_MOST_WORK = 4e9
# Candidates wait until their tree would hold this many numbers.
_TREE_NUMBERS = 1 << 18
# A neighbour on the map is a false one when it is truly this many times as far away, and also
# further than this share of the typical distance between rows.
_FALSE_RATIO, _FAR_SHARE = 5, 0.1
_OVERLAP_ROWS, _OVERLAP_NEIGHBOURS = 5000, 5


class NeighbourSearch:
    """Some of the main rows, and for each the nearest row seen so far that lies elsewhere."""

    def __init__(self, rows: ScoredRows, random: np.random.Generator) -> None:
        self._truth, count = rows.truth, _QUERIES
        if (axes := len(rows.truth.points)) > 8:
            count = int(np.clip(_MOST_WORK / (axes * rows.every.count), 100, count))
        asked, self._weights = rows.main.choose(count, random)
        self._complete = rows.main.count == rows.main.size <= count
        self._asked, self._centres = take_rows(rows.batch, asked), rows.truth.points[:, asked]
        self._nearest, self._distances = self._search(rows.batch)

    @cached_property
    def _vicinity(self) -> Vicinity | None:
        if len(self._centres) > MOST_AXES or not np.isfinite(self._distances).all():
            return None
        distinct = _distinct(self._centres)
        return Vicinity(self._centres[:, distinct], self._distances[distinct])

    def candidates(self, batch: RowBatch, points: Floats) -> RowBatch:
        """The rows, at these `points`, that may be nearer than those of the first search."""
        return take_rows(batch, self._vicinity.rows_within(points)) if self._vicinity else batch

    def look_among(self, candidates: Iterable[RowBatch]) -> None:
        for rows, distances in map(self._search, _pooled(candidates)):
            choice = np.arange(len(distances)) + len(distances) * (distances < self._distances)
            self._nearest = take_rows(join_rows([self._nearest, rows]), choice)
            self._distances = np.minimum(distances, self._distances)

    def pairs(self, rows: ScoredRows) -> tuple[ScoredRows, PairSample]:
        """The rows followed by both ends of each pair of neighbours, and those pairs."""
        found = np.flatnonzero(np.isfinite(self._distances))
        first, second = len(rows.weights) + np.arange(2 * len(found)).reshape(2, -1)
        ends = [take_rows(each, found) for each in (self._asked, self._nearest)]
        rows = rows.followed_by(join_rows(ends))
        true, weights = rows.truth.distances(first, second), self._weights[found]
        return rows, PairSample(first, second, true, weights, self._complete, np.ones(len(true)))

    def _search(self, batch: RowBatch) -> tuple[RowBatch, Floats]:
        """For each row asked about, the nearest of these; at infinity if none lies elsewhere."""
        points = self._truth.points_of(batch.coordinates)
        distinct = _distinct(points)
        distances, found = _nearest(
            points.take(distinct, axis=1), self._centres, 2, self._truth.jobs
        )
        choice = np.arange(len(found)), (distances[:, 0] == 0).astype(int)
        return take_rows(batch, distinct.take(found[choice], mode="clip")), distances[choice]


def _pooled(batches: Iterable[RowBatch]) -> Iterator[RowBatch]:
    pool: list[RowBatch] = []
    for batch in batches:
        pool += [batch] * bool(len(batch.weights))
        if sum(each.coordinates.size for each in pool) >= _TREE_NUMBERS:
            yield join_rows(pool)
            pool = []
    if pool:
        yield join_rows(pool)


def false_neighbours(
    rows: ScoredRows, scale: float, random: np.random.Generator
) -> tuple[float, tuple[int, int] | None]:
    """The share of rows with a false neighbour, where the map overlaps itself, and the worst pair.

    `scale` turns map distances into true ones, so that the map's unit does not matter.
    """
    drawn, weights = rows.main.choose(_OVERLAP_ROWS, random)
    distinct = np.unique(drawn)
    count = min(_OVERLAP_NEIGHBOURS + 1, len(distinct))
    mapped, found = _nearest(rows.positions[:, distinct], rows.positions[:, drawn], count, 1)
    first, second = np.repeat(drawn, count), distinct[found.ravel()]
    true = rows.truth.distances(first, second)
    far = _FAR_SHARE * rows.truth.distances(drawn, random.permutation(drawn)).mean()
    false = (true > _FALSE_RATIO * scale * mapped.ravel()) & (true > far)
    worst = np.argmax(true * false)
    share = float(np.average(false.reshape(found.shape).any(axis=1), weights=weights))
    return share, (first[worst], second[worst]) if false.any() else None


def _nearest(points: Floats, centres: Floats, count: int, jobs: int | None) -> tuple[Floats, Ints]:
    """The distances and indices, (m, count), of the (P, n) points nearest to (P, m) centres.

    If there are too few, the rest are infinitely far.
    """
    if len(points) > MOST_AXES:
        from scipy.spatial import KDTree

        tree = KDTree(points.T, leafsize=32, balanced_tree=False, compact_nodes=False)
        return tree.query(centres.T, np.arange(1, count + 1), workers=thread_count(jobs))
    # It is only for few axes, but has its answers before SciPy is imported.
    from pykdtree.kdtree import KDTree as SmallTree

    found = SmallTree(points.T.copy(), leafsize=32).query(centres.T.copy(), count)
    distances, indices = (each.reshape(-1, count) for each in found)
    return np.where(indices < points.shape[1], distances, np.inf), indices.astype(np.intp)


def _distinct(points: Floats) -> Ints:
    """One index for each different point, told apart by a 64-bit hash."""
    hashes = np.zeros(points.shape[1], dtype=np.uint64)
    for axis in points:
        hashes ^= (axis + 0.0).view(np.uint64)  # adding zero turns -0 into 0
        for prime in PRIMES[:2]:
            hashes ^= hashes >> np.uint64(32)
            hashes *= prime
    order = np.argsort(hashes)
    hashes = hashes[order]
    starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    return np.sort(np.minimum.reduceat(order, starts))
