"""Where true distances are measured: on the Earth, or straight between rows of numbers."""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, cartesian, normals
from mlpmds_cli.threads import ordered_map

# Two spellings of one place, such as 350.1 and -9.9 degrees east, lie nanometres apart.
_SAME_PLACE_METRES = 1e-6


def straight_distances(first: Floats, second: Floats) -> Floats:
    """Euclidean distances between matching points of two (P, n) sets."""
    steps = first - second
    return np.sqrt(np.einsum("kn,kn->n", steps, steps))


def haversine_distances(first: Floats, second: Floats) -> Floats:
    """Metres over the sphere of mean radius between matching places."""
    first, second = normals(first), normals(second)
    halves = np.arctan2(straight_distances(first, second), straight_distances(first, -second))
    return 2 * MEAN_RADIUS * halves


def chord_distances(first: Floats, second: Floats) -> Floats:
    """Metres straight through the Earth between matching places, with any altitude."""
    return straight_distances(cartesian(first), cartesian(second))


# What a map of places can be made for, besides the geodesic.
OTHER_METRICS = {"haversine": haversine_distances, "euclidean": chord_distances}


class Space:
    """Rows of numbers, (P, n), with Euclidean distances."""

    def __init__(self, coordinates: Floats, jobs: int | None = None) -> None:
        self.coordinates = coordinates
        self.points = coordinates  # Cartesian: the nearest of these is the nearest row
        self.jobs = jobs

    def distances(self, first: Ints, second: Ints) -> Floats:
        """True distances between the rows with these numbers."""

        def measure(block: slice) -> Floats:
            ends = (self.coordinates.take(rows[block], axis=1) for rows in (first, second))
            return self._between(*ends)

        return np.concatenate(
            [np.empty(0), *ordered_map(measure, row_blocks(len(first)), self.jobs)]
        )

    def roughly(self, chords: Floats) -> Floats:
        """Distances from those between `points`: quick, and good enough to choose pairs by."""
        return chords

    def _between(self, first: Floats, second: Floats) -> Floats:
        return straight_distances(first, second)


class Earth(Space):
    """Places, (2, n) degrees, with geodesics on WGS84 from PROJ, never from our own kernels.

    Distances are in a unit of `unit` metres.
    """

    def __init__(self, coordinates: Floats, jobs: int | None = None, unit: float = 1.0) -> None:
        import pyproj

        super().__init__(coordinates, jobs)
        self.geod, self.unit = pyproj.Geod(ellps="WGS84"), unit
        self.points = np.empty((3, coordinates.shape[1]))

        def convert(block: slice) -> None:
            self.points[:, block] = cartesian(coordinates[:2, block])

        list(ordered_map(convert, row_blocks(coordinates.shape[1]), jobs))

    def roughly(self, chords: Floats) -> Floats:
        # Snell's rule for an arc from its chord is much faster than an arcsine.
        cosines = np.sqrt(np.abs(1 - chords * chords * (0.5 / MEAN_RADIUS) ** 2))
        cosines += 2
        return 3 / self.unit * chords / cosines

    def _between(self, first: Floats, second: Floats) -> Floats:
        metres = self.geod.inv(first[1], first[0], second[1], second[0])[2]
        return np.where(metres < _SAME_PLACE_METRES, 0, metres / self.unit)
