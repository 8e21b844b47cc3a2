"""Shapes as weighted points: polygons count by their area, and lines by their length."""

from typing import NamedTuple

import numpy as np
import shapely

from mlpmds_cli.arrays import Floats, Ints, ranges, sum_by
from mlpmds_cli.earth.coordinates import ECCENTRICITY_SQUARED, EQUATORIAL_RADIUS
from mlpmds_cli.shapes.degrees import METRES_A_DEGREE, ground_offsets, in_degrees
from mlpmds_cli.shapes.edges import Shapes
from mlpmds_cli.shapes.paths import Geometries, Paths, simple_parts

# So many points for all the lines and for all the areas, or so many for each, if that is more.
_POINTS, _POINTS_A_PART = 20_000, 4
_TOLERANCE = 10.0
# Over this many degrees an edge's length and the area under it follow from its ends.
_STEP = 0.5


class Spread(NamedTuple):
    """(2, n) places, their weights, and the shape that each is of."""

    coordinates: Floats
    weights: Floats
    rows: Ints


def spread(shapes: Shapes, totals: Floats | None = None) -> Spread:
    """Points all over the shapes. Those on a polygon's outline only mark how far it reaches.

    A point weighs 1, a line its metres and a polygon its square metres, unless each shape has one
    of the `totals` to share out.
    """
    parts, owners = simple_parts(in_degrees(shapes, _TOLERANCE))
    dimensions, found = (
        shapely.get_dimensions(parts),
        [Spread(np.empty((2, 0)), np.empty(0), owners[:0])],
    )
    for dimension, method in enumerate([_points, _lines, _polygons]):
        if (chosen := dimensions == dimension).any():
            each = method(parts[chosen])
            found.append(each._replace(rows=owners[chosen][each.rows]))
    coordinates, weights, rows = map(np.hstack, zip(*found, strict=True))
    # A shape with no length or area still says where the map is needed.
    weights = np.where(sum_by(rows, weights)[rows] > 0, weights, 1 / sum_by(rows, None)[rows])
    if totals is not None:
        weights *= totals[rows] / sum_by(rows, weights)[rows]
    return Spread(coordinates, weights, rows)


def _points(points: Geometries) -> Spread:
    places = shapely.get_coordinates(points).T[::-1]
    return Spread(places, np.ones(len(points)), np.arange(len(points)))


def _lines(lines: Geometries) -> Spread:
    return _along(_short_edges(lines))


def _polygons(polygons: Geometries) -> Spread:
    rings, owners = shapely.get_rings(polygons, return_index=True)
    paths = _short_edges(rings)
    owners = owners[paths.owners]
    x, zone = np.radians(paths.vertices[0]), _zone(paths.vertices[1])
    zone -= np.repeat(zone[paths.starts], paths.counts)
    areas = abs(np.add.reduceat(paths.steps(x) * (zone + paths.steps(zone) / 2), paths.starts))
    is_outer = np.diff(owners, prepend=-1) > 0
    areas = sum_by(owners, np.where(is_outer, areas, -areas)).clip(0)
    outline = _along(paths)
    count = max(_POINTS, _POINTS_A_PART * len(polygons))
    spacing = max(np.sqrt(areas.sum() / count), outline.weights.sum() / count / 4, 1e-3)
    places, weights, rows = _across(polygons, paths, owners, spacing / METRES_A_DEGREE)
    return Spread(
        np.hstack([places, outline.coordinates]),
        np.append(weights * areas[rows] / sum_by(rows, weights)[rows], 0 * outline.weights),
        np.append(rows, owners[outline.rows]),
    )


def _short_edges(lines: Geometries) -> Paths:
    long = shapely.length(lines) > _STEP
    lines = lines.copy()
    lines[long] = shapely.segmentize(lines[long], _STEP)
    return Paths.of(lines)


def _zone(latitudes: Floats) -> Floats:
    """Square metres of WGS84 from the equator, for each radian of longitude, to first order."""
    sine = np.sin(np.radians(latitudes))
    return EQUATORIAL_RADIUS**2 * sine * (1 - ECCENTRICITY_SQUARED * (1 - 2 / 3 * sine * sine))


def _along(paths: Paths) -> Spread:
    """Evenly spaced points from end to end of each path, weighted by the trapezoid rule."""
    plane = paths.vertices[:2]
    steps = np.hypot(*ground_offsets(plane, plane + paths.steps(plane)))
    lengths = np.add.reduceat(steps, paths.starts)
    spacing = lengths.sum() / max(_POINTS, _POINTS_A_PART * len(lengths)) or 1.0
    counts = np.ceil(lengths / spacing).astype(int).clip(2)
    path, index = ranges(counts + 1)
    steps[paths.ends] = 1  # keeps one path's end apart from the next one's start
    reached = np.cumsum(steps) - steps
    wanted = reached[paths.starts[path]] + index * (lengths / counts)[path]
    wanted = np.minimum(wanted, reached[paths.ends[path]])
    weights = (lengths / counts)[path] * np.where(index % counts[path], 1, 0.5)
    return Spread(
        np.array([np.interp(wanted, reached, each) for each in plane[::-1]]), weights, path
    )


def _across(polygons: Geometries, paths: Paths, owners: Ints, spacing: float) -> Spread:
    """Points about `spacing` degrees of arc apart, on parallels between crossings of the rings."""
    _, south, _, north = shapely.bounds(polygons).T
    heights = (north - south) / np.ceil((north - south) / spacing).clip(1) + 1e-300
    owner = np.repeat(owners, paths.counts)
    x, y = paths.vertices[0], (paths.vertices[1] - south[owner]) / heights[owner] - 0.5
    runs, rises, above = paths.steps(x), paths.steps(y), np.ceil(y)
    crossed = paths.steps(above)
    edge, index = ranges(abs(crossed).astype(int))
    line = above[edge] + np.minimum(crossed[edge], 0) + index
    crossings = x[edge] + runs[edge] * (line - y[edge]) / rises[edge]
    order = np.lexsort([crossings, line, owner[edge]])
    west, widths = crossings[order[::2]], crossings[order[1::2]] - crossings[order[::2]]
    owner = owner[edge[order[::2]]]
    latitudes = south[owner] + (line[order[::2]] + 0.5) * heights[owner]
    arcs = widths * np.cos(np.radians(latitudes))
    counts = np.ceil(arcs / spacing).astype(int)
    span, index = ranges(counts)
    longitudes = west[span] + widths[span] * (index + 0.5) / counts[span]
    return Spread(np.array([latitudes[span], longitudes]), arcs[span] / counts[span], owner[span])
