"""Neighbours whose common border has other vertices on one side than on the other.

Each side would be bent through its own vertices, and the two would overlap on the map.
"""

import numpy as np
import shapely

from mlpmds_cli.arrays import Floats, Ints, ranges
from mlpmds_cli.shapes.edges import Shapes
from mlpmds_cli.shapes.paths import Paths

# An edge with more junctions is one of a pile of shapes, which overlap anyway.
_MOST = 100


def with_junctions(shapes: Shapes) -> Shapes:
    """The shapes, with a vertex on each long edge of a ring where another in line with it ends."""
    long = shapes.edges.long
    low, high = np.split(shapely.bounds(shapes.geometries).T, 2)
    large = (np.hypot(*(high - low)) > long) & (shapely.get_dimensions(shapes.geometries) == 2)
    paths = Paths.of(shapes.geometries[large])
    points = paths.vertices[0] + 1j * paths.vertices[1]
    steps = paths.steps(points)
    edge = np.flatnonzero((abs(steps) > long) & (abs(steps.real) <= shapes.edges.widest))
    which, found = _ends_within(points[edge], points[edge + 1], long)
    edge = edge[which]
    shares = (found - points[edge]) / (points[edge + 1] - points[edge])
    on_edge = (abs(shares.imag) < 1e-10) & (abs(shares.real - 0.5) < 0.5 - 1e-10)
    if not on_edge.any():
        return shapes
    edge, found, along = edge[on_edge], found[on_edge], shares.real[on_edge]
    added = paths.vertices[:, edge] + along * paths.steps(paths.vertices)[:, edge]
    added[:2] = found.real, found.imag
    geometries = shapes.geometries.copy()
    geometries[large] = paths.inserted(edge, along, added).geometries()
    return Shapes(geometries, shapes.edges)


def _ends_within(first: Floats, second: Floats, unit: float) -> tuple[Ints, Floats]:
    """For edges between complex points: each edge with the ends of others on about its line."""
    angles = np.round((np.angle(second - first) + 1) % np.pi, 6)
    ends = np.array([first, second])
    turned = ends * np.exp(1j * (1 - angles))
    offsets = (first * np.exp(1j * (1 - (np.angle(second - first) + 1) % np.pi))).imag
    lines = np.unique(angles + 1j * np.round(offsets / unit, 3), return_inverse=True)[1]
    # NumPy sorts complex numbers by their real part first: by line, and then along it.
    _, firsts, ranks = np.unique(lines + 1j * turned.real, return_index=True, return_inverse=True)
    low, high = np.sort(ranks.reshape(ends.shape), axis=0)
    counts = (high - low - 1).clip(0)
    which, index = ranges(counts * (counts <= _MOST))
    return which, ends.ravel()[firsts[low[which] + 1 + index]]
