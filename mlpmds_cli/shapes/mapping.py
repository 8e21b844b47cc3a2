"""Lines and polygons onto a flat map of the Earth, and back."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import shapely

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.earth.coordinates import normals
from mlpmds_cli.model.projection import ExactCrs, Placing, Projection
from mlpmds_cli.settings import EDGE_TOLERANCE
from mlpmds_cli.shapes.degrees import in_degrees
from mlpmds_cli.shapes.edges import PlaneEdges, Shapes, Target, follow
from mlpmds_cli.shapes.junctions import with_junctions
from mlpmds_cli.shapes.paths import Geometries, Paths, by_parts, mended
from mlpmds_cli.threads import ordered_map

# An edge stays within this share of its length, which keeps a small polygon's area to 1e-4.
_SHARE = 2e-5
# Degrees of arc, about 11 m, that are cut away on each side of the tear.
_GAP = 1e-4
# Metres within which the edges of a shape are followed to cut it.
_FINE = 0.1
_NEAR_THE_TEAR = np.cos(np.radians(15))
_BLOCK_VERTICES = 1 << 15
# Metres from the origin at which a map ends. A conformal one runs to infinity, and so would the
# vertices of an edge that is followed there.
_REACH = 2e8
# A ring round a map's far side is longer than these metres on the map.
_ROUND_THE_MAP = 1e6
# Degrees of 64 places that are spread evenly over the Earth.
_PROBES = np.array(
    [np.degrees(np.arcsin(np.arange(-63, 64, 2) / 64)), np.arange(0.5, 64) * 137.508 % 360 - 180]
)

Mapped = tuple[Geometries, Bools]


def to_map(
    shapes: Shapes, projection: Projection, tolerance: float = EDGE_TOLERANCE, jobs: int | None = 1
) -> Mapped:
    """Valid geometries on the map, and whether all the vertices of each are in the domain.

    A geometry is None if the map has no position for some of it.
    """
    target = _target(projection, tolerance)

    def forward(block: Shapes) -> Mapped:
        found, inside = _to_map(block, target, projection.tear)
        if isinstance(projection, ExactCrs):
            lost = _inside_out(block, found, target)
            found[lost], inside[lost] = None, False
        return found, inside

    return _in_blocks(forward, with_junctions(shapes), jobs)


def from_map(
    geometries: Geometries, projection: Projection, tolerance: float = EDGE_TOLERANCE
) -> Mapped:
    """The opposite of `to_map`, in longitude and latitude and cut at the antimeridian."""

    def back(block: Shapes) -> Mapped:
        found = in_degrees(block, tolerance)
        paths, inside = Paths.of(found), ~shapely.is_missing(found)
        inside[paths.having(~projection.forward(paths.vertices[1::-1])[1])] = False
        return found, inside

    @cache
    def rim(latitude: float, longitude: float) -> shapely.Geometry:
        outline = Shapes(np.array([_gap(np.array([[latitude], [longitude]])).boundary]))
        line = follow(outline, _target(projection, _FINE))[0].geometries()[0]
        shapely.prepare(line)
        return line

    def located(positions: Floats) -> Floats:
        """All of the map's rim is the tear, which closes the gap that was cut round that."""
        places, tear = projection.inverse(positions)[0], projection.tear
        if tear is not None:
            near = np.flatnonzero(~(normals(tear)[:, 0] @ normals(places) < _NEAR_THE_TEAR))
            if len(near):
                points = shapely.points(positions[:, near].T)
                places[:, near[shapely.dwithin(rim(*tear[:, 0]), points, 2 * tolerance)]] = tear
        return places

    return _in_blocks(back, Shapes(geometries, PlaneEdges(located)))


def inner_places(shapes: Shapes) -> Floats:
    """A place on each shape, (2, n); NaN if it has none."""
    points = shapely.point_on_surface(in_degrees(shapes, EDGE_TOLERANCE))
    return shapely.bounds(points).T[1::-1]


def _target(projection: Projection, tolerance: float) -> Target:
    image = partial(_image, projection.forward)
    return Target(image, _offsets, tolerance, _SHARE, essential=True)


