"""The polynomial maps of least worst scale error: any map, a conformal one, an equal-area one."""

from functools import partial

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.design.bases import Lambert, Stereographic
from mlpmds_cli.design.polynomial import (
    conformal_terms,
    divergence_free_terms,
    free_terms,
    gradient,
)
from mlpmds_cli.design.projections import PolynomialProjection, midpoint_jacobian
from mlpmds_cli.design.rectangle import Rectangle, apply, monomials_at, packed
from mlpmds_cli.design.region import Region
from mlpmds_cli.design.thinning import extremes
from mlpmds_cli.earth.tissot import complex_parts, product

# An equal-area map has two polynomials, and GDAL reads a CRS file of under 10,000 characters.
_DEGREE, _CONFORMAL_DEGREE, _EQUAL_AREA_DEGREE = 12, 16, 10
# Each p of the p-norm, and the side of the cells from each of which it takes a point; at last, all.
_STAGES = (2, 1 / 40), (6, 1 / 55), (16, 1 / 80), (50, 1e-6), (200, 1e-6)
_GAIN, _MOST_ROUNDS = 2e-3, 3
# No bending of the margin is worth a scale error that is below this already.
_NEGLIGIBLE = 1e-6


def fit_scale(region: Region) -> PolynomialProjection:
    """Any polynomial in x and y, on the stereographic map."""
    rectangle = Rectangle.around(region, Stereographic, free_terms(_DEGREE))
    return rectangle.projection(rectangle.polynomial(_minimax(rectangle, ScaleErrors)))


def fit_angles(region: Region) -> PolynomialProjection:
    """A polynomial in x + i y, on the stereographic map. It is exactly conformal."""
    rectangle = Rectangle.around(region, Stereographic, conformal_terms(_CONFORMAL_DEGREE))
    return rectangle.projection(rectangle.polynomial(_minimax(rectangle, ScaleErrors)))


def fit_areas(region: Region) -> PolynomialProjection:
    """The map from m - v(m) to m + v(m), on Lambert's map. It is exactly equal-area."""
    rectangle = Rectangle.around(
        region, Lambert, divergence_free_terms(_EQUAL_AREA_DEGREE), share=0.5
    )
    weights = _minimax(rectangle, EqualAreaErrors)
    return rectangle.projection(rectangle.polynomial(weights), rectangle.polynomial(-weights))


def _minimax(rectangle: Rectangle, kind: type["ScaleErrors"]) -> Floats:
    """The p-norm tends to the maximum as p grows, and each p starts from the last one's answer."""
    coordinates = rectangle.region.fit_points
    points, base = rectangle.points(coordinates), rectangle.base.jacobian(coordinates)
    weights: Floats = np.zeros(len(rectangle.terms))
    gram: Floats = np.zeros(())
    for exponent, cell in _STAGES:
        rows = extremes(points, cell * np.ptp(points, axis=1).max(), 1)
        stage = partial(kind, rectangle, points[:, rows], base.take(rows, axis=2), exponent)
        errors = stage(weights)
        for _ in range(_MOST_ROUNDS):
            weights = rectangle.descend(errors, weights, gram / errors.unit**2, _GAIN)
            # An equal-area map's midpoints have moved, and on a thin region that matters.
            expected, errors = errors.norm(weights) + _NEGLIGIBLE, stage(weights)
            if errors.unit < 1.01 * expected:
                break
        if exponent == 2:
            # At a high p the Hessian sees only the worst points. This mean square change of all
            # the errors keeps a step from making others the worst.
            gram = (
                errors.derivatives(weights)[1]
                * errors.unit
                * errors.norm(weights)
                / (2 * len(rows))
            )
    return weights


