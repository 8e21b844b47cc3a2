"""The ground truth of a map: its rows' true distances, their unit, and the map's rivals."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks, squared_lengths
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, cartesian, normals
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.threads import ordered_map

# From the coordinates of some rows to their positions, and from two sets to matching distances.
Forward = Callable[[Floats], Floats]
Formula = Callable[[Floats, Floats], Floats]

# Two spellings of one place, such as 350.1 and -9.9 degrees east, lie nanometres apart.
_SAME_PLACE_METRES = 1e-6
_UNIT_ROWS = 300
# More than detours, or the flattening of a whole globe, do to most distances; less than feet do.
_MOST_STRETCH = 2.5


def euclidean(first: Floats, second: Floats) -> Floats:
    """|a - b| for matching points of two (P, n) sets."""
    return np.sqrt(squared_lengths(first - second))


def pair_distances(
    points: Floats, first: Ints, second: Ints, jobs: int | None, formula: Formula = euclidean
) -> Floats:
    """Distances between those of the (P, n) points that have these numbers."""

    def measure(block: slice) -> Floats:
        return formula(points.take(first[block], axis=1), points.take(second[block], axis=1))

    return np.concatenate([np.empty(0), *ordered_map(measure, row_blocks(len(first)), jobs)])


class OwnMetric(NamedTuple):
    """A metric that a map was made for, in place of the one that it is scored against."""

    name: str
    description: str
    formula: Formula


def own_metric(name: str | None) -> OwnMetric | None:
    """The metric that a map of places records, unless it is the geodesic."""
    match name:
        case None | "geodesic":
            return None
        case "haversine":
            return OwnMetric(name, "distances on a sphere", _haversine)
        case "euclidean":
            return OwnMetric(name, "chords through the Earth", _chord)
    raise MlpmdsError(f"the map was made for the unknown metric {name!r}; upgrade mlpmds")


def _haversine(first: Floats, second: Floats) -> Floats:
    """2 R atan(|a - b| / |a + b|), for upward unit vectors a and b."""
    first, second = normals(first), normals(second)
    return 2 * MEAN_RADIUS * np.arctan2(euclidean(first, second), euclidean(first, -second))


def _chord(first: Floats, second: Floats) -> Floats:
    return euclidean(cartesian(first), cartesian(second))


class GroundTruth(ABC):
    """What a map of n rows is scored against. Distances are in the map's unit."""

    name: str
    unit: str  # "m", or "" for any other
    coordinates: Floats
    jobs: int | None
    metres_per_unit: float | None = None
    made_for: OwnMetric | None = None

    @property
    def places(self) -> Floats | None:
        """(2, n) degrees."""
        return None

    @cached_property
    def points(self) -> Floats:
        return self.points_of(self.coordinates)

    def of(self, coordinates: Floats) -> "GroundTruth":
        """The same truth, of other rows."""
        other = copy(self)
        other.coordinates = coordinates
        vars(other).pop("points", None)
        return other

    @abstractmethod
    def points_of(self, coordinates: Floats) -> Floats:
        """Cartesian, (P, n): the nearest of these is the nearest row."""

    @abstractmethod
    def distances(self, first: Ints, second: Ints) -> Floats:
        """True distances between the rows with these numbers."""

    @abstractmethod
    def roughly(self, chords: Floats) -> Floats:
        """Distances from those between `points`: quick, and good enough to choose pairs by."""

    @abstractmethod
    def rivals(self, coordinates: Floats, weights: Floats, dim: int) -> dict[str, Forward]:
        """By name, what a user would pick instead of the map, fitted to some weighted rows."""


class EuclideanTruth(GroundTruth):
    """(P, n) features, whose rival is PCA."""

    name, unit = "Euclidean distances", ""

    def __init__(self, coordinates: Floats, jobs: int | None = None) -> None:
        self.coordinates, self.jobs = coordinates, jobs

    def points_of(self, coordinates: Floats) -> Floats:
        return coordinates

    def distances(self, first: Ints, second: Ints) -> Floats:
        return pair_distances(self.points, first, second, self.jobs)

    def roughly(self, chords: Floats) -> Floats:
        return chords

    def rivals(self, coordinates: Floats, weights: Floats, dim: int) -> dict[str, Forward]:
        covariance = np.atleast_2d(np.cov(coordinates, aweights=weights, bias=True))
        axes = np.linalg.eigh(covariance)[1][:, -dim:].T
        return {"PCA": lambda points: axes @ points}


class GeodesicTruth(GroundTruth):
    """Places, with geodesics on WGS84 from PROJ, never from our own kernels.

    `metres_per_unit` is for a map that is not in metres, and `metric` is what it was made for.
    """

    name = "WGS84 geodesics"

    def __init__(
        self,
        coordinates: Floats,
        jobs: int | None = None,
        metres_per_unit: float | None = None,
        metric: str | None = None,
    ) -> None:
        import pyproj

        self.coordinates, self.jobs = coordinates, jobs
        self.unit, self.made_for = "" if metres_per_unit else "m", own_metric(metric)
        self.metres_per_unit: float = metres_per_unit or 1.0
        self._geod = pyproj.Geod(ellps="WGS84")

    @property
    def places(self) -> Floats:
        return self.coordinates[:2]

    def points_of(self, coordinates: Floats) -> Floats:
        points = np.empty((3, coordinates.shape[1]))
        for block in row_blocks(coordinates.shape[1]):
            points[:, block] = cartesian(coordinates[:2, block])
        return points

    def distances(self, first: Ints, second: Ints) -> Floats:
        return pair_distances(self.coordinates, first, second, self.jobs, self._geodesics)

    def roughly(self, chords: Floats) -> Floats:
        """Snell's rule, arc = 3 chord / (2 + cos(angle / 2)), is much faster than an arcsine."""
        cosines = np.sqrt(np.abs(1 - chords * chords * (0.5 / MEAN_RADIUS) ** 2))
        cosines += 2
        return 3 / self.metres_per_unit * chords / cosines

    def rivals(self, coordinates: Floats, weights: Floats, dim: int) -> dict[str, Forward]:
        from mlpmds_cli.earth.standard import standard_projections

        return standard_projections(coordinates, weights)

    def _geodesics(self, first: Floats, second: Floats) -> Floats:
        metres = self._geod.inv(first[1], first[0], second[1], second[0])[2]
        return np.where(metres < _SAME_PLACE_METRES, 0, metres / self.metres_per_unit)


def fit_unit(places: Floats, positions: Floats) -> float:
    """Metres to a map's unit: the s with the least sum of (s * map distance - geodesic)²."""
    true, mapped = _some_distances(places, positions)
    return float(mapped @ true / (mapped @ mapped)) if len(true) else 1.0


def could_be_metres(places: Floats, positions: Floats) -> bool:
    """Whether the median pair is about as far apart on the map as it is in metres."""
    true, mapped = _some_distances(places, positions)
    return not len(true) or bool(1 / _MOST_STRETCH < np.median(true / mapped) < _MOST_STRETCH)


def _some_distances(places: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """Geodesics and map distances between some evenly spaced rows, where neither is zero."""
    count = places.shape[1]
    rows = np.linspace(0, count - 1, min(count, _UNIT_ROWS)).astype(int)
    first, second = np.triu_indices(len(rows), 1)
    true = GeodesicTruth(places[:, rows], jobs=1).distances(first, second)
    mapped = pair_distances(positions[:, rows], first, second, jobs=1)
    apart = (true > 0) & (mapped > 0)
    return true[apart], mapped[apart]
