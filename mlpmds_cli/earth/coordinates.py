"""Latitude and longitude on WGS84, and the vectors that stand for them."""

import numpy as np

from mlpmds_cli.arrays import Floats

EQUATORIAL_RADIUS = 6_378_137.0
FLATTENING = 1 / 298.257223563
ECCENTRICITY_SQUARED = FLATTENING * (2 - FLATTENING)
MEAN_RADIUS = EQUATORIAL_RADIUS * (1 - FLATTENING / 3)


def _vectors(coordinates: Floats, flattening: float, height: float, radius: float) -> Floats:
    """Points of a meridian ellipse, turned to their longitudes; (3, n).

    Two tangents do the work of four sines and cosines, which are most of a projection's cost.
    """
    vectors = np.empty((3, *np.shape(coordinates[0])))
    slope = np.tan(coordinates[0] * (np.pi / 180))
    slope *= 1 - flattening
    from_axis = radius / np.sqrt(1 + slope * slope)
    vectors[2] = from_axis * slope * height
    half = np.tan(coordinates[1] * (np.pi / 360))
    doubled = (from_axis + from_axis) / (1 + half * half)
    vectors[0] = doubled - from_axis
    vectors[1] = doubled * half
    return vectors


def normals(coordinates: Floats) -> Floats:
    """Unit vectors straight up from (2, n) degrees: the points on a plain sphere; (3, n)."""
    return _vectors(coordinates, 0.0, 1.0, 1.0)


def reduced_vectors(coordinates: Floats) -> Floats:
    """The ellipsoid's points after it is stretched along its axis to the unit sphere; (3, n)."""
    return _vectors(coordinates, FLATTENING, 1.0, 1.0)


def cartesian(coordinates: Floats) -> Floats:
    """Earth-centred metres, (3, n), of degrees and any altitude; a missing altitude is zero."""
    points = _vectors(coordinates, FLATTENING, 1 - FLATTENING, EQUATORIAL_RADIUS)
    if len(coordinates) > 2:
        points += normals(coordinates) * np.nan_to_num(coordinates[2])
    return points


def from_normals(vectors: Floats) -> Floats:
    """Latitude and longitude in degrees, (2, n), of upward vectors of any length."""
    x, y, z = vectors
    return np.degrees([np.arctan2(z, np.sqrt(x * x + y * y)), np.arctan2(y, x)])


def from_reduced_vectors(vectors: Floats) -> Floats:
    """The inverse of `reduced_vectors`."""
    return from_normals(vectors / np.array([[1], [1], [1 - FLATTENING]]))


def geodesics(first: Floats, second: Floats) -> Floats:
    """Exact metres on WGS84 between matching (2, n) degrees, from PROJ."""
    import pyproj

    return pyproj.Geod(ellps="WGS84").inv(first[1], first[0], second[1], second[0])[2]


def midpoint(first: Floats, second: Floats) -> tuple[float, float]:
    """Latitude and longitude half way along the great circle between two places."""
    latitude, longitude = from_normals(normals(first) + normals(second))
    return float(latitude), float(longitude)


def weighted_centre(coordinates: Floats, weights: Floats) -> Floats:
    """Latitude and longitude of the weighted mean direction of (2, n) degrees."""
    return from_normals(normals(coordinates) @ weights)


def local_axes(coordinates: Floats) -> Floats:
    """East, north and up, each a unit vector; (3, 3) for one point and (3, 3, n) for many."""
    up = normals(coordinates)
    longitude = np.radians(coordinates[1])
    east = np.array([-np.sin(longitude), np.cos(longitude), np.zeros_like(longitude)])
    north = np.array([-up[2] * east[1], up[2] * east[0], up[0] * east[1] - up[1] * east[0]])
    return np.array([east, north, up])


def displaced(coordinates: Floats, steps: Floats) -> Floats:
    """The places about (2, n) metres east and north of (2, n) degrees, along great circles."""
    east, north, up = local_axes(coordinates)
    steps = steps / MEAN_RADIUS
    angles = np.hypot(*steps)
    along = np.sinc(angles / np.pi) * (east * steps[0] + north * steps[1])
    return from_normals(up * np.cos(angles) + along)


def wrap_longitudes(longitudes: Floats) -> Floats:
    """0..360 as -180..180, rounded so that both spellings of a decimal give the same float."""
    beyond = longitudes >= 180
    if not beyond.any():
        return longitudes
    return np.where(beyond, np.round(longitudes - 360, 12), longitudes)


def canonical(coordinates: Floats) -> Floats:
    """A copy with one spelling for each place: wrapped longitudes, and longitude 0 at a pole."""
    result = np.nan_to_num(coordinates)
    result[1] = np.where(np.abs(result[0]) == 90, 0.0, wrap_longitudes(result[1]))
    return result


def spiral(count: int) -> Floats:
    """`count` points spread evenly over the sphere (a Fibonacci lattice); (2, count) degrees."""
    steps = np.arange(count)
    latitudes = np.degrees(np.arcsin((2 * steps + 1) / count - 1))
    return np.array([latitudes, (steps * 180 * (3 - np.sqrt(5))) % 360 - 180])
