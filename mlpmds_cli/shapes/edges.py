"""What the edge between two vertices means, and the vertices that it needs on another plane."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import shapely

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.earth.coordinates import from_normals, normals
from mlpmds_cli.shapes.paths import Geometries, Paths

# An edge that spans more degrees of longitude than this goes the short way, over the antimeridian.
_JUMP = 270
# An edge under both these metres and degrees of longitude is straight on any plane.
_SHORT, _NARROW = 200.0, 0.005
# The middle of a piece that bends like an S lies on its chord, so a longer one is always halved.
_LONGEST = 100e3
_FINEST, _HALVINGS = 1e-3, 36
# A piece may be furthest from its chord a little off its middle.
_SAFETY = 0.8


class Edges:
    """Straight in longitude and latitude, which are x and y."""

    # An edge of this length in x and y is bent by some centimetres.
    long = 0.02
    # One that spans more x than this may not be the straight line between its ends.
    widest: ClassVar[float] = _JUMP

    def places(self, plane: Floats) -> Floats:
        """Latitude and longitude of (2, n) x and y. A pole or the antimeridian has one spelling."""
        places = plane[1::-1].copy()
        places[1, abs(abs(places[1]) - 180) < 1e-9] = 180
        polar = abs(places[0]) > 90 - 1e-9
        places[0, polar], places[1, polar] = np.copysign(90, places[0, polar]), 0
        return places

    def middles(self, first: Floats, second: Floats) -> Floats:
        """Half way along edges. It is the same from either end, so neighbours stay neighbours."""
        return (first + second) / 2

    def paths(self, geometries: Geometries) -> Paths:
        """The paths, with longitudes that run on past 180 where an edge goes the short way."""
        paths = Paths.of(geometries)
        steps = paths.steps(paths.vertices[0])
        jumps = abs(steps) > _JUMP
        if not jumps.any():
            return paths
        # The side of a band or a cap, or a whole parallel, does go round the world.
        alone = (np.roll(steps, 1) == 0) & (np.roll(steps, -1) == 0) & (abs(steps) > 359)
        jumps &= ~(alone | (np.repeat(paths.is_ring, paths.counts) & (abs(steps) > 360 - 1e-6)))
        return unwrapped(paths, jumps)

    def inner_place(self, polygon: Any) -> Floats | None:
        """A place inside, if that is needed to tell the polygon from the rest of the Earth."""
        return None


class Geodesics(Edges):
    """The shortest way on the ellipsoid."""

    long = np.inf  # they are in line only on the Earth

    def paths(self, geometries: Geometries) -> Paths:
        return Paths.of(geometries)

    def middles(self, first: Floats, second: Floats) -> Floats:
        swap = np.where(first[0] == second[0], first[1] > second[1], first[0] > second[0])
        ends = np.where(swap, second, first), np.where(swap, first, second)
        return np.vstack([*self._half_way(ends[0][:2], ends[1][:2]), (first[2:] + second[2:]) / 2])

    def _half_way(self, first: Floats, second: Floats) -> Any:
        from pyproj import Geod

        earth = Geod(ellps="WGS84")
        azimuths, _, lengths = earth.inv(*first, *second)
        return earth.fwd(first[0], first[1], azimuths, lengths / 2)[:2]


class GreatCircles(Geodesics):
    """The shortest way on a sphere."""

    def _half_way(self, first: Floats, second: Floats) -> Any:
        return from_normals(normals(first[::-1]) + normals(second[::-1]))[::-1]


@dataclass(frozen=True)
class PlaneEdges(Edges):
    """Straight on a plane, from whose (2, n) x and y `locate` gives latitude and longitude."""

    locate: Callable[[Floats], Floats]
    long, widest = 2000.0, np.inf

    def places(self, plane: Floats) -> Floats:
        return self.locate(plane[:2])

    def paths(self, geometries: Geometries) -> Paths:
        return Paths.of(geometries)

    def inner_place(self, polygon: Any) -> Floats | None:
        return self.places(shapely.get_coordinates(polygon.point_on_surface()).T)


@dataclass(frozen=True)
class DatumEdges(Edges):
    """As `edges`, in degrees of another datum, which `locate` turns into those of WGS84."""

    edges: Edges
    locate: Callable[[Floats], Floats]

    def places(self, plane: Floats) -> Floats:
        return self.locate(self.edges.places(plane)[::-1])

    def middles(self, first: Floats, second: Floats) -> Floats:
        return self.edges.middles(first, second)

    def paths(self, geometries: Geometries) -> Paths:
        return self.edges.paths(geometries)


class Shapes(NamedTuple):
    """Geometries on the Earth, in any CRS."""

    geometries: Geometries
    edges: Edges = Edges()

    def take(self, rows: Any) -> "Shapes":
        return Shapes(self.geometries[rows], self.edges)


def unwrapped(paths: Paths, jumps: Bools) -> Paths:
    """Paths in degrees, in which the edge after each marked vertex takes the short way."""
    x, y = paths.vertices[:2]
    turns = np.where(jumps, np.round(paths.steps(x) / 360), 0)
    return paths.at(np.array([x - 360 * paths.running(turns), y]))


class Target(NamedTuple):
    """A plane to follow edges on.

    `image` gives, for (2, n) places, rows that begin with x and y. `offsets` gives the (2, n)
    metres from some images to others. An edge may stray by `tolerance` metres, and by no more than
    `share` of its length. A middle that has no image is `essential`, or else is passed over.
    """

    image: Callable[[Floats], Floats]
    offsets: Callable[[Floats, Floats], Floats]
    tolerance: float
    share: float = 1.0
    essential: bool = False


def follow(shapes: Shapes, target: Target) -> tuple[Paths, Floats, Floats]:
    """The paths on the target's plane, and the place and the image of each of their vertices.

    Each edge is halved until the middle of every piece is within the tolerance of its chord.
    """
    edges, paths = shapes.edges, shapes.edges.paths(shapes.geometries)
    size = len(paths.vertices)

    def located(vertices: Floats) -> Floats:
        places = edges.places(vertices)
        return np.vstack([vertices, places, target.image(places)])

    with np.errstate(invalid="ignore", divide="ignore"):
        known = located(paths.vertices)
        images = known[size + 2 :]
        lengths = _lengths(target.offsets(images[:, :-1], images[:, 1:]))
        doubtful = (lengths > _SHORT) | (abs(paths.steps(known[size + 1])[:-1]) > _NARROW)
        doubtful |= abs(np.diff(known[0])) > _JUMP  # a whole parallel ends where it starts
        doubtful[paths.ends[:-1]] = False
        edge = np.flatnonzero(doubtful)
        limits = np.where(lengths > 0, target.share * lengths, np.inf)
        limits = _SAFETY * limits.clip(_FINEST, max(target.tolerance, _FINEST))
        first, second, along = known[:, edge], known[:, edge + 1], np.zeros(len(edge))
        added = []
        for halving in range(1, _HALVINGS):
            middle = located(edges.middles(first[:size], second[:size]))
            pieces = [each[size + 2 :] for each in (first, middle, second)]
            bent = np.flatnonzero(_strays(target, pieces, limits[edge]))
            if not len(bent):
                break
            edge, along, middle = edge[bent], along[bent], middle[:, bent]
            added.append((edge, along + 0.5**halving, middle))
            first, second = (
                np.hstack([first[:, bent], middle]),
                np.hstack([middle, second[:, bent]]),
            )
            edge, along = np.tile(edge, 2), np.append(along, added[-1][1])
        else:  # what is still long jumps over a cut in the plane, and has no image there
            jumps = _lengths(target.offsets(first[size + 2 :], second[size + 2 :])) > _LONGEST
            added[-1][2][size + 2 : size + 4, jumps.reshape(2, -1).any(axis=0)] = np.nan
    paths = replace(paths, vertices=known)
    if added:
        paths = paths.inserted(*map(np.hstack, zip(*added, strict=True)))
    known = paths.vertices
    vertices = np.vstack([known[size + 2 : size + 4], known[2:size]])
    return replace(paths, vertices=vertices), known[size : size + 2], known[size + 2 :]


def _strays(target: Target, pieces: list[Floats], limits: Floats) -> Bools:
    """Which pieces are too long, or have their middle further than the limit from their chord."""
    first, middle, second = pieces
    chord, arm = target.offsets(first, second), target.offsets(first, middle)
    length = _lengths(chord)
    along = ((arm[0] * chord[0] + arm[1] * chord[1]) / (length * length + 1e-300)).clip(0.25, 0.75)
    gap = _lengths(arm - along * chord)
    leaves = np.isfinite(length) & target.essential
    return np.where(np.isfinite(gap), (gap > limits) | (length > _LONGEST), leaves)


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(vectors[0] * vectors[0] + vectors[1] * vectors[1])
