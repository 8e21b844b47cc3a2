"""A polynomial map of a rectangle, and the steps of PROJ's `horner` that hold it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats

_MOST_STEPS, _TOLERANCE = 200, 1e-12


def powers(values: Floats, degree: int) -> Floats:
    """The powers from 0 to `degree`, along a new first axis."""
    result = np.empty((degree + 1, *values.shape))
    result[0] = 1
    for exponent in range(degree):
        np.multiply(result[exponent], values, out=result[exponent + 1])
    return result


def degrees(size: int) -> Floats:
    """i + j, for each place in a square of coefficients."""
    return np.add.outer(np.arange(size), np.arange(size, dtype=float))


def gradient(coefficients: Floats) -> Floats:
    """The derivatives in x and y, (..., 2, k, k), of polynomials (..., k, k)."""
    exponents = np.arange(coefficients.shape[-1])
    by_x = np.roll(coefficients * exponents[:, None], -1, axis=-2)
    return np.stack([by_x, np.roll(coefficients * exponents, -1, axis=-1)], axis=-3)


def evaluate(coefficients: Floats, points: Floats) -> Floats:
    """The sums over i and j of `coefficients[..., i, j] x^i y^j` at (2, n) points; (..., n)."""
    size, count = coefficients.shape[-1], points.shape[1]
    x, y = powers(points, size - 1).swapaxes(0, 1)
    partial = (coefficients.reshape(-1, size) @ y).reshape(*coefficients.shape[:-1], count)
    return np.einsum("...in,in->...n", partial, x)


def monomials(degree: int) -> Floats:
    """x^i y^j, for i + j from 1 to `degree`; (K, k, k)."""
    size = degree + 1
    wanted = (degrees(size) > 0) & (degrees(size) < size)
    return np.eye(size * size)[wanted.ravel()].reshape(-1, size, size)


def free_terms(degree: int) -> Floats:
    """Each monomial, along x and along y; (K, 2, k, k)."""
    terms = np.einsum("ab,kij->akbij", np.eye(2), monomials(degree))
    return terms.reshape(-1, *terms.shape[2:])


def conformal_terms(degree: int) -> Floats:
    """z, i z, z^2, i z^2 and so on, for z = x + i y; (K, 2, k, k). The first is the identity."""
    term = np.zeros((degree + 1, degree + 1), complex)
    term[0, 0], terms = 1, []
    for _ in range(degree):
        term = np.roll(term, 1, axis=0) + 1j * np.roll(term, 1, axis=1)
        terms += [[term.real, term.imag], [-term.imag, term.real]]
    return np.array(terms)


def divergence_free_terms(degree: int) -> Floats:
    """(dH/dy, -dH/dx) for each monomial H from the second degree on; (K, 2, k, k)."""
    by_x, by_y = gradient(monomials(degree + 1)).swapaxes(0, 1)[..., :-1, :-1]
    terms = np.stack([by_y, -by_x], axis=1)
    return terms[~terms[..., 0, 0].any(axis=1)]


@dataclass(frozen=True)
class Polynomial:
    """Axis a of the image is the sum of `coefficients[a, i, j] x^i y^j`, with i + j <= degree.

    It is meant for the rectangle in which |x| and |y| are at most `sides`, (2, 1), of which the
    greater is 1. There its derivative stays near a multiple of the identity, so it is one-to-one.
    """

    coefficients: Floats
    sides: Floats

    def __call__(self, points: Floats) -> Floats:
        return evaluate(self.coefficients, points)

    def jacobian(self, points: Floats) -> Floats:
        """(2, 2, n), at (2, n) points."""
        return evaluate(gradient(self.coefficients), points)

    @cached_property
    def _mean_scale(self) -> float:
        lattice = np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1) * self.sides
        return float(np.trace(self.jacobian(lattice)).mean() / 2)

    def solve(self, images: Floats) -> Floats:
        """The points of the rectangle that have these (2, n) images; NaN where there is none.

        With s the mean scale, p <- p - (f(p) - image) / s is a contraction, and stays one when it
        is clipped to the rectangle. Each point stops by itself, so others cannot change its result.
        """
        solved, rows = np.full(images.shape, np.nan), np.arange(images.shape[1])
        points = (images / self._mean_scale).clip(-self.sides, self.sides)
        for _ in range(_MOST_STEPS):
            aimed = points - (self(points) - images) / self._mean_scale
            points, before = np.minimum(np.maximum(aimed, -self.sides), self.sides), points
            moving = (abs(points - before) > _TOLERANCE).any(axis=0)
            if not moving.all():
                found = np.flatnonzero(~moving & (aimed == points).all(axis=0))
                solved[:, rows[found]] = points.take(found, axis=1)
                rows, points, images = (
                    part.compress(moving, -1) for part in (rows, points, images)
                )
            if not len(rows):
                break
        return solved

    def guard(self, unit: float) -> list[str]:
        """PROJ's steps that move nothing, and fail outside the rectangle in either direction.

        `horner` holds its input to a square. So one step stretches the rectangle to a square, and
        the next shrinks it again.
        """
        stretches = [1 / self.sides, self.sides][: 1 + (self.sides.min() < 1)]
        return [_horner(conformal_terms(1)[0] * by[..., None], unit, 1) for by in stretches]

    def step(self, unit: float) -> str:
        """PROJ's step for coordinates in metres, of which `unit` make 1."""
        return _horner(self.coefficients, unit, 2)


def _horner(coefficients: Floats, unit: float, reach: float) -> str:
    """A map that meets the Cauchy-Riemann equations takes the shorter, complex form.

    Its variable is northing + i easting. In the real form, u runs through the powers of easting
    first, and v through those of northing.
    """
    size = coefficients.shape[-1]
    east, north = coefficients * unit ** (1 - degrees(size))
    (a, b), (c, d) = gradient(coefficients)
    if np.allclose([a, b], [d, -c], rtol=1e-13, atol=0):
        lists = {"c": np.column_stack([north[0], east[0]]).ravel()}
    else:
        lists = {"u": east.T[degrees(size) < size], "v": north[degrees(size) < size]}
    terms = (f"+fwd_{name}={','.join(f'{x + 0:.15g}' for x in lists[name])}" for name in lists)
    return (
        f"+proj=horner +deg={size - 1} +range={reach * unit:.16g} +fwd_origin=0,0 "
        f"+inv_tolerance=0.0001 {' '.join(terms)}"
    )
