"""The metrics: how far apart two rows truly are, by their coordinates."""

from typing import Any, ClassVar, Self

import numpy as np

from mlpmds_cli.arrays import Floats, middle, squared_lengths
from mlpmds_cli.earth import coordinates as earth
from mlpmds_cli.mds.distances import VectorDistances, epsilon_of
from mlpmds_cli.mds.kernels import FOUR, HALF, ONE, QUARTER, TINY, formula
from mlpmds_cli.mds.objectives import Objective
from mlpmds_cli.mds.problem import PlaceProblem, Problem

# arctan(t) / t - 1 on [0, 1], in powers of t squared: a minimax fit, within 2e-8.
_A1, _A2, _A3, _A4 = map(np.float32, (-0.3333315272, 0.1999377249, -0.1421105241, 0.1066599305))
_A5, _A6, _A7, _A8 = map(np.float32, (-0.0755218928, 0.0432115632, -0.0163677439, 0.0029206460))
# 1 - sqrt(1 - e^2 m), in powers of m; the last term also stands for those after it.
_E1 = np.float32(earth.ECCENTRICITY_SQUARED / 2)
_E2 = np.float32(earth.ECCENTRICITY_SQUARED**2 / 8 + earth.ECCENTRICITY_SQUARED**3 / 16)
# Up to this angle, about 1,000 km, the geodesic formula is within 1e-7 of the distance.
_FORMULA_REACH = 0.16
# Rounding under this share of a distance is not worth double precision.
_UNNOTICED = 2e-5


@formula
def _chord(chord_squared: Any, height_sum: Any, height_gap: Any) -> Any:
    return np.sqrt(chord_squared)


@formula
def _arc(chord_squared: Any) -> tuple[Any, Any, Any]:
    """The angle 2 arcsin(c / 2) under a chord of the unit sphere; its half's sine and cosine."""
    sine_squared = np.minimum(chord_squared * QUARTER, ONE)
    sine, cosine = np.sqrt(sine_squared), np.sqrt(ONE - sine_squared)
    tangent = sine / (ONE + cosine)
    u = tangent * tangent
    series = u * (
        _A1 + u * (_A2 + u * (_A3 + u * (_A4 + u * (_A5 + u * (_A6 + u * (_A7 + u * _A8))))))
    )
    return FOUR * (tangent + tangent * series), sine, cosine


@formula
def _great_circle(chord_squared: Any, height_sum: Any, height_gap: Any) -> Any:
    return _arc(chord_squared)[0]


@formula
def _lambert(chord_squared: Any, height_sum: Any, height_gap: Any) -> Any:
    """angle x sqrt(1 - e² s), where s is the path's mean squared slope along the polar axis.

    This is Lambert's formula, carried to second order so that it is exact for near points.
    """
    angle, sine, cosine = _arc(chord_squared)
    middle = np.minimum(height_sum * height_sum / (FOUR * cosine * cosine + TINY), ONE)
    climb = height_gap * height_gap / (chord_squared + TINY)
    slope = HALF * (climb + middle) + (climb - middle) * (sine * cosine / (angle + TINY))
    return angle - angle * slope * (_E1 + slope * _E2)


class Metric(VectorDistances):
    """The class is a metric, and an instance has the distances of some points under it.

    One that runs `over_the_surface` of the Earth takes no altitude.
    """

    name: ClassVar[str]
    over_the_surface: ClassVar[bool]

    @classmethod
    def of(cls, coordinates: Floats) -> Self:
        """Of (P, n) coordinates."""
        raise NotImplementedError

    def vectors_of(self, coordinates: Floats) -> Floats:
        """Other points' vectors, scaled and centred as these are."""
        raise NotImplementedError

    @classmethod
    def canonical(cls, coordinates: Floats) -> Floats:
        """The coordinates that count, with one spelling for each point."""
        return earth.canonical(coordinates[:2] if cls.over_the_surface else coordinates)

    @classmethod
    def problem(cls, coordinates: Floats, weights: Floats) -> Problem:
        return PlaceProblem(cls.of(coordinates), weights, coordinates, cls.over_the_surface)


class Measured(Metric):
    """No formula gives it: a table does, for some pairs of places."""

    name, over_the_surface = "measured", True


