"""Metric MDS from end to end: merge equal rows, search, and put the result in its frame."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.distances import MOST_STORED, DistanceMatrix
from mlpmds_cli.mds.loss import loss_of
from mlpmds_cli.mds.metrics import Metric
from mlpmds_cli.mds.objectives import STRESS
from mlpmds_cli.mds.problem import MatrixProblem, Problem
from mlpmds_cli.mds.search import Search
from mlpmds_cli.mds.solvers import Layout

_ANCHORS, _EXACT_ANCHORS = 2000, 300


class Embedding(NamedTuple):
    """(dim, n) positions in the input's units, and how good exactly those positions are.

    `stress` is normalised: the RMS error over the RMS distance. `measure` is the value of the
    objective's own, if it has one.
    """

    positions: Floats
    stress: float
    rmse: float
    measure: float | None
    passes: int
    converged: bool
    eigenvalues: Floats | None = None


def embed_points(
    coordinates: Floats, weights: Floats, metric: type[Metric], search: Search
) -> Embedding:
    """Lay out (P, n) places or feature vectors. Equal points get equal positions."""
    # Sorting also makes the result independent of the rows' order.
    distinct, twins = np.unique(metric.canonical(coordinates), axis=1, return_inverse=True)
    twins = twins.ravel()  # NumPy 2.0.0 gives it another shape
    problem = metric.problem(distinct, np.bincount(twins, weights) / weights.sum())
    return _embed(problem, twins, weights, search)


def embed_matrix(matrix: Floats, search: Search) -> Embedding:
    """Lay out the items of a symmetric (n, n) matrix. Equal rows get equal positions."""
    distances, twins = DistanceMatrix.of(matrix), np.arange(len(matrix))
    for item, first in enumerate(np.argmax(matrix == 0, axis=1)):
        if first < item and np.array_equal(matrix[item], matrix[first]):
            twins[item] = first
    kept, twins = np.unique(twins, return_inverse=True)
    if len(kept) < len(twins):
        distances = distances.take(kept)
    problem = MatrixProblem(distances, np.bincount(twins) / len(twins))
    return _embed(problem, twins, np.ones(len(twins)), search)


def _embed(problem: Problem, twins: Ints, row_weights: Floats, search: Search) -> Embedding:
    settings, unit = search.settings, problem.distances.unit
    if settings.solver != "lbfgs" and search.objective is not STRESS:
        raise MlpmdsError(f"`objective={settings.objective}` needs `solver=lbfgs`")
    solved = np.flatnonzero(problem.weights > 0)
    active = problem.take(solved) if len(solved) < len(problem) else problem
    (layout, eigenvalues), most_anchors = search.solve(active), _ANCHORS
    if active.needs_exact(layout.positions, search.objective):
        # Exact distances are too slow for all pairs of many points; the rest are placed after.
        few, weights = active.coreset(MOST_STORED if len(active) <= MOST_STORED else _ANCHORS)
        problem, solved, most_anchors = problem.exact(), solved[few], _EXACT_ANCHORS
        active = problem.take(solved, weights)
        layout, eigenvalues = search.solve(active)
    positions = np.empty((settings.dim, len(problem)))
    positions[:, solved] = layout.positions
    if len(rest := np.delete(np.arange(len(problem)), solved)):
        anchors, weights = active.coreset(most_anchors)
        anchored = layout.positions[:, anchors]
        positions[:, rest], _ = search.extend(problem, rest, solved[anchors], anchored, weights)
    positions *= unit
    linear, offset = problem.frame(positions, mirror=settings.dim != 2)
    # Pairs of a row with itself are in the sums, as zeros, but belong in no mean.
    paired = 1 - np.sum((row_weights / row_weights.sum()) ** 2) or 1.0
    return Embedding(
        (linear @ positions + offset)[:, twins],
        *_figures(active, layout, search, paired),
        layout.passes,
        layout.converged,
        None if eigenvalues is None else eigenvalues * unit**2 * len(twins) / len(solved),
    )


def _figures(
    problem: Problem, layout: Layout, search: Search, paired: float
) -> tuple[float, float, float | None]:
    """Normalised stress, RMS error and the objective's own measure."""
    loss, gradients, weights = layout.loss, layout.gradients, problem.weights
    if search.objective is not STRESS:
        loss, gradients = loss_of(problem.distances, weights, STRESS, search.jobs)(layout.positions)
    # The mean squared true distance, from (map - error)^2, without another pass over the pairs.
    offsets = layout.positions - (layout.positions @ weights)[:, None]
    squares = 2 * np.sum(offsets * (offsets - 2 * gradients), axis=0) @ weights + loss

    def collapsed() -> float:
        return search.loss(problem)(np.zeros_like(offsets))[0] / paired

    measure = search.objective.measure
    return (
        float(np.sqrt(loss / squares)) if squares > 0 else 0.0,
        float(np.sqrt(loss / paired)) * problem.distances.unit,
        None if measure is None else float(measure.value(layout.loss / paired, collapsed)),
    )
