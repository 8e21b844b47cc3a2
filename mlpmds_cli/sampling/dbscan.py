"""The MLP-MDS paper's sample: the medoids of haversine DBSCAN clusters, and the extreme points."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, canonical, cartesian, normals
from mlpmds_cli.sampling.cells import Sample
from mlpmds_cli.sampling.linkage import Tree, build_tree, link
from mlpmds_cli.sampling.maxmin import spread_out
from mlpmds_cli.sampling.medoids import medoids
from mlpmds_cli.sampling.reservoir import Rows
from mlpmds_cli.sampling.samplers import CellSampler, Drawn
from mlpmds_cli.sampling.tally import Tally
from mlpmds_cli.settings import SampleSettings
from mlpmds_cli.units import format_count

log = logging.getLogger(__name__)


class DbscanSampler:
    """Keeps every row's place, since any row may join two clusters."""

    def __init__(self, settings: SampleSettings, seed: int) -> None:
        # Medoids say little about where the rows are, so a map's error is estimated on cells.
        self._settings, self._cells = settings, CellSampler(SampleSettings(size=1), seed)

    def reduce(self, coordinates: Floats, weights: Floats | None) -> tuple[Rows, Tally]:
        places = np.vstack([canonical(coordinates[:2]), coordinates[2:]])
        rows = Rows(places, np.ones(places.shape[1]) if weights is None else weights)
        return rows, self._cells.reduce(coordinates, weights)

    def finish(self, reduced: Iterable[tuple[Rows, Tally]]) -> Drawn:
        batches: list[Rows] = []

        def tallies() -> Iterator[Tally]:
            for rows, tally in reduced:
                batches.append(rows)
                yield tally

        evidence = self._cells.finish(tallies()).evidence
        coordinates, weights = map(np.hstack, zip(*batches, strict=True))
        batches.clear()
        size, eps_km = self._settings.size, self._settings.eps_km
        return Drawn(sample_medoids(coordinates, weights, size, eps_km), evidence)


def cluster_places(coordinates: Floats, eps_km: float) -> Ints:
    """The DBSCAN cluster, from 0, of each of (2, n) degrees, with `min_samples` 1."""
    tree = build_tree(normals(coordinates))
    return _link_km(tree, eps_km)[np.argsort(tree.order)]


def sample_medoids(
    coordinates: Floats, weights: Floats, size: int, eps_km: Sequence[float]
) -> Sample:
    """At most `size` of (P, n) places: medoids and extremes, thinned by max-min if too many.

    A row counts for its medoid, or for the kept point nearest that; an extreme counts for itself.
    """
    tree = build_tree(normals(coordinates))
    eps, owners = _raise_eps(tree, sorted(eps_km), size)
    vectors, coordinates = tree.points.T, coordinates.take(tree.order, axis=1)
    weights = weights[tree.order]
    del tree
    kept = medoids(vectors, weights, owners)
    _report(eps, len(kept), size, len(weights))
    kept, extremes = _set_extremes_apart(vectors, kept, owners)
    if len(kept) > size:
        chosen, nearest = spread_out(vectors[:, kept], size, extremes)
        kept, owners = kept[chosen], nearest[owners]
    points = coordinates[:, kept]
    offsets = cartesian(coordinates[:2])
    offsets -= cartesian(points[:2]).take(owners, axis=1)
    squares = np.zeros(len(kept))
    np.maximum.at(squares, owners, np.einsum("kn,kn->n", offsets, offsets))
    order = np.lexsort(points[1::-1])
    sums = np.bincount(owners, weights).astype(np.float64)
    return Sample(points[:, order], sums[order], np.sqrt(squares[order]))


def _link_km(tree: Tree, eps_km: float) -> Ints:
    """Haversine distance rises with the chord, so a limit on one is a limit on the other."""
    angle = eps_km * 1000 / MEAN_RADIUS
    return link(tree, 2 * np.sin(angle / 2) if angle < np.pi else np.inf)


def _raise_eps(tree: Tree, rising: Sequence[float], size: int) -> tuple[float, Ints]:
    """The last eps that still leaves `size` clusters, or else the first; and its clusters.

    One step can merge thousands of clusters into a few, so the step that would pass the size is
    not taken. Clusters only ever merge, so most steps need not be tried.
    """
    low, high, trial = 0, len(rising) - 1, len(rising) - 1
    while low <= high:
        clusters = _link_km(tree, rising[trial])
        if clusters.max() + 1 >= size or trial == 0:
            found, low = (rising[trial], clusters), trial + 1
        else:
            high = trial - 1
        trial = (low + high) // 2
    return found


def _set_extremes_apart(vectors: Floats, kept: Ints, owners: Ints) -> tuple[Ints, list[int]]:
    """`kept` with the places of least and greatest x, y and z, and where in it those are.

    Their rows get new `owners`, in place.
    """
    extremes = []
    for axis in vectors:
        for level in axis.min(), axis.max():
            ties = np.flatnonzero(axis == level)
            place = vectors[:, ties[np.lexsort(vectors[:, ties])[0]]]
            rows = ties[(vectors[:, ties] == place[:, None]).all(axis=0)]
            if not np.array_equal(place, vectors[:, kept[owners[rows[0]]]]):
                owners[rows], kept = len(kept), np.append(kept, rows[0])
            extremes.append(int(owners[rows[0]]))
    return kept, list(dict.fromkeys(extremes))


def _report(eps_km: float, clusters: int, size: int, rows: int) -> None:
    text = f"DBSCAN with eps {eps_km:g} km leaves {format_count(clusters, 'cluster')}"
    if clusters > size:
        text += f"; max-min thins their medoids to {size:,}"
    elif clusters < min(size, rows):
        text += f", fewer than `size` {size:,}; a smaller `eps_km` may give more"
    log.info("%s.", text)
