"""Groups of views that share many points, but all in one plane, such as a floor.

Either group can be mirrored in that plane. Noise lifts the shared points off it, and so makes the
link look firm to the cameras' covariance; this looks at the points' thickness instead.
"""

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.mpse.bundle import Fit
from mlpmds_cli.mpse.observations import homogeneous

# Squared thickness, in units of the points' own variance.
_FLAT, _SOLID = 2.0, 25.0


def hinged_points(fit: Fit, noise: float) -> Bools:
    """(N,) the points on the smaller side of each flat link."""
    seen = fit.seen
    variances = noise**2 * np.square(fit.roots).sum(axis=(0, 1))
    groups = _solid_groups(fit, variances)
    hinged = np.zeros(seen.point_count, bool)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        own = (groups == group)[seen.view]
        inside, outside = seen.sum_by_point(own) > 0, seen.sum_by_point(~own) > 0
        if np.count_nonzero(inside & outside) <= 2 * len(fit.cloud):
            continue
        part, point = np.argwhere([inside & outside, inside, outside]).T
        link, *sides = _thickness(fit.cloud[:, point], variances[point], part)
        if link < _FLAT and min(sides) > _SOLID:
            hinged |= min(~outside, ~inside, key=np.count_nonzero)
    return hinged


def _solid_groups(fit: Fit, variances: Floats) -> Ints:
    """(K,) a number for each group of views that links with some thickness hold together."""
    point, link = fit.seen.links()
    links, part = np.unique(link, return_inverse=True)
    solid = links[_thickness(fit.cloud[:, point], variances[point], part) > _FLAT]
    groups = np.arange(fit.seen.view_count)
    for first, second in zip(*np.divmod(solid, len(groups)), strict=True):
        groups[groups == groups[second]] = groups[first]
    return groups


def _thickness(points: Floats, variances: Floats, part: Ints) -> Floats:
    """For each part of the points, their variance off their best plane over that of their noise."""
    places = homogeneous(points)
    sums = np.array([[np.bincount(part, one * other) for one in places] for other in places]).T
    moments = sums / sums[:, -1:, -1:]
    covariances = moments[:, :-1, :-1] - moments[:, :-1, -1:] * moments[:, -1:, :-1]
    return np.linalg.eigvalsh(covariances)[:, 0] * sums[:, -1, -1] / np.bincount(part, variances)
