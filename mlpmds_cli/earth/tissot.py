"""Jacobians, as (2, 2, n) map metres for each metre east and north, and Tissot's two scales."""

from collections.abc import Callable

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import ECCENTRICITY_SQUARED, cartesian, from_normals, local_axes

_STEP_METRES = 50.0


def product(first: Floats, second: Floats) -> Floats:
    """Of 2 x 2 matrices, which lie along the first two axes."""
    return np.einsum("ab...,bc...->ac...", first, second)


def complex_parts(jacobians: Floats) -> tuple[Floats, Floats]:
    """The derivatives a = df/dz and b = df/dz*, for z = east + i north."""
    (xx, xy), (yx, yy) = jacobians
    return (xx + yy + 1j * (yx - xy)) / 2, (xx - yy + 1j * (yx + xy)) / 2


def scales(jacobians: Floats) -> Floats:
    """The largest scale |a| + |b| and the smallest |a| - |b|, which is negative in a fold."""
    a, b = map(abs, complex_parts(jacobians))
    return np.array([a + b, a - b])


def neighbours(coordinates: Floats) -> Floats:
    """The points a short step east, north, west and south of (2, n) degrees; (2, 4 n)."""
    steps = np.hstack([*local_axes(coordinates)[:2]]) * _STEP_METRES
    points = np.tile(cartesian(coordinates), 4) + np.hstack([steps, -steps])
    points[2] /= 1 - ECCENTRICITY_SQUARED
    return from_normals(points)


def differences(positions: Floats) -> Floats:
    """A map's Jacobians, from its positions of `neighbours`."""
    ahead, behind = positions.reshape(2, 2, 2, positions.shape[1] // 4).swapaxes(0, 1)
    return (ahead - behind) / (2 * _STEP_METRES)


def scales_of(forward: Callable[[Floats], Floats], coordinates: Floats) -> Floats:
    """`scales` at (2, n) degrees, of any function from degrees to metres."""
    return scales(differences(forward(neighbours(coordinates))))