def _in_blocks(
    function: Callable[[Shapes], Mapped], shapes: Shapes, jobs: int | None = 1
) -> Mapped:
    """A few thousand vertices at a time, for the cache and for memory."""
    geometries, inside = shapes.geometries.copy(), np.zeros(len(shapes.geometries), bool)
    counts = shapely.get_num_coordinates(geometries)
    filled = np.flatnonzero(counts)
    blocks = np.cumsum(counts[filled]) // _BLOCK_VERTICES
    parts = np.split(filled, np.flatnonzero(np.diff(blocks)) + 1) if len(filled) else []
    for rows, found in zip(
        parts, ordered_map(function, map(shapes.take, parts), jobs), strict=True
    ):
        geometries[rows], inside[rows] = found
    return geometries, inside


def _image(forward: Placing, places: Floats) -> Floats:
    positions, inside = forward(places)
    return np.vstack([np.where(np.hypot(*positions) < _REACH, positions, np.nan), inside])


def _offsets(first: Floats, second: Floats) -> Floats:
    return second[:2] - first[:2]


def _to_map(shapes: Shapes, target: Target, tear: Floats | None) -> Mapped:
    """The tear is one place and the map's whole rim, so a hole round it is a polygon's outline."""
    paths, places, images = follow(shapes, target)
    geometries, inside = paths.geometries(), np.ones(len(shapes.geometries), bool)
    inside[paths.having(images[2] == 0)] = False
    if tear is not None and len(near := _near(paths, places, tear)):
        gap = _gap(tear)
        for row, plain in zip(near, in_degrees(shapes.take(near), _FINE), strict=True):
            cut = by_parts(plain, partial(_without, gap)) if gap.intersects(plain) else None
            if cut:
                (geometries[row],), (inside[row],) = _to_map(Shapes(np.array([cut])), target, None)
    return mended(geometries), inside


def _inside_out(shapes: Shapes, found: Geometries, target: Target) -> list[int]:
    """The polygons that hold a place which the map cannot show, such as its centre's antipode.

    On the map their rings enclose all the rest of the Earth, so most places change sides.
    """
    long = (shapely.get_dimensions(found) == 2) & (shapely.length(found) > _ROUND_THE_MAP)
    if not len(rows := np.flatnonzero(long)):
        return []
    x, y = target.image(_PROBES)[:2]
    shown, plain = np.isfinite(x), in_degrees(shapes.take(rows), EDGE_TOLERANCE)
    before = shapely.intersects_xy(plain[:, None], *_PROBES[::-1, shown])
    after = shapely.intersects_xy(found[rows, None], x[shown], y[shown])
    return list(rows[2 * (before != after).sum(axis=1) > shown.sum()])


def _without(gap: shapely.Geometry, part: shapely.Geometry) -> shapely.Geometry:
    """Short edges, so that none of the result is mistaken for a jump over the antimeridian."""
    if part.geom_type == "Point" or not part.intersects(gap):
        return part
    return part.difference(gap).segmentize(90)


def _near(paths: Paths, places: Floats, tear: Floats) -> Ints:
    """The geometries with a line or ring whose bounds hold the tear, or that may hold a pole."""
    low, high = (each.reduceat(places, paths.starts, axis=1) for each in (np.minimum, np.maximum))
    apart, half = (low + high) / 2 - tear, (high - low) / 2
    apart[1] = (apart[1] + 180) % 360 - 180
    near = (abs(apart) <= half + 10 * _half_gap(tear)).all(axis=0) | (half[1] >= 90)
    return np.unique(paths.owners[near & (paths.counts > 1)])


def _half_gap(tear: Floats) -> Floats:
    """Degrees of latitude and longitude, (2, 1). Beside a pole the gap is a cap."""
    polar = abs(tear[0, 0]) > 90 - 2 * _GAP
    return np.array([[3 * _GAP], [180]] if polar else [[_GAP], _GAP / np.cos(np.radians(tear[0]))])


def _gap(tear: Floats) -> shapely.Geometry:
    (south, north), (west, east) = tear + _half_gap(tear) * [-1, 1]
    turns = np.array([-360, 0, 360])
    boxes = shapely.union_all(shapely.box(west + turns - 1e-9, south, east + turns, north))
    return boxes.intersection(shapely.box(-181, -91, 181, 91)).segmentize(90)
