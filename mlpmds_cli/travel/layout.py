"""MDS of places by their measured distances, as a function of where the places are.

Only knots move freely, and the other places follow by interpolation. In a full table every place
is a knot. A sparse one has as many as its pairs can fix, so neighbours share what is known.
"""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.mds import lbfgs
from mlpmds_cli.mds.classical import landmark_layout
from mlpmds_cli.mds.metrics import Geodesic
from mlpmds_cli.mds.pair_loss import PairLoss
from mlpmds_cli.mds.pairs import Pairs
from mlpmds_cli.mds.search import Search
from mlpmds_cli.quality.measured import geodesics_of
from mlpmds_cli.travel.spline import Spline, spread_knots
from mlpmds_cli.travel.ties import tied

_MOST_KNOTS = 2000
_PAIRS_A_FREEDOM, _MOST_BASIS_NUMBERS, _LANDMARKS = 12, 15_000_000, 200
# Of the mean distance. The shortest trips are mostly rounding, and would rule a relative objective.
_SHORT = 0.002
_TOLERANCE = 3e-4


def lay_out(
    places: Floats,
    plane: Floats,
    pairs: Pairs,
    search: Search,
    ties: float,
    start: Floats | None = None,
) -> lbfgs.Minimum:
    """(dim, n) positions of places that each have a pair, given in degrees and on a chart.

    `ties` is the weight of straight lines for missing pairs, against that of the given ones.
    """
    dim, short = search.settings.dim, _SHORT * float(pairs.values.mean())
    loss = PairLoss(tied(pairs, places, ties, search.seed), search.objective, short)
    start = _classical(places, plane, pairs, search) if start is None else start
    curvature, knots = 2 * loss.pairs.sum_by_item(loss.stiffness()), _knots(plane, pairs, dim)
    followers = np.setdiff1d(np.arange(pairs.count), knots)
    basis = np.empty((len(knots), 0), np.float32)
    if len(followers):
        cardinal = Spline.through(plane[:, knots], np.eye(len(knots)))
        basis = cardinal(plane[:, followers]).astype(np.float32)
    curvature = curvature[knots] + np.square(basis) @ curvature[followers].astype(np.float32)
    scales = 1 / (curvature + 1e-9 * curvature.mean())

    def spread(free: Floats) -> Floats:
        positions = np.empty((dim, pairs.count))
        positions[:, knots], positions[:, followers] = free, free.astype(np.float32) @ basis
        return positions

    def evaluate(free: Floats) -> tuple[float, Floats]:
        value, gradient = loss(spread(free))
        return value, gradient[:, knots] + gradient[:, followers].astype(np.float32) @ basis.T

    passes = search.settings.max_passes
    found = lbfgs.minimize(evaluate, start[:, knots], scales.__mul__, _TOLERANCE, passes, 1e-14)
    return found._replace(x=spread(found.x))


def _knots(plane: Floats, pairs: Pairs, dim: int) -> Ints:
    degrees = pairs.degrees
    able = np.flatnonzero(degrees >= min(np.median(degrees) / 2, 4 * dim))
    count = int(max(len(pairs) / (_PAIRS_A_FREEDOM * dim), 1.5 * np.sqrt(2 * len(pairs))))
    if count < pairs.count or len(able) < pairs.count:
        count = min(count, _MOST_KNOTS, _MOST_BASIS_NUMBERS // pairs.count + 3)
    return able[spread_knots(plane[:, able], degrees[able].astype(float), count)]


def _classical(places: Floats, plane: Floats, pairs: Pairs, search: Search) -> Floats:
    """Landmark MDS, in which a straight line at the mean speed stands for a missing distance."""
    lines, dim = Geodesic.of(places), search.settings.dim
    pace = lines.unit * pairs.values.sum() / (geodesics_of(pairs, places).sum() or 1)
    count = min(_LANDMARKS, _MOST_BASIS_NUMBERS // (4 * pairs.count) + 3)
    chosen = spread_knots(plane, pairs.degrees.astype(float), count)
    rows = lines.block(chosen, slice(None), np.float64) * pace
    positions = landmark_layout(pairs.fill(rows, chosen), rows[:, chosen], dim)
    # A start that is flat along an axis stays so. Smooth waves keep neighbours together.
    random = np.random.default_rng(search.seed)
    phases = random.normal(0, 2, (dim, 2)) @ plane / (np.sqrt(plane.var(axis=1).sum()) or 1)
    return positions + 0.02 * pairs.values.mean() * np.sin(phases + random.uniform(0, 7, (dim, 1)))
