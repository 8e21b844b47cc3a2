"""Layouts to start from when pairs are missing. Distances are in units of their mean."""

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.mds.classical import classical_mds, landmark_layout
from mlpmds_cli.mds.pairs import Pairs
from mlpmds_cli.mds.rigidity import clique

_PIVOTS, _PATH_DEGREE = 50, 50
# SciPy's sparse matrices may drop a distance of zero.
_LEAST = 1e-12


def by_shortest_paths(pairs: Pairs, dim: int, random: np.random.Generator) -> Floats:
    """Landmark MDS, in which the shortest path stands for a missing distance, as in Isomap."""
    degrees = pairs.degrees
    few = pairs.where(
        random.random(len(pairs)) * np.minimum(degrees[pairs.first], degrees[pairs.second])
        < _PATH_DEGREE
    )
    graph = few.graph(few.values + _LEAST)
    parts = connected_components(graph, directed=False)[1]
    main = parts == np.bincount(parts).argmax()
    pivots: Ints = random.permutation(np.flatnonzero(main))[:_PIVOTS]
    rows = pairs.fill(dijkstra(graph, indices=pivots), pivots)
    # A start that is flat along an axis stays so, and other parts need some start of their own.
    positions = random.normal(0, np.where(main, 1e-3, 1), (dim, pairs.count))
    positions[:, main] += landmark_layout(rows[:, main], rows[:, pivots], dim)
    return positions


def by_trilateration(pairs: Pairs, dim: int, random: np.random.Generator) -> Floats:
    """Lay out a simplex, and then always the items that have the most placed neighbours.

    For exact distances that leaves no flap mirrored, however thin the shape.
    """
    graph, positions = pairs.graph(pairs.values + _LEAST), random.normal(size=(dim, pairs.count))
    wave = clique(graph, pairs.first[random.integers(len(pairs))], 2 * dim + 1)
    positions[:, wave] = classical_mds(graph[wave][:, wave].toarray(), dim)[0]
    placed, links = np.zeros(pairs.count, bool), np.zeros(pairs.count, int)
    while len(wave):
        placed[wave] = True
        np.add.at(links, graph[wave].indices, 1)
        links[placed] = 0
        wave = np.flatnonzero(links >= np.clip(links.max(), 1, 2 * dim + 1))
        wave = wave if links.max() > dim else wave[:1]
        for item in wave:
            row = slice(*graph.indptr[item : item + 2])
            known = placed[graph.indices[row]]
            near, true = positions[:, graph.indices[row][known]], graph.data[row][known]
            positions[:, item] = _trilaterate(near, true, random)
    return positions


def _trilaterate(near: Floats, true: Floats, random: np.random.Generator) -> Floats:
    """About the mean of the points y, solve 2 y.x = |y|² - d² + |x|², and then |x - y| = d.

    Where they span too few axes, the side of them is left to chance.
    """
    offsets = near - (centre := near.mean(axis=1))[:, None]
    sides, inverse = squared_lengths(offsets) - true**2, np.linalg.pinv(offsets.T, 1e-6)
    found, aside = inverse @ (sides - sides.mean()) / 2, random.normal(size=len(near))
    if np.linalg.norm(aside := aside - inverse @ offsets.T @ aside) > 1e-6:
        found += aside * np.sqrt(max(-sides.mean() - found @ found, 0) / (aside @ aside))
    for _ in range(2):  # Gauss-Newton steps, without which errors grow from wave to wave
        lengths = np.sqrt(squared_lengths(gaps := found[:, None] - offsets)) + _LEAST
        found += np.linalg.lstsq((gaps / lengths).T, true - lengths, rcond=1e-3)[0]
    return centre + found
