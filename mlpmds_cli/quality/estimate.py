"""A quick estimate of a model's error on all rows, from the points that sampling kept."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths, sum_by
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.distances import Points, row_blocks
from mlpmds_cli.mds.search import Problem
from mlpmds_cli.mds.stress import StoredStress
from mlpmds_cli.model.distortion import tissot
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.cells import partition
from mlpmds_cli.sampling.sample import Sample

_STRATA, _EXACT_STRATA, _QUERIES = 1200, 700, 600


class ScaleAt(NamedTuple):
    """A scale of the map, and the place that has it."""

    scale: float
    latitude: float
    longitude: float


class Estimate(NamedTuple):
    """RMS distance error over all pairs; medians of a neighbour's relative error and distance.

    A flat map of the Earth also has its least and its greatest scale.
    """

    rmse: float
    neighbour_error: float
    neighbour_distance: float
    scales: tuple[ScaleAt, ScaleAt] | None


def estimate_error(model: Model, evidence: Sample) -> Estimate:
    """Against the geodesic, or the Euclidean distance of features."""
    used = evidence.weights > 0
    coordinates, weights = evidence.coordinates[:, used], evidence.weights[used]
    problem = Problem.of(coordinates, weights / weights.sum(), "geodesic", not model.features)
    space, positions = problem.space, model.project(coordinates)[0] / problem.space.unit
    assert isinstance(space, Points)
    strata = _STRATA
    if problem.needs_exact(positions):
        problem, strata = problem.exact(), _EXACT_STRATA
    cells = partition(space.vectors, problem.shares, strata)
    rmse = float(np.sqrt(_mean_square(problem, positions, cells))) * space.unit
    scales = _extreme_scales(model, coordinates) if model.is_earth_map else None
    return Estimate(rmse, *_neighbours(space, problem.shares, positions), scales)


def _mean_square(problem: Problem, positions: Floats, cells: Ints) -> float:
    """The mean squared error of all pairs, from points that are drawn by weight in each cell.

    One stands for its cell in the pairs with other cells. The point nearest the cell's mean would
    not do: in many dimensions it is placed better than most. Two more stand for the pairs within.
    """
    random, space = np.random.default_rng(0), problem.space
    assert isinstance(space, Points)
    shares, starts = sum_by(cells, problem.shares), np.cumsum(np.bincount(cells))
    drawn, first, second = (
        np.lexsort((random.exponential(1 / problem.shares), cells))[np.append(0, starts[:-1])]
        for _ in range(3)
    )
    between, _ = StoredStress(space.take(drawn), shares, pairs.STRESS, np.float64)(
        positions[:, drawn]
    )
    on_map = np.linalg.norm(positions[:, first] - positions[:, second], axis=0)
    within = on_map - space.between(space.vectors[:, first], space.vectors[:, second])
    return between + float(shares**2 @ within**2)


def _neighbours(space: Points, shares: Floats, positions: Floats) -> tuple[float, float]:
    cumulative = np.cumsum(shares)
    queries = np.searchsorted(cumulative, (np.arange(_QUERIES) + 0.5) / _QUERIES * cumulative[-1])
    halves, nearest = squared_lengths(space.vectors) / 2, np.empty(_QUERIES, np.intp)
    for block in row_blocks(_QUERIES, len(space)):
        remoteness = halves - space.vectors[:, queries[block]].T @ space.vectors
        remoteness[np.arange(len(remoteness)), queries[block]] = np.inf
        nearest[block] = remoteness.argmin(axis=1)
    true = space.between(space.vectors[:, queries], space.vectors[:, nearest])
    on_map = np.linalg.norm(positions[:, queries] - positions[:, nearest], axis=0)
    if not (apart := true > 0).any():
        return 0.0, 0.0
    errors = np.abs(on_map[apart] / true[apart] - 1)
    return float(np.median(errors)), float(np.median(true[apart])) * space.unit


def _extreme_scales(model: Model, coordinates: Floats) -> tuple[ScaleAt, ScaleAt]:
    measures = tissot(model, coordinates)
    least, greatest = measures["scale_min"], measures["scale_max"]
    return (
        ScaleAt(float(least.min()), *coordinates[:2, least.argmin()].tolist()),
        ScaleAt(float(greatest.max()), *coordinates[:2, greatest.argmax()].tolist()),
    )
