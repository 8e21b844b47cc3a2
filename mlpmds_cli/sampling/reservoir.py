"""Uniform draws from a stream of rows, and k-means cells of such a draw."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, sum_by
from mlpmds_cli.sampling.cells import Sample, gather, partition

_LLOYD_STEPS = 5
_STREAM = int.from_bytes(b"reservoir")


class Rows(NamedTuple):
    coordinates: Floats
    weights: Floats


def draw_uniform(batches: Iterable[Rows], size: int, seed: int) -> tuple[Sample, Floats]:
    """At most `size` rows in random order, and the (P, 2P) rows with each least and greatest value.

    Rows without weight are drawn only to fill up. The weights are scaled to the sum over all rows.
    """
    # Not the plain seed: generated data would then have the very numbers of these keys.
    random, total = np.random.default_rng([seed, _STREAM]), 0.0
    kept: list[Floats] = []
    extremes: list[Floats] = []
    for coordinates, weights in batches:
        total += float(weights.sum())
        keys = random.random(len(weights)) + (weights == 0)
        # Only a key below the largest one kept can enter a full reservoir.
        enter = keys < (kept[0][0, -1] if kept and kept[0].shape[1] == size else np.inf)
        rows = np.hstack([*kept, np.vstack([keys[enter], weights[enter], coordinates[:, enter]])])
        kept = [rows[:, np.argsort(rows[0])[:size]]]
        extremes = [_extremes(np.hstack([*extremes, _extremes(coordinates)]))]
    weights = kept[0][1] * (total / (kept[0][1].sum() or 1.0))
    return Sample(kept[0][2:], weights, np.zeros(len(weights))), extremes[0]


def _extremes(coordinates: Floats) -> Floats:
    return coordinates[:, [*coordinates.argmin(axis=1), *coordinates.argmax(axis=1)]]


def sample_clusters(drawn: Sample, extremes: Floats, size: int) -> Sample:
    """The row nearest the mean of each of `size` k-means clusters; radii reach the extremes."""
    vectors, twins = np.unique(
        np.hstack([drawn.coordinates, extremes]), axis=1, return_inverse=True
    )
    twins = twins.ravel()  # NumPy 2.0.0 gives it two axes
    weights = sum_by(twins, np.pad(drawn.weights, (0, extremes.shape[1])))
    cells = partition(vectors, weights, size)
    if len(weights) > size:
        from sklearn.cluster import KMeans
        from threadpoolctl import threadpool_limits

        means = np.array([np.bincount(cells, axis) / np.bincount(cells) for axis in vectors]).T
        lloyd = KMeans(len(means), init=means, n_init=1, max_iter=_LLOYD_STEPS)
        with threadpool_limits(1):  # its sums would depend on the number of threads
            labels = lloyd.fit_predict(vectors.T, sample_weight=weights + 1e-3 * weights.mean())
        cells = np.unique(labels, return_inverse=True)[1]
    return gather(Sample(vectors, weights, np.zeros(len(weights))), vectors, cells)
