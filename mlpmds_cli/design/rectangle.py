"""The rectangle on which a polynomial is fitted, and Newton's method with a penalty to tame it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.design.bases import Base
from mlpmds_cli.design.footprint import Footprint
from mlpmds_cli.design.polynomial import Polynomial, conformal_terms, degrees, gradient, powers
from mlpmds_cli.design.projections import PolynomialProjection
from mlpmds_cli.design.region import Region

_NODES = np.cos(
    np.linspace(0, np.pi, 27)
)  # Chebyshev's: like a polynomial's waves, close at the ends
_LATTICE = np.array(np.meshgrid(_NODES, _NODES)).reshape(2, -1)
_MARGIN, _NARROWEST_MARGIN = 0.15, 150_000.0
_LOOSEST, _TIMES_BASE = 0.55, 30.0
_SOFT, _HARD = 1.0, 0.003
_MOST_STEPS = 25


class Loss(Protocol):
    """A function of a polynomial's weights, of about 1."""

    def value(self, weights: Floats) -> float: ...

    def derivatives(self, weights: Floats) -> tuple[Floats, Floats]:
        """The gradient, and a positive semi-definite stand-in for the Hessian."""


def packed(coefficients: Floats) -> Floats:
    """Squares of coefficients, (..., k, k), without the places that are past their degree."""
    return coefficients[..., degrees(coefficients.shape[-1]) < coefficients.shape[-1]]


def monomials_at(points: Floats, degree: int) -> Floats:
    """The (M, n) values that `packed` coefficients multiply."""
    i, j = np.nonzero(degrees(degree + 1) <= degree)
    x, y = powers(points, degree).swapaxes(0, 1)
    return x[i] * y[j]


def tabulate(terms: Floats, points: Floats) -> Floats:
    """The values of polynomials (K, ..., k, k) at (2, n) points; (n, ..., K)."""
    values = monomials_at(points, terms.shape[-1] - 1)
    return np.tensordot(values, np.moveaxis(packed(terms), 0, -1), (0, -2))


def apply(table: Floats, weights: Floats) -> Floats:
    """`table @ weights` as one product, where `@` would make a small one for each point."""
    return (table.reshape(-1, len(weights)) @ weights).reshape(table.shape[:-1])