class ScaleErrors:
    """The p-norm of |a| + |b| - 1 and |a| - |b| - 1, over its value at the `start` weights.

    The map's Jacobian is F B, with F the polynomial's and B the base's.
    """

    def __init__(
        self, rectangle: Rectangle, points: Floats, base: Floats, exponent: int, start: Floats
    ) -> None:
        self._rectangle, self._base, self._exponent = rectangle, base, exponent
        points = self._arguments(rectangle, points, start)
        self._monomials = monomials_at(points, rectangle.degree - 1)
        slopes = packed(gradient(rectangle.terms)[..., :-1, :-1])
        self._slopes = slopes.reshape(len(start), 4, -1).T.copy()  # (monomial, entry of F, term)
        self.unit = self.norm(start) + _NEGLIGIBLE

    @staticmethod
    def _arguments(rectangle: Rectangle, points: Floats, weights: Floats) -> Floats:
        """Where the polynomial is taken, for these points of the base."""
        return points

    @staticmethod
    def _warp(outer: Floats) -> Floats:
        """The Jacobian from the base to the map, of F."""
        return outer

    @staticmethod
    def _pull_back(outer: Floats, gradients: Floats) -> Floats:
        """Gradients in that Jacobian, as gradients in F."""
        return gradients

    def _outer(self, weights: Floats) -> Floats:
        bending = apply(self._slopes, weights).T @ self._monomials
        return bending.reshape(2, 2, -1) + self._rectangle.scale * np.eye(2)[..., None]

    def _residuals(self, outer: Floats) -> tuple[Floats, float, Floats, Floats]:
        """The (2, n) errors over their p-norm; that norm; a and b."""
        a, b = complex_parts(product(self._warp(outer), self._base))
        errors = abs(a) - 1 + np.array([abs(b), -abs(b)])
        worst = abs(errors).max()
        norm = worst * self._power(errors / worst, self._exponent).sum() ** (1 / self._exponent)
        return errors / norm, float(norm), a, b

    def _power(self, values: Floats, exponent: int) -> Floats:
        """The floor keeps it from the subnormal floats, which are slow."""
        return np.maximum(abs(values), 1e-30 ** (1 / self._exponent)) ** exponent

    def norm(self, weights: Floats) -> float:
        return self._residuals(self._outer(weights))[1]

    def value(self, weights: Floats) -> float:
        return self.norm(weights) / self.unit

    def derivatives(self, weights: Floats) -> tuple[Floats, Floats]:
        outer, p = self._outer(weights), self._exponent
        errors, norm, a, b = self._residuals(outer)
        curvatures = self._power(errors, p - 2)
        rows = np.flatnonzero(curvatures.max(axis=0) > 1e-3 * curvatures.max())
        curvatures, a, b = curvatures[:, rows], a[rows], b[rows]
        pulls = curvatures * errors[:, rows]

        # At each point the Hessian is diagonal in four changes: of either scale, and turns of b, a.
        stiffness = np.vstack(
            [
                (p - 1) / norm * curvatures,
                abs(pulls[0] - pulls[1]) / (abs(b) + 1e-9 * norm),
                pulls.sum(axis=0).clip(0) / abs(a),
            ]
        )
        along_a, along_b = np.exp(1j * np.angle([a, b])) / 2
        in_a, in_b = along_a * np.c_[[1, 1, 0, 1j]], along_b * np.c_[[1, -1, 1j, 0]]
        plus, minus = in_a + in_b, in_a - in_b
        changes = np.array([[plus.real, -minus.imag], [plus.imag, minus.real]])
        changes = product(changes, self._base[..., None, rows].swapaxes(0, 1))
        changes = self._pull_back(outer[..., None, rows], changes).reshape(4, 4, -1)

        slopes = np.tensordot(self._monomials[:, rows], self._slopes, (0, 0))
        table = ((changes * np.sqrt(stiffness)).T @ slopes).reshape(-1, len(weights))
        slope = (changes[:, :2] * pulls).sum(axis=1).T.ravel() @ slopes.reshape(-1, len(weights))
        hessian = table.T @ table - (p - 2) / norm * np.outer(slope, slope)
        return slope / self.unit, hessian / self.unit


class EqualAreaErrors(ScaleErrors):
    """The same for the Jacobian F (2 I - F)^-1 B, with F taken at the midpoints m.

    Those move little with the weights, and stay where they are at the start.
    """

    _warp = staticmethod(midpoint_jacobian)

    @staticmethod
    def _arguments(rectangle: Rectangle, points: Floats, weights: Floats) -> Floats:
        return rectangle.polynomial(-weights).solve(points)

    @staticmethod
    def _pull_back(outer: Floats, gradients: Floats) -> Floats:
        """With G = (2 I - F)^-1, which is F / det F, the warp changes by 2 G dF G."""
        (a, b), (c, d) = outer
        transposed = outer.swapaxes(0, 1) / (a * d - b * c)
        return 2 * product(transposed, product(gradients, transposed))
