"""A quick estimate of a model's error on all rows, from the points that sampling kept."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import squared_lengths
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.search import Problem
from mlpmds_cli.mds.space import Points, row_blocks
from mlpmds_cli.mds.stress import StoredStress
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.sample import Sample

_PAIRED, _QUERIES = 2500, 300


class Estimate(NamedTuple):
    """RMS distance error over all pairs; medians of a neighbour's relative error and distance."""

    rmse: float
    neighbour_error: float
    neighbour_distance: float


def estimate_error(model: Model, evidence: Sample) -> Estimate:
    """Against the geodesic, or the Euclidean distance of features."""
    used = evidence.weights > 0
    coordinates, weights = evidence.coordinates[:, used], evidence.weights[used]
    problem = Problem.of(coordinates, weights / weights.sum(), "geodesic", not model.features)
    space, positions = problem.space, model.project(coordinates)[0] / problem.space.unit
    assert isinstance(space, Points)

    few, shares = problem.stand_ins(_PAIRED)
    loss, _ = StoredStress(space.take(few), shares, pairs.STRESS)(positions[:, few])
    rmse = float(np.sqrt(loss)) * space.unit

    cumulative = np.cumsum(problem.shares)
    queries = np.searchsorted(cumulative, (np.arange(_QUERIES) + 0.5) / _QUERIES * cumulative[-1])
    halves, nearest = squared_lengths(space.vectors) / 2, np.empty(_QUERIES, np.intp)
    for block in row_blocks(_QUERIES, len(space)):
        remoteness = halves - space.vectors[:, queries[block]].T @ space.vectors
        remoteness[np.arange(len(remoteness)), queries[block]] = np.inf
        nearest[block] = remoteness.argmin(axis=1)
    true = space.between(space.vectors[:, queries], space.vectors[:, nearest])
    on_map = np.linalg.norm(positions[:, queries] - positions[:, nearest], axis=0)
    if not (apart := true > 0).any():
        return Estimate(rmse, 0.0, 0.0)
    errors = np.abs(on_map[apart] / true[apart] - 1)
    return Estimate(rmse, float(np.median(errors)), float(np.median(true[apart])) * space.unit)
