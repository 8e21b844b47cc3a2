"""Any geometries as one array of vertices, and the same geometries with other vertices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import GeometryType as Kind

from mlpmds_cli.arrays import Bools, Floats, Ints

# Of shapely's objects, and None.
Geometries = NDArray[Any]

_BUILDERS = {
    Kind.POLYGON: shapely.polygons,
    Kind.MULTIPOINT: shapely.multipoints,
    Kind.MULTILINESTRING: shapely.multilinestrings,
    Kind.MULTIPOLYGON: shapely.multipolygons,
    Kind.GEOMETRYCOLLECTION: shapely.geometrycollections,
}


@dataclass(frozen=True)
class Paths:
    """The points, lines and rings of some geometries, end to end.

    `vertices` is (2, n) x and y, or (3, n) with z. Path i has `counts[i]` of them, at least one, is
    of `kinds[i]`, and belongs to the geometry `owners[i]`. `join` makes the geometries of paths.
    """

    vertices: Floats
    counts: Ints
    kinds: Ints
    owners: Ints
    join: Callable[[Geometries], Geometries]

    @classmethod
    def of(cls, geometries: Geometries) -> "Paths":
        leaves, owners, join = _leaves(geometries)
        vertices = shapely.get_coordinates(leaves, include_z=bool(shapely.has_z(leaves).any()))
        counts, kinds = shapely.get_num_coordinates(leaves), shapely.get_type_id(leaves)
        return cls(np.ascontiguousarray(vertices.T), counts.astype(np.intp), kinds, owners, join)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.counts) - self.counts

    @property
    def ends(self) -> Ints:
        """The last vertex of each path."""
        return self.starts + self.counts - 1

    @property
    def is_ring(self) -> Bools:
        return np.asarray(self.kinds >= Kind.LINEARRING)

    def steps(self, values: Floats) -> Floats:
        """The change of (..., n) values from each vertex to the next; 0 at the end of a path."""
        steps = np.empty_like(values)
        np.subtract(values[..., 1:], values[..., :-1], out=steps[..., :-1])
        steps[..., self.ends] = 0
        return steps

    def running(self, steps: Floats) -> Floats:
        """The sum of the (n,) steps before each vertex, from the start of its path."""
        sums = np.cumsum(steps) - steps
        return sums - np.repeat(sums[self.starts], self.counts)

    def having(self, marked: Bools) -> Ints:
        """The geometries that have one of the marked vertices."""
        return np.unique(self.owners[np.logical_or.reduceat(marked, self.starts)])

    def at(self, plane: Floats) -> "Paths":
        """The same paths with another (2, n) x and y."""
        return replace(self, vertices=np.vstack([plane, self.vertices[2:]]))

    def inserted(self, edges: Ints, along: Floats, added: Floats) -> "Paths":
        """With more vertices, each some way `along` the edge that follows a vertex."""
        order = np.lexsort([along, edges])
        vertices = np.insert(self.vertices, edges[order] + 1, added[:, order], axis=1)
        more = np.bincount(np.searchsorted(self.ends, edges), minlength=len(self.counts))
        return replace(self, vertices=vertices, counts=self.counts + more)

    def geometries(self) -> Geometries:
        """The geometries with these vertices; None for one that has a vertex nowhere."""
        rows, lost = self.vertices.T.copy(), ~np.isfinite(self.vertices[0] + self.vertices[1])
        rows[lost, :2] = 0
        rows[self.ends[self.is_ring]] = rows[self.starts[self.is_ring]]
        leaves = np.empty(len(self.kinds), object)
        for kind in np.unique(self.kinds):
            chosen = self.kinds == kind
            own = rows if chosen.all() else rows[np.repeat(chosen, self.counts)]
            leaves[chosen] = _build(kind, own, self.counts[chosen])
        if len(self.vertices) > 2:
            flat = np.isnan(self.vertices[2, self.starts])
            leaves[flat] = shapely.force_2d(leaves[flat])
        geometries = self.join(leaves)
        geometries[self.having(lost)] = None
        return geometries


def _build(kind: int, rows: Floats, counts: Ints) -> Geometries:
    if kind == Kind.POINT:
        return shapely.points(rows)
    if kind == Kind.POLYGON:
        offsets = np.append(0, np.cumsum(counts)), np.arange(len(counts) + 1)
        return shapely.from_ragged_array(Kind.POLYGON, rows, offsets)
    build = shapely.linestrings if kind == Kind.LINESTRING else shapely.linearrings
    return build(rows, indices=np.repeat(np.arange(len(counts)), counts))


def _leaves(geometries: Geometries) -> tuple[Geometries, Ints, Callable[[Geometries], Geometries]]:
    """The members that are one path each, whose each is, and how to put others in their place."""
    kinds, filled = shapely.get_type_id(geometries), shapely.get_num_coordinates(geometries) > 0
    holed = np.flatnonzero(shapely.get_num_interior_rings(geometries) > 0)
    many = np.flatnonzero(filled & (kinds > Kind.POLYGON))
    filled[holed] = filled[many] = False
    rings, of_holed = shapely.get_rings(geometries[holed], return_index=True)
    parts, of_many = shapely.get_parts(geometries[many], return_index=True)
    members, parents = np.append(rings, parts), np.append(holed[of_holed], many[of_many])
    inner, owners, join_members = _leaves(members) if len(members) else (members, parents, np.copy)
    plain = np.flatnonzero(filled)

    def join(leaves: Geometries) -> Geometries:
        joined, new = geometries.copy(), join_members(leaves[len(plain) :])
        joined[plain] = leaves[: len(plain)]
        for kind in np.unique(kinds[parents]):
            chosen = kinds[parents] == kind
            _BUILDERS[kind](new[chosen], indices=parents[chosen], out=joined)
        return joined

    return np.append(geometries[plain], inner), np.append(plain, parents[owners]), join


def simple_parts(geometries: Geometries) -> tuple[Geometries, Ints]:
    """The points, lines and polygons that are not empty, and the geometry of each."""
    parts, owners = geometries, np.arange(len(geometries))
    while (shapely.get_type_id(parts) > Kind.POLYGON).any():
        parts, parents = shapely.get_parts(parts, return_index=True)
        owners = owners[parents]
    filled = shapely.get_num_coordinates(parts) > 0
    return parts[filled], owners[filled]


def parts_of(geometry: Any, dimension: int) -> Geometries:
    """The simple parts of one geometry that have this dimension."""
    parts = simple_parts(np.array([geometry]))[0]
    return parts[shapely.get_dimensions(parts) == dimension]


def by_parts(geometry: Any, change: Callable[[Any], Any]) -> Any:
    """One geometry with `change` made to each simple part, which may then be several or none.

    Polygons that come to touch or overlap are merged.
    """
    if geometry.geom_type == "GeometryCollection":
        return shapely.GeometryCollection([by_parts(each, change) for each in geometry.geoms])
    dimension = int(shapely.get_dimensions(geometry))
    changed = [change(part) for part in parts_of(geometry, dimension)]
    parts = parts_of(shapely.GeometryCollection(changed), dimension)
    if dimension == 2 and len(parts) > 1:
        parts = parts_of(shapely.union_all(parts), 2)
    if len(parts) == 1 and not geometry.geom_type.startswith("Multi"):
        return parts[0]
    return (shapely.MultiPoint, shapely.MultiLineString, shapely.MultiPolygon)[dimension](
        list(parts)
    )


def even_odd(part: Any) -> Any:
    """What a polygon's rings enclose an odd number of times, whichever of them is the outer one."""
    if part.geom_type != "Polygon":
        return part
    # GEOS's own `make_valid` takes a pass for each level of nesting, and minutes for a scribble.
    faces = parts_of(shapely.polygonize(parts_of(shapely.union_all(part.boundary), 1)), 2)
    rings, inner = shapely.polygons(shapely.get_rings(part)), shapely.point_on_surface(faces)
    depths = np.bincount(shapely.STRtree(inner).query(rings, "intersects")[1], None, len(faces))
    return shapely.MultiPolygon(parts_of(shapely.union_all(faces[depths % 2 == 1]), 2))


def mended(geometries: Geometries) -> Geometries:
    """The geometries with valid polygons. One that has no area at all is left as it is."""
    areal = np.flatnonzero(shapely.get_dimensions(geometries) == 2)
    for row in areal[~shapely.is_valid(geometries[areal])]:
        if not (valid := by_parts(geometries[row], even_odd)).is_empty:
            geometries[row] = valid
    return geometries