@dataclass(frozen=True)
class Rectangle:
    """A region and a margin, on a base map. Lengths are in `unit`s, half of its longer side.

    The polynomial is `scale` times the identity, plus a weighted sum of `terms`. Away from its
    data a polynomial runs wild. So with D the derivative of that sum, and q = |D|^2 / limit^2 on a
    lattice over the whole rectangle, the fit pays a little for the mean of q, and for the sum of
    q^4, which is a wall. While |D| is below the scale there is no fold, and below about half of it
    PROJ's inverse converges.
    """

    region: Region
    base: Base
    unit: float
    sides: Floats
    scale: float
    limit: float
    terms: Floats

    @classmethod
    def around(
        cls, region: Region, kind: type[Base], terms: Floats, share: float = 1
    ) -> "Rectangle":
        """The polynomial may have this `share` of the bending that a whole map may have."""
        # Beside a pole, PROJ's oblique formulas lose centimetres that its polar ones keep.
        polar = abs(region.middle[0]) == 90
        centre = region.middle if polar else [region.chart.latitude, region.chart.longitude]
        base = kind(*np.round(centre, 6).tolist())
        hull = base.forward(region.hull)
        extent = abs(hull).max(axis=1, keepdims=True)
        margin = max(_MARGIN * extent.max(), min(_NARROWEST_MARGIN, 2 * extent.max()))
        # Tools transform the corners of the area of use, so take those in if they are near.
        corners = abs(base.forward(region.bounds.frame())).max(axis=1, keepdims=True)
        halves = np.clip(1.02 * corners, extent + margin, extent + 2 * margin).round()
        unit = float(halves.max())
        # The scale of either base departs from 1 by up to a quarter of the squared angle.
        at_edge = squared_lengths(hull).max() / (2 * region.chart.radius) ** 2
        at_corner = squared_lengths(halves)[0] / (2 * region.chart.radius) ** 2
        scale = 1 / (1 + at_edge * (base.exponent - 0.5))
        limit = share * scale * min(_LOOSEST, _TIMES_BASE * at_corner)
        # Terms whose derivatives are orthonormal keep the Hessian well conditioned.
        slopes = tabulate(gradient(terms), _LATTICE * halves / unit).reshape(-1, len(terms))
        whitening = np.linalg.inv(np.linalg.qr(slopes, "r")).T
        terms = limit * np.tensordot(whitening, terms, 1)
        return cls(region, base, unit, halves / unit, scale, limit, terms)

    @property
    def degree(self) -> int:
        return self.terms.shape[-1] - 1

    def points(self, coordinates: Floats) -> Floats:
        return self.base.forward(coordinates) / self.unit

    def polynomial(self, weights: Floats) -> Polynomial:
        start = self.scale * conformal_terms(self.degree)[0]
        return Polynomial(start + np.tensordot(weights, self.terms, 1), self.sides)

    @cached_property
    def _slopes(self) -> Floats:
        """D for each term, (n, 4, K), in units of the limit."""
        slopes = tabulate(gradient(self.terms), _LATTICE * self.sides) / self.limit
        return slopes.reshape(-1, 4, len(self.terms))

    def value(self, weights: Floats) -> float:
        """The penalty."""
        q = squared_lengths(apply(self._slopes, weights).T)
        return float(_SOFT * q.mean() + _HARD * np.square(q * q).sum())

    def derivatives(self, weights: Floats) -> tuple[Floats, Floats]:
        bending = apply(self._slopes, weights)
        q = squared_lengths(bending.T)
        soft, near = 2 * _SOFT / len(q), q > 0.05
        q, slopes = q[near, None], self._slopes[near]
        radial = np.einsum("nc,nck->nk", bending[near], slopes)
        rows = (slopes * q[..., None] ** 1.5).reshape(-1, len(weights))
        hessian = 8 * rows.T @ rows + 48 * (radial * q * q).T @ radial
        slope = soft * weights + 8 * _HARD * (radial * q**3).sum(axis=0)
        return slope, soft * np.eye(len(weights)) + _HARD * hessian

    def descend(self, loss: Loss, weights: Floats, metric: Floats, gain: float) -> Floats:
        """Newton's method on the loss and the penalty, until a step promises less than `gain`.

        As in Levenberg and Marquardt's method, the Hessian gets a multiple of `metric` that grows
        when the line search must cut a step short.
        """

        def total(weights: Floats) -> float:
            return loss.value(weights) + self.value(weights)

        value, damping = total(weights), 5.0
        for _ in range(_MOST_STEPS):
            slope, hessian = map(np.add, loss.derivatives(weights), self.derivatives(weights))
            step = -np.linalg.solve(hessian + damping * metric, slope)
            length, value = _line_search(total, weights, step, value)
            weights = weights + length * step
            if not length or -slope @ step < gain:
                break
            damping *= 0.4 / length
        return weights

    def projection(
        self, outer: Polynomial, inner: Polynomial | None = None
    ) -> PolynomialProjection:
        """The map with its origin at the region's middle, and north up there."""
        points = self.points(self.region.check_points)
        plane = outer(inner.solve(points) if inner else points) * self.unit
        projection = PolynomialProjection(
            outline=self.region.outline,
            bounds=self.region.bounds,
            footprint=Footprint.around(plane),
            base=self.base,
            unit=self.unit,
            outer=outer,
            inner=inner,
        )
        middle = self.region.middle[:, None]
        x, y = projection.jacobian(middle)[:, 1, 0]
        turn = np.array([[y, -x], [x, y]]) / np.hypot(x, y)
        return projection.moved(turn, -turn @ projection.forward(middle)[0])


def _line_search(
    function: Callable[[Floats], float], start: Floats, step: Floats, value: float
) -> tuple[float, float]:
    """The best of 2, 1, 1/2, 1/4... times a step, or 0 if none gains; and the value there."""
    best = 0.0
    for length in 0.5 ** np.arange(-1, 20):
        if (found := function(start + length * step)) < value:
            best, value = length, found
        elif best:
            break
    return best, value
