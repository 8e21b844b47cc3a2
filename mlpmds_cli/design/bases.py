"""The conformal and the equal-area azimuthal maps of WGS84, on which a polynomial is laid.

They are PROJ's `stere` and `laea` (Snyder, Map Projections: A Working Manual, 21 and 24), here with
their derivatives. Both go through a sphere, on which a place keeps its longitude and has an
auxiliary latitude.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.design.footprint import Bounds
from mlpmds_cli.earth.coordinates import (
    ECCENTRICITY_SQUARED,
    EQUATORIAL_RADIUS,
    from_normals,
    local_axes,
    normals,
)

_E2 = ECCENTRICITY_SQUARED
# Snyder's q is (1 - e^2) s Q(s^2), for s the sine of the latitude. These are Q's coefficients, and
# those of (Q(1)^2 - u Q(u)^2) / (1 - u), which gives a cosine without cancellation at the poles.
_Q = np.array([(2 * k + 2) / (2 * k + 1) * _E2**k for k in range(8)])
_REST = np.cumsum(np.convolve(_Q, _Q)[::-1])[::-1][:8]
_AUTHALIC_RADIUS = float(EQUATORIAL_RADIUS * np.sqrt((1 - _E2) * _Q.sum() / 2))


@dataclass(frozen=True)
class Base(ABC):
    """The map `axes * g(up) * (east, north)` of a place's unit vector, as seen from the centre.

    Here g = (2 / (1 + up)) ** `exponent`, and `axes` make the scale 1 at the centre.
    """

    latitude: float
    longitude: float
    name: ClassVar[str]
    exponent: ClassVar[float]

    @staticmethod
    @abstractmethod
    def _tangent_ratio(sine_squared: Floats) -> Floats:
        """The tangent of the auxiliary latitude over that of the latitude."""

    @staticmethod
    @abstractmethod
    def _northward(eastward: Floats) -> Floats:
        """Radians on the sphere for each metre north, given those for each metre east."""

    @abstractmethod
    def _up(self, squared: Floats) -> Floats:
        """`up`, of the squared length of `g(up) * (east, north)`."""

    def steps(self, bounds: Bounds) -> list[str]:
        """The map as PROJ's steps, for a region. The first is a standard projection."""
        return [f"+proj={self.name} +lat_0={self.latitude!r} +lon_0={self.longitude!r}"]

    def _on_sphere(self, coordinates: Floats) -> Floats:
        tangent = np.tan(np.radians(coordinates[0]))
        tangent *= self._tangent_ratio(1 - 1 / (1 + tangent * tangent))
        return np.array([np.degrees(np.arctan(tangent)), coordinates[1]])

    def _to_sphere_scales(self, latitudes: Floats) -> Floats:
        """Radians on the sphere for each metre east and north; (2, n)."""
        sine_squared = np.sin(np.radians(latitudes)) ** 2
        spread = 1 + sine_squared * (self._tangent_ratio(sine_squared) ** 2 - 1)
        eastward = np.sqrt((1 - _E2 * sine_squared) / spread) / EQUATORIAL_RADIUS
        return np.array([eastward, self._northward(eastward)])

    @cached_property
    def _frame(self) -> Floats:
        return local_axes(self._on_sphere(np.array([self.latitude, self.longitude])))

    @cached_property
    def _axes(self) -> Floats:
        return 1 / self._to_sphere_scales(np.array([self.latitude]))

    def forward(self, coordinates: Floats) -> Floats:
        """Metres, (2, n), of (2, n) degrees."""
        local = self._frame @ normals(self._on_sphere(coordinates))
        return local[:2] * (2 / (1 + local[2])) ** self.exponent * self._axes

    def inverse(self, plane: Floats) -> Floats:
        """Degrees, (2, n), of (2, n) metres; NaN off the map."""
        plane = plane / self._axes
        up = self._up(squared_lengths(plane))
        vectors = self._frame.T @ np.vstack([plane * ((1 + up) / 2) ** self.exponent, up])
        across, height = squared_lengths(vectors[:2]), vectors[2].copy()
        for _ in range(5):  # each turn gains four digits
            vectors[2] = height / self._tangent_ratio(vectors[2] ** 2 / (vectors[2] ** 2 + across))
        return from_normals(vectors)

    def jacobian(self, coordinates: Floats) -> Floats:
        """Map metres for each metre east and north on the ground; (2, 2, n)."""
        local = np.einsum("ak,skn->asn", self._frame, local_axes(self._on_sphere(coordinates)))
        steps, (*place, up) = local[:, :2], local[:, 2]
        slopes = steps[:2] - self.exponent / (1 + up) * np.array(place)[:, None] * steps[2]
        slopes *= (2 / (1 + up)) ** self.exponent * self._to_sphere_scales(coordinates[0])
        return slopes * self._axes[:, None]


class Stereographic(Base):
    """Conformal."""

    name, exponent = "stere", 1.0

    @staticmethod
    def _tangent_ratio(sine_squared: Floats) -> Floats:
        sine, eccentricity = np.sqrt(sine_squared + 1e-30), np.sqrt(_E2)
        sigma = np.sinh(eccentricity * np.arctanh(eccentricity * sine))
        return np.sqrt(1 + sigma * sigma) - sigma / sine

    @staticmethod
    def _northward(eastward: Floats) -> Floats:
        return eastward

    def _up(self, squared: Floats) -> Floats:
        return (4 - squared) / (4 + squared)


class Lambert(Base):
    """Equal-area."""

    name, exponent = "laea", 0.5

    @staticmethod
    def _tangent_ratio(sine_squared: Floats) -> Floats:
        return np.polyval(_Q[::-1], sine_squared) / np.sqrt(np.polyval(_REST[::-1], sine_squared))

    @staticmethod
    def _northward(eastward: Floats) -> Floats:
        return 1 / (_AUTHALIC_RADIUS**2 * eastward)

    def _up(self, squared: Floats) -> Floats:
        return 1 - squared / 2

    def steps(self, bounds: Bounds) -> list[str]:
        """Before PROJ 9.6, the inverse of `laea` is out by over 1 mm between latitudes 8 and 36.

        That of `aea` is exact except beside a pole, and reaches the same sphere.
        """
        if bounds.south > 40 or bounds.north < -40 or max(bounds.north, -bounds.south) > 89:
            return super().steps(bounds)
        pole = 90 if self.latitude > 0 else -90
        east, north = self._axes[:, 0].tolist()
        centre = float(self._on_sphere(np.array([self.latitude, 0]))[0])
        return [
            f"+proj=aea +lat_0={pole} +lat_1={pole} +lat_2={pole} +lon_0={self.longitude!r}",
            f"+inv +proj=laea +lat_0={pole} +R={_AUTHALIC_RADIUS!r}",
            f"+proj=laea +lat_0={centre!r} +R={east!r}",
            f"+proj=affine +s22={north / east!r}",
        ]


BASES = {base.name: base for base in (Stereographic, Lambert)}
