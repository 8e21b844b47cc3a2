"""Samples of rows. The default cuts space into cells, and keeps the point nearest each mean."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, sum_by
from mlpmds_cli.earth.coordinates import cartesian

# The share of the cells that follows where points are, whatever they weigh.
_COVERAGE = 0.25


class Sample(NamedTuple):
    """Real rows that stand for all rows.

    `coordinates` is (P, m). Each point has the summed weight of the rows that it stands for, and
    a radius that holds them all, in metres or the features' units.
    """

    coordinates: Floats
    weights: Floats
    radii: Floats


def sample_cells(points: Sample, size: int) -> Sample:
    """At most `size` of some distinct places, each standing for a cell of them."""
    vectors = cartesian(points.coordinates)
    return gather(points, vectors, partition(vectors, points.weights, size))


def gather(points: Sample, vectors: Floats, cells: Ints) -> Sample:
    """One point for each cell. `vectors`, (k, n), are the points where distance is Euclidean."""
    kept = representatives(vectors, points.weights, cells)
    reach = np.linalg.norm(vectors - vectors[:, kept[cells]], axis=0) + points.radii
    radii = np.zeros(len(kept))
    np.maximum.at(radii, cells, reach)
    return Sample(points.coordinates[:, kept], sum_by(cells, points.weights), radii)


def partition(vectors: Floats, weights: Floats, size: int) -> Ints:
    """The cell, from 0 to at most `size - 1`, of each of (k, n) vectors.

    The cells with the most weighted spread are halved across their widest axis until there are
    enough. So cells are small where the weight lies, and a far point gets one to itself.
    """
    if len(weights) <= size:
        return np.arange(len(weights))
    masses = (1 - _COVERAGE) * weights / weights.sum() + _COVERAGE / len(weights)
    cells, count = np.zeros(len(weights), np.intp), 1
    while count < size:
        offsets = _offsets(vectors, masses, cells)
        spreads = np.array([np.bincount(cells, masses * axis * axis) for axis in offsets])
        beyond = offsets[spreads.argmax(axis=0)[cells], np.arange(len(cells))] > 0
        moving = np.bincount(cells, beyond)
        scores = spreads.sum(axis=0) * ((moving > 0) & (moving < np.bincount(cells)))
        # Halving leaves about a third of the spread, so those below that would wait anyway.
        wanted = max(np.count_nonzero(scores > scores.max() / 3), count // 4)
        halved = np.argsort(-scores, kind="stable")[: min(wanted, size - count)]
        halved = halved[scores[halved] > 0]
        if not len(halved):
            break
        successors = np.arange(count)
        successors[halved] = count + np.arange(len(halved))
        cells = np.where(beyond, successors[cells], cells)
        count += len(halved)
    return cells


def representatives(vectors: Floats, weights: Floats, cells: Ints) -> Ints:
    """For each cell, the index of the point nearest its weighted mean."""
    weightless = np.bincount(cells, weights)[cells] == 0
    masses = np.where(weightless, 1.0, weights)
    offsets = _offsets(vectors, masses, cells)
    squares = np.where(masses > 0, np.einsum("kn,kn->n", offsets, offsets), np.inf)
    order = np.lexsort((squares, cells))
    return order[np.flatnonzero(np.diff(cells[order], prepend=-1))]


def _offsets(vectors: Floats, masses: Floats, cells: Ints) -> Floats:
    """Each vector less the mean of its cell."""
    totals = np.bincount(cells, masses)
    return np.array(
        [axis - (np.bincount(cells, masses * axis) / totals)[cells] for axis in vectors]
    )