class Straight(Metric):
    """Euclidean, between the `points` that coordinates stand for."""

    formula, name, over_the_surface = _chord, "euclidean", False
    points: ClassVar[Any]

    @classmethod
    def of(cls, coordinates: Floats) -> Self:
        points = cls.points(coordinates)
        centre = middle(points)
        unit = float(np.abs(points - centre).max()) or 1.0
        return cls((points - centre) / unit, centre / unit, unit)

    def vectors_of(self, coordinates: Floats) -> Floats:
        return type(self).points(coordinates) / self.unit - self.centre

    def for_all_pairs(self) -> Self:
        return self


class Euclidean(Straight):
    """Between rows of features."""

    points = np.asarray

    @classmethod
    def canonical(cls, coordinates: Floats) -> Floats:
        return coordinates

    @classmethod
    def problem(cls, coordinates: Floats, weights: Floats) -> Problem:
        return Problem(cls.of(coordinates), weights)


class Chord(Straight):
    """Straight through the Earth, between places with any altitude."""

    points = earth.cartesian


class Haversine(Metric):
    """Along the great circle, on the sphere of mean radius."""

    formula, name, over_the_surface = _great_circle, "haversine", True
    directions, radius = earth.normals, earth.MEAN_RADIUS

    @classmethod
    def of(cls, coordinates: Floats) -> Self:
        vectors = cls.directions(coordinates)
        centre = middle(vectors)
        return cls(vectors - centre, centre, cls.radius)

    def vectors_of(self, coordinates: Floats) -> Floats:
        return type(self).directions(coordinates) - self.centre


class Geodesic(Haversine):
    """On WGS84, by a formula on the sphere to which the ellipsoid is stretched."""

    formula, name = _lambert, "geodesic"
    directions, radius = earth.reduced_vectors, earth.EQUATORIAL_RADIUS

    @classmethod
    def problem(cls, coordinates: Floats, weights: Floats) -> Problem:
        return _GeodesicProblem(cls.of(coordinates), weights, coordinates, True)


class _ExactGeodesic(Geodesic):
    """In double precision, with the long geodesics from PROJ: fifty times the work."""

    precision = np.float64

    def across(self, rows: Floats, columns: Floats, dtype: type) -> Floats:
        return super().across(rows, columns, np.float64).astype(dtype, copy=False)

    def between(self, first: Floats, second: Floats) -> Floats:
        distances = super().between(first, second)
        if (far := distances > _FORMULA_REACH).any():
            ends = (np.broadcast_to(end, (3, *far.shape))[:, far] for end in (first, second))
            places = (earth.from_reduced_vectors(end + self.centre) for end in ends)
            distances[far] = earth.geodesics(*places) / self.unit
        return distances


class _GeodesicProblem(PlaceProblem):
    def needs_exact(self, positions: Floats, objective: Objective) -> bool:
        """The formula's error shows for small clusters far apart, most of all near antipodes.

        It measures along the great circle. At an angle r from the antipode the true path leaves
        that, and is shorter by up to k² / 2r, where k = f pi / 2; the factor that carries this to
        shorter distances is measured against PROJ. Rounding shows under a relative objective.
        """
        few, weights = self.coreset(200)
        true, k = self.distances.block(few, few, np.float64), earth.FLATTENING * np.pi / 2
        bound = k * k * (true / np.pi) ** 2.5 / np.maximum(np.pi - k - true, k / 4)
        rounding = epsilon_of(self.distances, np.float32) * objective.relative
        quick = true + bound * (true > _FORMULA_REACH) + rounding * (rounding > _UNNOTICED * true)
        on_map = np.sqrt(squared_lengths(positions[:, few, None] - positions[:, None, few]))
        epsilon = epsilon_of(self.distances, np.float64)
        of_quick, of_layout = (
            weights @ objective.residual(lengths, true, epsilon)[0] ** 2 @ weights
            for lengths in (quick, on_map)
        )
        return len(few) > 1 and bool(of_quick > 1e-3 * of_layout)

    def exact(self) -> Problem:
        return PlaceProblem(_ExactGeodesic(**vars(self.distances)), self.weights, self.places, True)
