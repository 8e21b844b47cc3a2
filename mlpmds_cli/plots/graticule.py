"""Parallels and meridians on a map: traced through its projection, or inferred from its rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.earth.coordinates import from_normals, normals
from mlpmds_cli.plots.frame import Frame, round_down
from mlpmds_cli.plots.labels import Line, place_labels
from mlpmds_cli.plots.spline import infer_normals
from mlpmds_cli.plots.style import MUTED, PAPER

Project = Callable[[Floats], tuple[Floats, Bools]]

_COLOUR = "#8795a3"
_WIDE_STEPS = (10, 15, 30)
_LINES_ACROSS = 4
_POINTS_A_LINE = 1500
_GRID_NODES = 120
# A step this long, as a share of the frame, crosses a tear.
_TEAR = 0.03
_WORLD_METRES = 22e6


class Grid(NamedTuple):
    """Round latitudes and longitudes that cover some places with room to spare."""

    latitudes: Floats
    longitudes: Floats

    @classmethod
    def around(cls, coordinates: Floats) -> "Grid":
        middle = from_normals(normals(coordinates).sum(axis=1))
        latitudes = coordinates[0]
        longitudes = (coordinates[1] - middle[1] + 180) % 360 - 180 + middle[1]
        shrink = max(np.cos(np.radians(middle[0])), 0.01)
        # Both axes cover the longer side, as the frame of a thin region does.
        span = max(np.ptp(latitudes), np.ptp(longitudes) * shrink, 1e-5)
        parallels = _round_values((latitudes.min() + latitudes.max()) / 2, span)
        meridians = _round_values((longitudes.min() + longitudes.max()) / 2, span / shrink)
        if np.ptp(meridians) >= 360 or np.abs(parallels).max() >= 90:
            step = 30 if np.ptp(longitudes) > 180 else meridians[1] - meridians[0]
            meridians = np.arange(-180, 180 + step / 2, max(step, 1))
        return cls(np.unique(parallels.clip(-90, 90)), meridians)


def trace_graticule(project: Project, coordinates: Floats, frame: Frame) -> list[Line]:
    """The exact lines of a projection, round (2, n) places."""
    grid, lines = Grid.around(coordinates), []
    for axis, degrees in _levels(grid):
        points = np.full((2, _POINTS_A_LINE), degrees)
        points[1 - axis] = np.linspace(grid[1 - axis][0], grid[1 - axis][-1], _POINTS_A_LINE)
        positions, certain = project(points)
        torn = np.hypot(*np.diff(positions)) > _TEAR * frame.width
        positions[:, 1:][:, torn] = np.nan
        if frame.width > _WORLD_METRES:
            positions[:, ~_bridged(certain)] = np.nan
        lines.append(Line(axis, degrees, positions, certain))
    return lines


def infer_graticule(coordinates: Floats, positions: Floats, frame: Frame) -> list[Line]:
    """The lines that a map's own rows imply, as far as they settle them; maybe none."""
    from contourpy import contour_generator

    x, y = np.linspace(frame.low, frame.high, _GRID_NODES).T
    up = infer_normals(coordinates, positions, np.reshape(np.meshgrid(x, y), (2, -1)), frame.width)
    up = up.reshape(3, len(y), len(x))
    if np.isnan(up).all():
        return []
    latitudes, lines = from_normals(up)[0], []
    for axis, degrees in _levels(Grid.around(coordinates)):
        field = latitudes - degrees
        if axis == 1:  # a meridian is half of the plane through the poles
            east, north = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
            field = np.where(up[0] * east + up[1] * north > 0, up[1] * east - up[0] * north, np.nan)
        found: Any = contour_generator(x, y, field, line_type="ChunkCombinedNan").lines(0)[0][0]
        if found is not None:
            lines.append(Line(axis, degrees, found.T, np.ones(len(found), bool)))
    return lines


def draw_graticule(axes: Any, lines: list[Line], frame: Frame, rows: Floats | None = None) -> None:
    """Draw the lines, and name each where it covers none of the (2, n) positions of `rows`."""
    for line in lines:
        for part, alpha in (line.certain, 0.65), (~line.certain, 0.32):
            if part.any():
                shown = np.where(part | np.roll(part, 1), line.positions, np.nan)
                axes.plot(*shown, color=_COLOUR, alpha=alpha, linewidth=0.5, zorder=2)
    for name, spot in place_labels(lines, frame, rows):
        axes.text(*spot, name, size=7, color=MUTED, ha="center", va="center", bbox=PAPER, zorder=5)


def _bridged(certain: Bools) -> Bools:
    """A line's parts in the domain, and small gaps between them.

    The rest would loop round the rim of a world map.
    """
    between = np.maximum.accumulate(certain) & np.maximum.accumulate(certain[::-1])[::-1]
    return between if np.count_nonzero(certain) > 0.6 * np.count_nonzero(between) else certain


def _round_values(middle: float, span: float) -> Floats:
    wanted = span / _LINES_ACROSS
    step = max([wide for wide in _WIDE_STEPS if wide <= wanted], default=round_down(wanted))
    reach = np.ceil(span / step)
    return step * (np.round(middle / step) + np.arange(-reach, reach + 1))


def _levels(grid: Grid) -> list[tuple[int, float]]:
    parallels = grid.latitudes[np.abs(grid.latitudes) < 90]
    meridians = grid.longitudes[grid.longitudes < grid.longitudes[0] + 360]
    return [(0, float(each)) for each in parallels] + [(1, float(each)) for each in meridians]
