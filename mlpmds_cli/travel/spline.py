"""Interpolation over the plane by a linear radial basis: f(x) = c + a.x - sum_i w_i |x - x_i|."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.sampling.cells import partition, representatives

# In units of the knots' RMS radius. The ridge lets knots coincide, and a finite variance of the
# slope lets them lie on a line.
_RIDGE, _SLOPE_VARIANCE = 1e-4, 100.0


@dataclass(frozen=True)
class Spline:
    """(2, m) `knots`, less their `centre` and over their `radius`, and (k, m + 3) `weights`."""

    centre: Floats
    radius: float
    knots: Floats
    weights: Floats

    @classmethod
    def through(cls, points: Floats, values: Floats) -> Self:
        """The one that takes (k, m) values at (2, m) points."""
        centre, count = points.mean(axis=1, keepdims=True), points.shape[1]
        radius = float(np.sqrt(points.var(axis=1).sum())) or 1.0
        knots = (points - centre) / radius
        terms = _terms(knots, knots)
        prior = np.diag([0, -1 / _SLOPE_VARIANCE, -1 / _SLOPE_VARIANCE])
        system = np.hstack([terms, np.vstack([terms[count:].T, prior])])
        system[range(count), range(count)] += _RIDGE
        weights = np.linalg.solve(system, np.pad(values.T, ((0, 3), (0, 0)))).T
        return cls(centre, radius, knots, weights)

    def __call__(self, points: Floats) -> Floats:
        """(k, n) values at (2, n) points."""
        points = (points - self.centre) / self.radius
        values = np.empty((len(self.weights), points.shape[1]))
        for rows in row_blocks(points.shape[1], self.knots.shape[1]):
            values[:, rows] = self.weights @ _terms(self.knots, points[:, rows])
        return values


def spread_knots(points: Floats, weights: Floats, count: int) -> Ints:
    """At most `count` of (2, n) points, closer together where the weight lies."""
    return representatives(points, weights, partition(points, weights, count))


def _terms(knots: Floats, points: Floats) -> Floats:
    """(m + 3, n): minus the distance to each knot, then 1, x and y."""
    terms = np.empty((knots.shape[1] + 3, points.shape[1]))
    terms[-3], terms[-2:], distances = 1, points, terms[:-3]
    left = np.vstack([np.sum(knots**2, axis=0) + 1e-12, -2 * knots, np.ones(knots.shape[1])])
    np.matmul(left.T, np.vstack([terms[-3:], np.sum(points**2, axis=0) * (1 + 1e-12)]), distances)
    np.negative(np.sqrt(distances, out=distances), out=distances)
    return terms
