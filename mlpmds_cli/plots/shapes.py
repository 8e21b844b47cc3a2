"""Lines and polygons on a map."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_rgba_array
from matplotlib.path import Path

from mlpmds_cli.arrays import Floats
from mlpmds_cli.plots.backdrop import Overlay
from mlpmds_cli.plots.colours import Colouring
from mlpmds_cli.plots.maps import MapRows
from mlpmds_cli.plots.points import Layer
from mlpmds_cli.plots.style import PALETTE
from mlpmds_cli.plots.viewport import Viewport
from mlpmds_cli.shapes.paths import Geometries, Paths, simple_parts
from mlpmds_cli.units import format_count

_SOME_VERTICES = 5000
_MOST_VECTOR_VERTICES = 200_000


@dataclass(frozen=True)
class ShapeRows(MapRows):
    """Rows that have `geometries`. The positions and places are those of some vertices."""

    geometries: Geometries = field(kw_only=True)
    strays = " corners"

    @property
    def heading(self) -> str:
        return format_count(len(self.geometries), "shape")

    def layer(self, viewport: Viewport) -> Layer:
        beyond = int(np.count_nonzero(~viewport.holds(self.positions)))
        return Layer(beyond, lambda axes: _draw_shapes(axes, self.geometries, self.colouring))

    def name_spots(self) -> Floats:
        named = self.geometries[: len(self.names or ())]
        return shapely.get_coordinates(shapely.point_on_surface(named)).T


def some_vertices(geometries: Geometries) -> Floats:
    """(2, n) positions along the geometries, among them the furthest each way."""
    vertices = shapely.get_coordinates(geometries).T
    furthest = vertices[:, [*vertices.argmin(axis=1), *vertices.argmax(axis=1)]]
    return np.hstack([vertices[:, :: vertices.shape[1] // _SOME_VERTICES + 1], furthest])


def _draw_shapes(axes: Any, geometries: Geometries, colouring: Colouring | None) -> None:
    """Polygons filled, lines over them and points over those, each in the colour of its row."""
    colours = np.repeat(to_rgba_array(PALETTE[0]), len(geometries), axis=0)
    if colouring is not None:
        colours = colouring.colours(colouring.values)
    parts, owners = simple_parts(geometries)
    points, lines, areas = (shapely.get_dimensions(parts) == each for each in range(3))
    style = {"rasterized": shapely.get_num_coordinates(parts).sum() > _MOST_VECTOR_VERTICES}
    if areas.any():
        faces = colours[owners[areas]]
        # An outline in a darker shade parts neighbours, and shows what is smaller than a pixel.
        shades = {"facecolors": faces * [1, 1, 1, 0.8], "edgecolors": faces * [0.6, 0.6, 0.6, 1]}
        filled = PathCollection(
            _outlines(parts[areas]), linewidths=0.4, zorder=3, **shades, **style
        )
        axes.add_collection(filled, autolim=False)
    if lines.any():
        paths, width = Paths.of(parts[lines]), np.clip(10 / np.sqrt(lines.sum()), 0.4, 1.6)
        segments = np.split(paths.vertices[:2].T, paths.starts[1:])
        drawn = LineCollection(segments, colors=colours[owners[lines]], lw=width, zorder=3, **style)
        axes.add_collection(drawn, autolim=False)
    dots = shapely.get_coordinates(parts[points]).T
    axes.scatter(*dots, s=14, c=colours[owners[points]], ec="white", lw=0.3, zorder=3, **style)


def _outlines(polygons: Geometries) -> list[Path]:
    """matplotlib leaves a hole empty if it runs the other way round."""
    rings, owners = shapely.get_rings(shapely.orient_polygons(polygons), return_index=True)
    paths = Paths.of(rings)
    codes = np.full(paths.vertices.shape[1], Path.LINETO)
    codes[paths.starts], codes[paths.ends] = Path.MOVETO, Path.CLOSEPOLY
    cuts = paths.starts[np.flatnonzero(np.diff(owners[paths.owners])) + 1]
    return list(map(Path, np.split(paths.vertices[:2].T, cuts), np.split(codes, cuts)))


def as_overlay(geometries: Geometries) -> Overlay:
    """Of geometries in degrees. Where a polygon was only cut at the antimeridian it has no line."""
    paths = Paths.of(geometries)
    places, lone = paths.vertices[1::-1], paths.counts == 1
    latitude, longitude = abs(places) > [[90 - 1e-6], [180 - 1e-6]]
    seam = (latitude & np.roll(latitude, -1)) | (longitude & (abs(paths.steps(places[1])) < 1e-6))
    breaks = seam & np.repeat(paths.is_ring, paths.counts)
    breaks[paths.ends] = True
    lines = np.insert(places, np.flatnonzero(breaks) + 1, np.nan, axis=1)
    return Overlay(lines, places[:, paths.starts[lone]])
