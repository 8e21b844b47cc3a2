"""A quick estimate of a model's error on all rows, from the points that sampling kept."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks, squared_lengths, sum_by
from mlpmds_cli.mds.distances import VectorDistances
from mlpmds_cli.mds.loss import StoredLoss
from mlpmds_cli.mds.objectives import STRESS
from mlpmds_cli.mds.problem import Problem
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.projection import tissot
from mlpmds_cli.results import Length, optional
from mlpmds_cli.sampling.cells import partition
from mlpmds_cli.sampling.samplers import Drawn

_STRATA, _EXACT_STRATA, _QUERIES = 1200, 700, 600


class ScaleAt(NamedTuple):
    """A scale of the map, and the place that has it."""

    scale: float
    latitude: float
    longitude: float


@dataclass(frozen=True)
class Estimate:
    """RMS distance error over all pairs; medians of a neighbour's relative error and distance.

    A flat map of the Earth also has its least and its greatest scale.
    """

    rmse: Length
    neighbour_relative_error: float
    neighbour_distance: Length
    least_scale: ScaleAt | None = optional()
    greatest_scale: ScaleAt | None = optional()


def estimate_error(model: Model, drawn: Drawn) -> Estimate:
    """On a draw's evidence, against the geodesic or the Euclidean distance of features."""
    evidence, space = drawn.evidence, model.space
    used = evidence.weights > 0
    coordinates, weights = evidence.coordinates[:, used], evidence.weights[used]
    problem, strata = space.true_metric.problem(coordinates, weights / weights.sum()), _STRATA
    distances = problem.distances
    assert isinstance(distances, VectorDistances)
    positions = model.project(coordinates)[0] / distances.unit
    if problem.needs_exact(positions, STRESS):
        problem, strata = problem.exact(), _EXACT_STRATA
    cells = partition(distances.vectors, problem.weights, strata)
    # Pairs of a row with itself are in that mean, as zeros.
    rmse = np.sqrt(_mean_square(problem, positions, cells) / drawn.paired) * distances.unit
    error, gap = _neighbours(distances, problem.weights, positions)
    scales = _extreme_scales(model, coordinates) if model.is_earth_map else ()
    return Estimate(space.length(rmse), error, space.length(gap), *scales)


def _mean_square(problem: Problem, positions: Floats, cells: Ints) -> float:
    """The mean squared error of all pairs, from points that are drawn by weight in each cell.

    One stands for its cell in the pairs with other cells. The point nearest the cell's mean would
    not do: in many dimensions it is placed better than most. Two more stand for the pairs within.
    """
    random, distances = np.random.default_rng(0), problem.distances
    assert isinstance(distances, VectorDistances)
    weights, starts = sum_by(cells, problem.weights), np.cumsum(np.bincount(cells))
    drawn, first, second = (
        np.lexsort((random.exponential(1 / problem.weights), cells))[np.append(0, starts[:-1])]
        for _ in range(3)
    )
    between, _ = StoredLoss(distances.take(drawn), weights, STRESS, np.float64)(positions[:, drawn])
    on_map = np.linalg.norm(positions[:, first] - positions[:, second], axis=0)
    within = on_map - distances.between(distances.vectors[:, first], distances.vectors[:, second])
    return between + float(weights**2 @ within**2)


def _neighbours(
    distances: VectorDistances, weights: Floats, positions: Floats
) -> tuple[float, float]:
    cumulative = np.cumsum(weights)
    queries = np.searchsorted(cumulative, (np.arange(_QUERIES) + 0.5) / _QUERIES * cumulative[-1])
    halves, nearest = squared_lengths(distances.vectors) / 2, np.empty(_QUERIES, np.intp)
    for block in row_blocks(_QUERIES, len(distances)):
        remoteness = halves - distances.vectors[:, queries[block]].T @ distances.vectors
        remoteness[np.arange(len(remoteness)), queries[block]] = np.inf
        nearest[block] = remoteness.argmin(axis=1)
    true = distances.between(distances.vectors[:, queries], distances.vectors[:, nearest])
    on_map = np.linalg.norm(positions[:, queries] - positions[:, nearest], axis=0)
    if not (apart := true > 0).any():
        return 0.0, 0.0
    errors = np.abs(on_map[apart] / true[apart] - 1)
    return float(np.median(errors)), float(np.median(true[apart])) * distances.unit


def _extreme_scales(model: Model, coordinates: Floats) -> tuple[ScaleAt, ScaleAt]:
    measures = tissot(model.projection, coordinates)
    least, greatest = measures.scale_min, measures.scale_max
    return (
        ScaleAt(float(least.min()), *coordinates[:2, least.argmin()].tolist()),
        ScaleAt(float(greatest.max()), *coordinates[:2, greatest.argmax()].tolist()),
    )
