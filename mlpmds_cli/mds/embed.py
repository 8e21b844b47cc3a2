"""Metric MDS from end to end: merge equal rows, search, and put the result in its frame."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import canonical
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.distances import Matrix
from mlpmds_cli.mds.orientation import earth_frame, principal_frame
from mlpmds_cli.mds.search import Problem, Search
from mlpmds_cli.mds.solvers import Layout
from mlpmds_cli.mds.stress import MOST_STORED, Advance, ignore, stress_of
from mlpmds_cli.settings import MdsSettings

_ANCHORS, _EXACT_ANCHORS = 2000, 300


class Embedding(NamedTuple):
    """(dim, n) positions in the input's units, and how good exactly those positions are.

    `stress` is normalised: the RMS error over the RMS distance. `objective` is that again,
    Sammon's error, or the RMS log error.
    """

    positions: Floats
    stress: float
    rmse: float
    objective: float
    passes: int
    converged: bool
    eigenvalues: Floats | None = None


def embed_points(
    coordinates: Floats,
    weights: Floats,
    settings: MdsSettings,
    on_earth: bool = True,
    seed: int = 0,
    jobs: int | None = None,
    advance: Advance = ignore,
    start: Azimuthal | None = None,
) -> Embedding:
    """Lay out (P, n) places or feature vectors. Equal points get equal positions."""
    if on_earth:
        coordinates = canonical(coordinates if settings.metric == "euclidean" else coordinates[:2])
    # Sorting also makes the result independent of the rows' order.
    distinct, twins = np.unique(coordinates, axis=1, return_inverse=True)
    twins = twins.ravel()  # NumPy 2.0.0 gives it two axes
    shares = np.bincount(twins, weights) / weights.sum()
    problem = Problem.of(distinct, shares, settings.metric, on_earth)
    return _embed(problem, twins, weights, Search(settings, seed, jobs, advance, start))


def embed_matrix(
    distances: Floats, settings: MdsSettings, seed: int = 0, jobs: int | None = None
) -> Embedding:
    """Lay out the items of a symmetric (n, n) matrix. Equal rows get equal positions."""
    space, twins = Matrix.of(distances), np.arange(len(distances))
    for item, first in enumerate(np.argmax(distances == 0, axis=1)):
        if first < item and np.array_equal(distances[item], distances[first]):
            twins[item] = first
    kept, twins = np.unique(twins, return_inverse=True)
    if len(kept) < len(twins):
        space = space.take(kept)
    problem = Problem(space, np.bincount(twins) / len(twins))
    return _embed(problem, twins, np.ones(len(twins)), Search(settings, seed, jobs))


def _embed(problem: Problem, twins: Ints, weights: Floats, search: Search) -> Embedding:
    settings = search.settings
    if settings.solver != "lbfgs" and settings.objective != "stress":
        raise MlpmdsError(f"`objective` {settings.objective} needs `solver` lbfgs")
    pulling = solved = np.flatnonzero(problem.shares > 0)
    active = problem.take(pulling) if len(pulling) < len(problem.shares) else problem
    (layout, eigenvalues), most_anchors = search.solve(active), _ANCHORS
    if active.needs_exact(layout.positions, search.objective):
        # Exact geodesics are too slow for all pairs of many points; the rest are placed after.
        few, shares = active.stand_ins(MOST_STORED if len(pulling) <= MOST_STORED else _ANCHORS)
        problem, solved, most_anchors = problem.exact(), pulling[few], _EXACT_ANCHORS
        active = problem.take(solved, shares)
        layout, eigenvalues = search.solve(active)
    positions = np.empty((settings.dim, len(problem.shares)))
    positions[:, solved] = layout.positions
    if len(rest := np.delete(np.arange(len(problem.shares)), solved)):
        anchors, shares = active.stand_ins(most_anchors)
        anchored = layout.positions[:, anchors]
        positions[:, rest], _ = search.extend(problem, rest, solved[anchors], anchored, shares)
    positions *= problem.space.unit
    if problem.places is None:
        linear, offset = principal_frame(problem.shares, positions)
    else:
        linear, offset = earth_frame(problem.places, problem.shares, positions, settings.dim != 2)
    if eigenvalues is not None:
        eigenvalues = eigenvalues * problem.space.unit**2 * len(twins) / len(solved)
    # Pairs of a row with itself are in the sums, as zeros, but belong in no mean.
    paired = 1 - np.sum((weights / weights.sum()) ** 2) or 1.0
    return Embedding(
        (linear @ positions + offset)[:, twins],
        *_figures(active, layout, search, paired),
        layout.passes,
        layout.converged,
        eigenvalues,
    )


def _figures(
    problem: Problem, layout: Layout, search: Search, paired: float
) -> tuple[float, float, float]:
    """Normalised stress, RMS error and the objective's usual figure."""
    loss, pulls, shares = layout.loss, layout.pulls, problem.shares
    if search.objective != pairs.STRESS:
        loss, pulls = stress_of(problem.space, shares, pairs.STRESS, search.jobs)(layout.positions)
    # The mean squared true distance, from (map - error)^2, without another pass over the pairs.
    offsets = layout.positions - (layout.positions @ shares)[:, None]
    squares = 2 * np.sum(offsets * (offsets - 2 * pulls), axis=0) @ shares + loss
    figure = stress = float(np.sqrt(loss / squares)) if squares > 0 else 0.0
    if search.objective == pairs.LOG:
        figure = float(np.sqrt(layout.loss / paired))
    if search.objective == pairs.SAMMON:
        mean_distance = search.stress(problem)(np.zeros_like(offsets))[0]
        figure = layout.loss / (mean_distance or 1.0)
    return stress, float(np.sqrt(loss / paired)) * problem.space.unit, figure
