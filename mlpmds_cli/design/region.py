"""A study area, as the sets of points on which a map of it is fitted and judged."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from mlpmds_cli.arrays import Floats, Ints, ranges, squared_lengths
from mlpmds_cli.design.edges import spaced
from mlpmds_cli.design.footprint import Bounds
from mlpmds_cli.design.thinning import extremes
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, normals, weighted_centre
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.settings import EDGE_TOLERANCE
from mlpmds_cli.shapes.degrees import in_degrees
from mlpmds_cli.shapes.edges import Edges, Shapes
from mlpmds_cli.shapes.paths import Geometries, simple_parts

# Degrees of arc from the centre. At 90, the best flat map of a disc is wrong by 22%.
_WIDEST = 85
_EDGE_STEPS = 200
_FIT_INSIDE, _CHECK_INSIDE = 2500, 6000
_MOST_CHECKED, _MOST_DRAWN, _MOST_TRIED = 20_000, 30_000, 200_000


@dataclass(frozen=True)
class Region:
    """A part of the Earth. Every array of points is (2, n) latitude and longitude in degrees.

    Attributes:
        chart: centred on the smallest circle round the region.
        middle: the point of the region that is nearest to its centre of weight, or its pole.
        fit_points: a few thousand points, along the edges and inside.
        check_points: the vertices, points along the edges, and other points inside.
        places, weights: between which distances count. For polygons they stand for the area.
        hull: a closed path round the convex hull, in short steps.
        outline: the rings and lines, with a column of NaN after each.
    """

    chart: Azimuthal
    middle: Floats
    bounds: Bounds
    fit_points: Floats
    check_points: Floats
    places: Floats
    weights: Floats
    hull: Floats
    outline: Floats

    @classmethod
    def from_geometries(cls, geometries: Any) -> "Region":
        """Of one shapely geometry or many, of any types, in longitude and latitude."""
        parts = _parts(geometries)
        kinds = shapely.get_dimensions(parts)
        if not kinds.any():
            return cls.from_points(shapely.get_coordinates(parts).T[::-1])
        rings, owners = shapely.get_rings(parts[kinds == 2], return_index=True)
        _checked(shapely.get_coordinates(parts).T[::-1])
        found = Edges().paths(np.append(rings, parts[kinds < 2]))
        vertices = np.array([found.vertices[1].clip(-90, 90), found.vertices[0]])
        paths = np.repeat(found.owners, found.counts)
        chart, radius = _smallest_circle(spaced(vertices, paths, 1.0)[0])
        edges, paths = spaced(vertices, paths, np.degrees(radius / MEAN_RADIUS) / _EDGE_STEPS)
        in_ring = paths < len(rings)
        rings = shapely.linearrings(chart.forward(edges[:, in_ring]).T, indices=paths[in_ring])
        polygons = shapely.polygons(rings, indices=owners) if len(rings) else rings
        return _sampled(chart, radius, polygons, edges, _outline(chart, radius, edges, paths))

    @classmethod
    def from_bbox(cls, west: float, south: float, east: float, north: float) -> "Region":
        """Of the box that runs east from `west` to `east`, over the antimeridian if need be."""
        _checked(np.array([[south, north], [west, east]]))
        width = east - west + 360 * (east < west)
        if south >= north or not 0 < width <= 360:
            raise MlpmdsError(
                f"`bbox` is west, south, east and north in degrees, and {west:g}, {south:g}, "
                f"{east:g}, {north:g} bound no area"
            )
        box = shapely.segmentize(shapely.box(west, south, west + width, north), 90)
        return cls.from_geometries(shapely.transform(box, lambda xy: xy - [360 * (west > 0), 0]))

    @classmethod
    def from_points(cls, coordinates: Floats, weights: Floats | None = None) -> "Region":
        """Of places and the ground between neighbouring ones, but not the sea to a far island."""
        chart, radius = _smallest_circle(_checked(coordinates))
        plane = chart.forward(coordinates)
        ground = _parts(_ground_between(plane, radius))
        polygons = ground[shapely.get_dimensions(ground) == 2]
        lines = shapely.get_rings(polygons) if len(polygons) else ground
        lines = shapely.segmentize(lines, radius / _EDGE_STEPS)
        found, paths = shapely.get_coordinates(lines, return_index=True)
        edges = chart.inverse(found.T)
        region = _sampled(
            chart,
            radius,
            polygons,
            np.hstack([coordinates, edges]),
            _outline(chart, radius, edges, paths),
        )
        weights = np.ones(plane.shape[1]) if weights is None else weights
        if not weights.any() or not np.ptp(plane[:, weights > 0], axis=1).any():
            raise MlpmdsError("fewer than two places have a weight")
        return replace(region, places=coordinates, weights=weights / weights.sum())


def whole_in_degrees(shapes: Shapes) -> Geometries:
    """The shapes in longitude and latitude. A region may lose none of them."""
    found = in_degrees(shapes, EDGE_TOLERANCE)
    if (shapely.is_missing(found) & ~shapely.is_missing(shapes.geometries)).any():
        raise MlpmdsError("the region has a vertex that is nowhere on the Earth; check its `crs`")
    return found


def _parts(geometries: Any) -> Geometries:
    """The single points, lines and polygons that are not empty."""
    return simple_parts(np.ravel(geometries))[0]


def _checked(coordinates: Floats) -> Floats:
    if not coordinates.size:
        raise MlpmdsError("the region is empty: it has no point, line or polygon")
    # Files that were reprojected overshoot a pole by a rounding error.
    wrong = ~((abs(coordinates[0]) <= 90 + 1e-6) & (abs(coordinates[1]) <= 360 + 1e-6))
    if wrong.any():
        latitude, longitude = coordinates[:, wrong.argmax()]
        raise MlpmdsError(
            f"the region has a point at longitude {longitude:.10g}, latitude {latitude:.10g}, "
            "which are not degrees on the Earth; check their order, or give their `crs`"
        )
    return np.array([coordinates[0].clip(-90, 90), coordinates[1]])


def _smallest_circle(coordinates: Floats) -> tuple[Azimuthal, float]:
    """A chart about the centre of the smallest circle round some points, and its radius in metres.

    That centre is also the centre of the smallest circle on its own chart.
    """
    centre = mean = weighted_centre(coordinates, np.ones(coordinates.shape[1]))
    for _ in range(20):
        chart = Azimuthal(*centre.tolist())
        plane = chart.forward(coordinates)
        radius = float(np.sqrt(squared_lengths(plane).max()))
        if np.ptp(plane, axis=1).max() < 0.01:
            raise MlpmdsError("the region is a single place; give an area, or more places")
        circle = shapely.minimum_bounding_circle(_hull(plane))
        shift = shapely.get_coordinates(circle.centroid).T
        if np.hypot(*shift) < 0.002 * radius:
            break
        centre = chart.inverse(shift)[:, 0]
    if radius > np.radians(_WIDEST) * chart.radius:
        latitude, longitude = coordinates[:, (normals(mean) @ normals(coordinates)).argmin()]
        raise MlpmdsError(
            "the region is too wide for one CRS: it must lie within "
            f"{np.radians(_WIDEST) * MEAN_RADIUS / 1000:,.0f} km of some centre, which is nearly a "
            "hemisphere, where any flat map's scale is wrong by 20%; its furthest point is at "
            f"latitude {latitude:.6g}, longitude {longitude:.6g}; choose a part with `where`, or "
            "for the distances of the whole world use `mlpmds run`"
        )
    return chart, radius


def _hull(plane: Floats) -> Any:
    return shapely.convex_hull(shapely.linestrings(plane.T))


def _ground_between(plane: Floats, radius: float) -> Any:
    """The Delaunay triangles of some points, without those that span a wide gap."""
    few = np.vstack(
        [plane.T[extremes(plane, radius / 32, 1)], shapely.get_coordinates(_hull(plane))]
    )
    triangles = shapely.get_parts(shapely.delaunay_triangles(shapely.multipoints(few)))
    if not len(triangles):
        return _hull(plane)
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)
    longest = np.sqrt(squared_lengths(np.diff(corners, axis=1).T).max(axis=0))
    reach = max(radius / 5, 3 * np.sort(longest)[len(longest) // 2])
    return shapely.coverage_union_all(triangles[longest <= reach])


def _outline(chart: Azimuthal, radius: float, points: Floats, paths: Ints) -> Floats:
    """The paths in as much detail as a picture shows, with a column of NaN after each."""
    for size in radius / 400 * 2.0 ** np.arange(8):
        cells = np.vstack([chart.forward(points) // size, paths])
        moves = np.diff(cells, prepend=-1).any(axis=0) | (np.diff(paths, append=-1) != 0)
        long = np.bincount(paths, moves)[paths] > 2 * (len(paths) > _MOST_DRAWN)
        points, paths = points[:, moves & long], paths[moves & long]
        if len(paths) <= _MOST_DRAWN:
            break
    return np.insert(points, np.flatnonzero(np.diff(paths, append=-1)) + 1, np.nan, axis=1)


def _sampled(
    chart: Azimuthal, radius: float, polygons: Geometries, edges: Floats, outline: Floats
) -> Region:
    """The region of some polygons on a chart, and of the points `edges`, which bound all of it."""
    plane = chart.forward(edges)
    shapely.prepare(polygons)
    fitted = chart.inverse(_inside(polygons, _FIT_INSIDE, 0.5))
    checked = chart.inverse(_inside(polygons, _CHECK_INSIDE, 0.2))
    poles = np.array([[90.0, -90.0], [0.0, 0.0]])
    poles = poles[:, shapely.intersects_xy(polygons[:, None], *chart.forward(poles)).any(axis=0)]
    bounds = Bounds.around(np.hstack([edges, checked, poles]))
    if (abs(bounds.south) == 90 or bounds.north == 90) and not (abs(edges[0]) == 90).any():
        bounds = bounds._replace(west=-180.0, east=180.0)

    # Edges weigh next to nothing beside an area, and are all that a line has.
    along = edges[:, extremes(plane, radius / _EDGE_STEPS, 1)]
    (a, b), (c, d) = chart.jacobian(checked)
    places = np.hstack([checked, along])
    weights = np.append(1 / (a * d - b * c), np.full(along.shape[1], 1 / along.shape[1]))
    middle = places[:, (normals(weighted_centre(places, weights)) @ normals(places)).argmax()]
    if bounds.width == 360 and abs(chart.latitude) > 75:
        middle = np.array([np.copysign(90, chart.latitude), 0])

    many = edges.shape[1] > _MOST_CHECKED
    hull = shapely.get_coordinates(shapely.segmentize(_hull(plane), radius / 50)).T
    return Region(
        chart,
        middle,
        bounds,
        fit_points=np.hstack([edges[:, extremes(plane, radius / 64, 8)], fitted]),
        check_points=np.hstack(
            [edges[:, extremes(plane, radius / 64, 16)] if many else edges, checked, poles]
        ),
        places=places,
        weights=weights / weights.sum(),
        hull=chart.inverse(hull),
        outline=outline,
    )


def _inside(polygons: Geometries, count: int, phase: float) -> Floats:
    """About `count` points of a square lattice, (2, n), inside polygons that may overlap."""
    area = shapely.area(polygons).sum()
    if not area:
        return np.empty((2, 0))
    low, high = shapely.bounds(polygons).T.reshape(2, 2, -1)
    area = min(area, np.prod(high.max(axis=1) - low.min(axis=1)))
    spacing = np.sqrt(max(area / count, np.prod(high - low, axis=0).sum() / _MOST_TRIED))
    first = np.ceil(low / spacing - phase).astype(int)
    sizes = np.floor(high / spacing - phase).astype(int) + 1 - first
    owners, index = ranges(sizes[0] * sizes[1])
    points = (first[:, owners] + np.divmod(index, sizes[1, owners]) + phase) * spacing
    points = points[:, shapely.contains_xy(polygons[owners], *points)]
    return points[:, extremes(points, spacing / 2, 1)] if points.size else points
