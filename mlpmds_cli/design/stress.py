"""The polynomial map on which the distances between a region's places have the least RMS error."""

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.design.bases import Stereographic
from mlpmds_cli.design.criteria import RmsDistance
from mlpmds_cli.design.polynomial import free_terms
from mlpmds_cli.design.projections import PolynomialProjection
from mlpmds_cli.design.rectangle import Rectangle, apply, tabulate
from mlpmds_cli.design.region import Region

_DEGREE, _POINTS = 12, 600
# A map that misses the floor by a thousandth has missed it, so the penalty must weigh less.
_EMPHASIS, _GAIN, _NEGLIGIBLE = 100.0, 1e-3, 1e-7


def fit_distances(region: Region) -> PolynomialProjection:
    """Any polynomial in x and y, on the stereographic map."""
    rectangle = Rectangle.around(region, Stereographic, free_terms(_DEGREE))
    pairs = RmsDistance.among(region.places, region.weights, _POINTS)
    weights: Floats = np.zeros(len(rectangle.terms))
    stress = Stress(rectangle, pairs)
    for _ in range(2):  # the second time, the penalty has its true size beside the stress
        stress.unit = (stress.unit * stress.value(weights) + _NEGLIGIBLE**2) / _EMPHASIS
        weights = rectangle.descend(stress, weights, np.zeros(()), _GAIN)
    return rectangle.projection(rectangle.polynomial(weights))


class Stress:
    """The sum over pairs of w_ij (|p_i - p_j| - d_ij)^2, in `unit`s."""

    def __init__(self, rectangle: Rectangle, pairs: RmsDistance) -> None:
        points = rectangle.points(pairs.coordinates)
        self._pairs, self.unit = pairs, 1.0
        self._start = rectangle.unit * rectangle.scale * points
        self._table = rectangle.unit * tabulate(rectangle.terms, points).swapaxes(0, 1).copy()

    def _positions(self, weights: Floats) -> Floats:
        return self._start + apply(self._table, weights)

    def value(self, weights: Floats) -> float:
        return self._pairs.error(self._positions(weights)) ** 2 / self.unit

    def _laplacian(self, values: Floats) -> Floats:
        """The matrix L for which x' L y is the sum of value_ij (x_i - x_j) (y_i - y_j)."""
        matrix = np.zeros((self._start.shape[1],) * 2)
        matrix[self._pairs.first, self._pairs.second] = -values
        matrix = matrix + matrix.T
        np.fill_diagonal(matrix, -matrix.sum(axis=0))
        return matrix

    def derivatives(self, weights: Floats) -> tuple[Floats, Floats]:
        """Gauss and Newton's Hessian: each pair is stiff along its own direction (x, y)."""
        pairs, positions, (by_x, by_y) = self._pairs, self._positions(weights), self._table
        steps = positions.take(pairs.first, axis=1) - positions.take(pairs.second, axis=1)
        on_map = np.sqrt(squared_lengths(steps)) + 1e-9
        shares, (x, y) = 2 * pairs.weights / self.unit, steps / on_map
        pulls = positions @ self._laplacian(shares * (1 - pairs.true / on_map))
        mixed = by_x.T @ self._laplacian(shares * x * y) @ by_y
        hessian = by_x.T @ self._laplacian(shares * x * x) @ by_x + mixed + mixed.T
        hessian += by_y.T @ self._laplacian(shares * y * y) @ by_y
        return pulls[0] @ by_x + pulls[1] @ by_y, hessian
