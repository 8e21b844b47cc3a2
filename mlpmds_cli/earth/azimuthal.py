"""The azimuthal map that every model of the Earth starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import (
    ECCENTRICITY_SQUARED,
    EQUATORIAL_RADIUS,
    FLATTENING,
    cartesian,
    from_normals,
    local_axes,
)

_SEMI_AXES = EQUATORIAL_RADIUS * np.array([[1.0], [1.0], [1 - FLATTENING]])


@dataclass(frozen=True)
class Azimuthal:
    """Azimuthal equidistant map of the sphere that fits WGS84 best at the centre.

    Points reach that sphere along its own radii. Near the centre this agrees with the geodesic
    azimuthal equidistant map to second order, at a small part of the cost; it is one-to-one
    everywhere but opposite the centre.
    """

    latitude: float
    longitude: float

    @cached_property
    def radius(self) -> float:
        """Of the sphere, in metres. The whole Earth lies within pi times this of the origin."""
        squeeze = 1 - ECCENTRICITY_SQUARED * np.sin(np.radians(self.latitude)) ** 2
        return float(EQUATORIAL_RADIUS * (1 - FLATTENING) / squeeze)

    @cached_property
    def _axes(self) -> Floats:
        return local_axes(np.array([self.latitude, self.longitude]))

    @cached_property
    def _sphere_centre(self) -> Floats:
        surface = cartesian(np.array([self.latitude, self.longitude]))
        return (surface - self.radius * self._axes[2])[:, None]

    def _local(self, coordinates: Floats) -> tuple[Floats, Floats, Floats]:
        """East, north and up from the sphere's centre; the distance from its axis; the angle."""
        points = cartesian(coordinates[:2])
        points -= self._sphere_centre
        local = self._axes @ points
        # The nudge gives the centre and its antipode a direction.
        local[1] += 1e-30
        across = np.sqrt(local[0] * local[0] + local[1] * local[1])
        return local, across, np.pi / 2 - np.arctan(local[2] / across)

    def forward(self, coordinates: Floats) -> Floats:
        """Metres east and north on the map, (2, n), of (2, n) degrees."""
        local, across, angle = self._local(coordinates)
        return local[:2] * (self.radius * angle / across)

    def inverse(self, plane: Floats) -> Floats:
        """Degrees, (2, n), of map positions. Past the map's rim they run on round the globe."""
        distance = np.sqrt(plane[0] ** 2 + plane[1] ** 2) + 1e-30
        half = np.tan(distance / (2 * self.radius))
        doubled = 2 / (1 + half * half)
        rays = self._axes.T @ np.vstack([plane * (doubled * half / distance), doubled - 1])
        # Where the ellipsoid is the unit sphere, a quadratic gives each ray's length.
        start, rays = self._sphere_centre / _SEMI_AXES, rays / _SEMI_AXES
        square, linear = np.einsum("kn,kn->n", rays, rays), start[:, 0] @ rays
        length = (np.sqrt(linear**2 + square * (1 - np.sum(start**2))) - linear) / square
        return from_normals((start + length * rays) / _SEMI_AXES)

    def jacobian(self, coordinates: Floats) -> Floats:
        """Map metres for each metre east and north on the ground; (2, 2, n)."""
        local, across, angle = self._local(coordinates)
        steps = np.einsum("ak,skn->asn", self._axes, local_axes(coordinates)[:2])
        outward = local[:2] / across
        away = np.einsum("an,asn->sn", outward, steps[:2])
        turn = (local[2] * away - across * steps[2]) / (across**2 + local[2] ** 2)
        # Close to the centre, angle / across is all rounding; its limit is 1 / radius.
        sideways = np.where(angle < 1e-6, 1.0, self.radius * angle / across)
        return sideways * steps[:2] + outward[:, None] * (self.radius * turn - sideways * away)
