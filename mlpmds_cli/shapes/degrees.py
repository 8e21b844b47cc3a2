"""Shapes in plain longitude and latitude, as GeoJSON has them: cut at the antimeridian."""

from functools import partial, reduce
from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import MEAN_RADIUS
from mlpmds_cli.shapes.edges import Edges, Shapes, Target, follow, unwrapped
from mlpmds_cli.shapes.paths import Geometries, Paths, by_parts, even_odd, mended, parts_of

METRES_A_DEGREE = MEAN_RADIUS * np.pi / 180
_WORLD = shapely.box(-180, -90, 180, 90)
# A vertex this many degrees from the antimeridian is on it, and leaves no sliver on the other side.
_SNAP = 1e-7
# On a plane, a narrower shape cannot have the rest of the Earth inside its outer ring.
_WIDE_METRES = 1e7


def in_degrees(shapes: Shapes, tolerance: float) -> Geometries:
    """Valid geometries from -180 to 180, whose straight edges are within `tolerance` metres."""
    paths = _traced(shapes, tolerance)
    geometries = paths.geometries()
    low_x, low_y, high_x, high_y = shapely.bounds(shapes.geometries).T
    wide = np.flatnonzero(np.maximum(high_x - low_x, high_y - low_y) > _WIDE_METRES)
    x = paths.vertices[0]
    beyond = abs(x) > 180
    beyond[paths.starts] |= paths.is_ring & (abs(x[paths.ends] - x[paths.starts]) > 180)
    for row in np.union1d(paths.having(beyond), wide):
        if geometries[row] is not None:
            cut = partial(_cut, edges=shapes.edges, tolerance=tolerance)
            geometries[row] = by_parts(shapes.geometries[row], cut)
    return mended(geometries)


def ground_offsets(first: Floats, second: Floats) -> Floats:
    """About how many metres east and north, (2, n), some longitudes and latitudes are of others."""
    east = (second[0] - first[0]) * np.cos(np.radians(first[1]))
    return METRES_A_DEGREE * np.array([east, second[1] - first[1]])


def _short_offsets(first: Floats, second: Floats) -> Floats:
    """The short way round. At a pole, a degree of longitude is as wide as at the other end."""
    east = (second[0] - first[0] + 180) % 360 - 180
    east *= np.cos(np.radians(np.minimum(abs(first[1]), abs(second[1]))))
    return METRES_A_DEGREE * np.array([east, second[1] - first[1]])


def _traced(shapes: Shapes, tolerance: float) -> Paths:
    """Paths in degrees without jumps. A ring round a pole ends 360 from where it starts."""
    if type(shapes.edges) is Edges:
        return shapes.edges.paths(shapes.geometries)
    paths = follow(shapes, Target(np.flipud, _short_offsets, tolerance))[0]
    x = paths.vertices[0]
    x[abs(abs(x) - 180) < _SNAP] = 180
    return unwrapped(paths, abs(paths.steps(x)) > 180)


def _cut(part: Any, edges: Edges, tolerance: float) -> Any:
    """A point, line or polygon as its pieces between -180 and 180."""
    paths = _traced(Shapes(np.array([part]), edges), tolerance)
    if part.geom_type == "Point":
        paths.vertices[0] -= 360 * np.round(paths.vertices[0] / 360)
        return paths.geometries()[0]
    if part.geom_type != "Polygon":
        return _cut_line(paths.vertices.T)
    rings = np.split(paths.vertices.T, paths.starts[1:])
    region = reduce(shapely.symmetric_difference, map(_enclosed, rings))
    inner = edges.inner_place(part)
    if inner is None or region.distance(shapely.Point(inner[::-1, 0])) < 1e-3:
        return region
    return region if part.length < _WIDE_METRES else _WORLD.difference(region)


def _cut_line(rows: Floats) -> Any:
    turns = np.floor((rows[:, 0] + 180) / 360)
    edge = np.flatnonzero(np.diff(turns))
    seams, steps = 360 * np.maximum(turns[edge], turns[edge + 1]) - 180, rows[edge + 1] - rows[edge]
    shares = (seams - rows[edge, 0]) / steps[:, 0]
    crossings = rows[edge] + shares[:, None] * steps
    crossings[:, 0], within = seams, (shares > 0) & (shares < 1)
    rows = np.insert(rows, edge[within] + 1, crossings[within], axis=0)
    turns = np.round((rows[1:, 0] + rows[:-1, 0]) / 720)
    starts = np.flatnonzero(np.diff(turns, prepend=np.inf))
    return shapely.MultiLineString(
        [
            translate(shapely.LineString(rows[start : stop + 1]), -360 * turns[start])
            for start, stop in zip(starts, [*starts[1:], len(turns)], strict=True)
        ]
    )


def _enclosed(ring: Floats) -> Any:
    """What a ring encloses. One that goes round the Earth's axis encloses the nearer pole."""
    if abs(ring[-1, 0] - ring[0, 0]) > 180:
        steps = np.diff(ring[:, 0])
        poles = ring[[-1, 0]]
        poles[:, 1] = np.copysign(90, (ring[1:, 1] + ring[:-1, 1]) @ steps / steps.sum())
        ring = np.vstack([ring, poles])
    region = even_odd(shapely.Polygon(ring))
    first, last = np.round([ring[:, 0].min() / 360, ring[:, 0].max() / 360]).astype(int)
    pieces = [
        translate(region, -360 * turn).intersection(_WORLD) for turn in range(first, last + 1)
    ]
    # On a grid, the two ends of a ring round a pole meet exactly.
    pieces = [shapely.MultiPolygon(parts_of(each, 2)) for each in pieces]
    pieces = shapely.set_precision(pieces, 2.0**-36)
    return shapely.set_precision(reduce(shapely.symmetric_difference, pieces), 0)
