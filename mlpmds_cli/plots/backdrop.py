"""What helps to read a map of the Earth: the coastline, and the user's own layers."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, ranges
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, normals
from mlpmds_cli.model.projection import Placing
from mlpmds_cli.plots.style import INK, PALETTE
from mlpmds_cli.plots.viewport import Viewport

_COAST = "#7d8b99"
_OVERLAYS = (INK, PALETTE[3], PALETTE[2], PALETTE[4])
# The coastline is out by tens of kilometres, which would show on a narrower map.
_NARROWEST_METRES = 1.5e6
_STEPS_ACROSS, _MOST_STEPS = 300, 64
# A step this many times as long on the map as on the ground crosses a tear.
_TORN = 30


class Overlay(NamedTuple):
    """(2, n) degrees of lines and outlines, in which NaN ends a line, and (2, m) of points."""

    lines: Floats
    points: Floats


def draw_backdrop(
    axes: Any, project: Placing, places: Floats, viewport: Viewport, overlays: Sequence[Overlay]
) -> None:
    """The coastline under the rows and the overlays on top, round some (2, n) places."""
    if viewport.width >= _NARROWEST_METRES:
        with files(__package__).joinpath("data/coastline.csv").open(encoding="utf-8") as file:
            coast = np.loadtxt(file, delimiter=",").T
        axes.plot(*_traced(coast, project, places, viewport), color=_COAST, lw=0.6, zorder=2.5)
    for index, (lines, points) in enumerate(overlays):
        style = {"color": _OVERLAYS[index % len(_OVERLAYS)], "zorder": 4}
        axes.plot(*_traced(lines, project, places, viewport), linewidth=0.7, **style)
        dots = project(points[:, _beyond(points, places, viewport) < 0])[0]
        size = np.clip(30 / np.sqrt(dots.shape[1] + 1), 0.7, 4)
        axes.plot(*dots, "D", markersize=size, markeredgewidth=0, **style)


def _beyond(coordinates: Floats, places: Floats, viewport: Viewport) -> Floats:
    """Radians past all that can be in view. Some maps put the far side of the Earth over that."""
    up = normals(places)
    centre = up.sum(axis=1) / (np.linalg.norm(up.sum(axis=1)) or 1)
    reach = np.arccos((centre @ up).min().clip(-1, 1)) + viewport.width / MEAN_RADIUS
    return np.arccos((centre @ normals(coordinates)).clip(-1, 1)) - reach


def _traced(lines: Floats, project: Placing, places: Floats, viewport: Viewport) -> Floats:
    """Positions along lines that are straight in degrees, with NaN at their ends and at a tear."""
    steps = np.diff(lines, append=np.nan)
    arcs = np.radians(np.nan_to_num(np.hypot(*steps)))
    seen = _beyond(lines, places, viewport) < arcs
    kept = seen | np.roll(seen, 1)
    counts = np.ceil(seen * arcs * MEAN_RADIUS * _STEPS_ACROSS / viewport.width)
    counts = counts.clip(1, _MOST_STEPS).astype(int) * (kept | np.roll(kept, 1))
    edge, step = ranges(counts)
    along = lines[:, edge] + np.nan_to_num(steps)[:, edge] * (step / counts[edge])
    positions = project(np.where(kept[edge], along, np.nan))[0]
    ground = MEAN_RADIUS * (arcs[edge] / counts[edge])[:-1]
    jumps = np.hypot(*np.diff(positions)) > np.maximum(_TORN * ground, 0.01 * viewport.width)
    return np.insert(positions, np.flatnonzero(jumps) + 1, np.nan, axis=1)
