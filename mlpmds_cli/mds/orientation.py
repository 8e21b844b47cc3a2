"""Rigid moves, and the one frame that maps are given: never mirrored, centred, north up."""

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import cartesian, from_normals, local_axes, normals

# A mean of unit vectors shorter than this points nowhere in particular.
_BALANCED = 0.1


def fit_rigid(
    source: Floats, target: Floats, weights: Floats | None = None, mirror: bool = False
) -> tuple[Floats, Floats]:
    """`linear` and `offset` with `linear @ source + offset` nearest `target` in least squares.

    Points are (dim, n) and `offset` is (dim, 1). `linear` is a rotation, or with `mirror` any
    orthogonal matrix; it is (target dim, source dim) where those differ.
    """
    shares = np.ones(source.shape[1]) if weights is None else weights
    shares = shares / shares.sum()
    source_mean, target_mean = (source @ shares)[:, None], (target @ shares)[:, None]
    covariance = ((target - target_mean) * shares) @ (source - source_mean).T
    left, _, right = np.linalg.svd(covariance, full_matrices=False)
    if not mirror and len(source) == len(target) and np.linalg.det(left @ right) < 0:
        left[:, -1] *= -1
    linear = left @ right
    return linear, target_mean - linear @ source_mean


def frame_chart(
    coordinates: Floats, weights: Floats, positions: Floats
) -> tuple[Azimuthal, Floats]:
    """The azimuthal map at a map's origin, and the (2, 2) turn that puts it the right way up.

    The origin is the weighted centre; for data balanced round the globe, the point nearest the
    middle of the (dim, n) `positions`. North is up, unless a pole is nearer to the origin than a
    fifth of the data's RMS radius: then longitude 0 runs down from the North Pole or up from the
    South Pole, as on polar charts.
    """
    shares, vectors = weights / weights.sum(), normals(coordinates)
    mean: Floats = vectors @ shares
    if np.linalg.norm(mean) < _BALANCED:
        offsets = positions - (positions @ shares)[:, None]
        mean = vectors[:, np.argmin(np.sum(offsets**2, axis=0))]
    latitude, longitude = from_normals(mean)
    radius = np.sqrt(np.sum((vectors - mean[:, None]) ** 2, axis=0) @ shares)
    polar = np.radians(90 - abs(latitude)) <= radius / 5 + 1e-12
    turn = np.radians(longitude) * np.sign(latitude) * polar
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    return Azimuthal(float(latitude), float(longitude)), rotation


def earth_frame(
    coordinates: Floats, weights: Floats, positions: Floats, mirror: bool = True
) -> tuple[Floats, Floats]:
    """The rigid move, `linear` and `offset`, that puts a layout of places in the frame.

    It lays the points near the origin over the azimuthal map. In three dimensions z is up; a
    one-dimensional map grows towards the east or the north, whichever it follows more. Leave
    `mirror` off for a layout that is known not to need it: along a line, noise would decide.
    """
    chart, turn = frame_chart(coordinates, weights, positions)
    target = turn @ chart.forward(coordinates)
    squares = np.sum(target**2, axis=0)
    near = weights / (1 + 10 * squares / (np.average(squares, weights=weights) or 1.0)) ** 2
    if len(positions) == 1:
        trends = np.cov(positions, target, aweights=weights, ddof=0)[0, 1:]
        target = target[[np.argmax(np.abs(trends))]]
    if len(positions) >= 3:
        origin = np.array([chart.latitude, chart.longitude])
        offsets = cartesian(coordinates) - cartesian(origin)[:, None]
        target = np.vstack([target, local_axes(origin)[2] @ offsets])
        target = np.pad(target, ((0, len(positions) - 3), (0, 0)))
    return fit_rigid(positions, target, near, mirror)


def principal_frame(weights: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """The rigid move for a layout with no north: centred, with the widest spread along x, then y.

    Each axis points to the side with the longer tail, so the order of the rows does not matter.
    """
    mean = np.average(positions, axis=1, weights=weights)[:, None]
    offsets = positions - mean
    linear = np.linalg.eigh((offsets * weights) @ offsets.T)[1].T[::-1]
    linear = linear * np.where((linear @ offsets) ** 3 @ weights < 0, -1.0, 1.0)[:, None]
    return linear, -linear @ mean
