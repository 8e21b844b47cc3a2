"""Parallels and meridians on a map: traced through its projection, or inferred from its rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.earth.coordinates import from_normals, normals
from mlpmds_cli.plots.inferred import Inferred
from mlpmds_cli.plots.style import MUTED, PAPER
from mlpmds_cli.plots.viewport import Viewport, round_down

Project = Callable[[Floats], tuple[Floats, Bools]]

_COLOUR = "#8795a3"
_WIDE_STEPS = (10, 15, 30)
_LINES_ACROSS = 4
_POINTS_A_LINE = 1500
# A step this long, as a share of the viewport, crosses a tear.
_TEAR = 0.03
_WORLD_METRES = 22e6
# For labels, lengths are inches on the page, from the viewport's lower left corner.
_HALF_LABEL = np.array([[0.24], [0.1]])
_CELL = 0.05
_SCALE_BAR = (slice(0, 42), slice(4, 12))
_SHORTEST_LINE = 0.8
_FURTHEST_SHIFT = 0.9
_FEWEST_MEETING = 8


class GridLine(NamedTuple):
    """A parallel (axis 0) or meridian (axis 1) as (2, n) positions, broken by NaN.

    `certain` is false where it leaves a model's domain.
    """

    axis: int
    degrees: float
    positions: Floats
    certain: Bools

    @property
    def name(self) -> str:
        degrees = round((self.degrees + 180) % 360 - 180, 7)
        side = "" if degrees % 180 == 0 else ("NS", "EW")[self.axis][degrees < 0]
        return f"{np.format_float_positional(abs(degrees), trim='-')}°{side}"


class Graticule(NamedTuple):
    """Round latitudes and longitudes that cover some places with room to spare."""

    latitudes: Floats
    longitudes: Floats

    @classmethod
    def around(cls, coordinates: Floats) -> "Graticule":
        middle = from_normals(normals(coordinates).sum(axis=1))
        latitudes = coordinates[0]
        longitudes = (coordinates[1] - middle[1] + 180) % 360 - 180 + middle[1]
        shrink = max(np.cos(np.radians(middle[0])), 0.01)
        # Both axes cover the longer side, as the viewport of a thin region does.
        span = max(np.ptp(latitudes), np.ptp(longitudes) * shrink, 1e-5)
        parallels = _round_values((latitudes.min() + latitudes.max()) / 2, span)
        meridians = _round_values((longitudes.min() + longitudes.max()) / 2, span / shrink)
        if np.ptp(meridians) >= 360 or np.abs(parallels).max() >= 90:
            step = 30 if np.ptp(longitudes) > 180 else meridians[1] - meridians[0]
            meridians = np.arange(-180, 180 + step / 2, max(step, 1))
        return cls(np.unique(parallels.clip(-90, 90)), meridians)


def trace_graticule(project: Project, coordinates: Floats, viewport: Viewport) -> list[GridLine]:
    """The exact lines of a projection, round (2, n) places."""
    grid, lines = Graticule.around(coordinates), []
    for axis, degrees in _levels(grid):
        points = np.full((2, _POINTS_A_LINE), degrees)
        points[1 - axis] = np.linspace(grid[1 - axis][0], grid[1 - axis][-1], _POINTS_A_LINE)
        positions, certain = project(points)
        torn = np.hypot(*np.diff(positions)) > _TEAR * viewport.width
        positions[:, 1:][:, torn] = np.nan
        if viewport.width > _WORLD_METRES:
            positions[:, ~_bridged(certain)] = np.nan
        lines.append(GridLine(axis, degrees, positions, certain))
    return lines


def infer_graticule(inferred: Inferred, coordinates: Floats) -> list[GridLine]:
    """The lines round (2, n) places that a map's own rows imply, as far as they settle them."""
    from contourpy import contour_generator

    x, y, up = inferred
    latitudes, lines = from_normals(up)[0], []
    for axis, degrees in _levels(Graticule.around(coordinates)):
        field = latitudes - degrees
        if axis == 1:  # a meridian is half of the plane through the poles
            east, north = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
            field = np.where(up[0] * east + up[1] * north > 0, up[1] * east - up[0] * north, np.nan)
        found: Any = contour_generator(x, y, field, line_type="ChunkCombinedNan").lines(0)[0][0]
        if found is not None:
            lines.append(GridLine(axis, degrees, found.T, np.ones(len(found), bool)))
    return lines


def draw_graticule(
    axes: Any, lines: list[GridLine], viewport: Viewport, rows: Floats | None = None
) -> None:
    """Draw the lines, and name each where it covers none of the (2, n) positions of `rows`."""
    for line in lines:
        for part, alpha in (line.certain, 0.65), (~line.certain, 0.32):
            if part.any():
                shown = np.where(part | np.roll(part, 1), line.positions, np.nan)
                axes.plot(*shown, color=_COLOUR, alpha=alpha, linewidth=0.5, zorder=2)
    for name, spot in _place_labels(lines, viewport, rows):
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


def _levels(grid: Graticule) -> list[tuple[int, float]]:
    parallels = grid.latitudes[np.abs(grid.latitudes) < 90]
    meridians = grid.longitudes[grid.longitudes < grid.longitudes[0] + 360]
    return [(0, float(each)) for each in parallels] + [(1, float(each)) for each in meridians]


def _place_labels(
    lines: list[GridLine], viewport: Viewport, rows: Floats | None
) -> Iterator[tuple[str, Floats]]:
    """The name and map position of each line that has room for one, clear of `rows`.

    Names go at the western and southern ends, or in a ring and a column round a pole.
    """
    per_inch = viewport.width / viewport.inches.max()

    def on_page(positions: Floats) -> Floats:
        return (positions[:, viewport.holds(positions)] - viewport.low[:, None]) / per_inch

    taken = np.zeros(np.ceil(viewport.inches / _CELL).astype(int) + 1, bool)
    taken[_SCALE_BAR] = True
    if rows is not None:
        taken[tuple((on_page(rows) / _CELL).astype(int))] = True
    pole = _pole(lines, viewport)
    for line in lines:
        spots = on_page(line.positions)
        if spots.size == 0 or np.hypot(*np.ptp(spots, axis=1)) < _SHORTEST_LINE:
            continue
        costs = (
            spots[line.axis] if pole is None else _polar_costs(line, spots, on_page(pole), viewport)
        )
        spots = spots.clip(_HALF_LABEL, viewport.inches[:, None] - _HALF_LABEL)
        order = np.argsort(costs)
        for spot in spots.T[order[costs[order] < costs.min() + _FURTHEST_SHIFT]][::2]:
            corners = ((spot[:, None] + _HALF_LABEL * [-0.8, 0.8]) / _CELL).astype(int)
            cells = tuple(slice(start, end + 1) for start, end in corners)
            if not taken[cells].any():
                taken[cells] = True
                yield line.name, viewport.low + spot * per_inch
                break


def _pole(lines: list[GridLine], viewport: Viewport) -> Floats | None:
    """Where the meridians meet, (2, 1), if they do so well inside the viewport."""
    middle, size = (
        (viewport.low + viewport.high)[:, None] / 2,
        (viewport.high - viewport.low)[:, None],
    )
    meridians = [line.positions[:, viewport.holds(line.positions)] for line in lines if line.axis]
    meridians = [each[:, :: each.shape[1] // 200 + 1] for each in meridians if each.size]
    if len(meridians) < _FEWEST_MEETING:
        return None
    # Any meridian runs into the pole, and there all the others are close by.
    spots = max(meridians, key=np.size)
    gaps = [np.hypot(*(spots[:, :, None] - each[:, None])).min(axis=1) for each in meridians]
    spread = np.median(gaps, axis=0) + size.max() * (np.abs(spots - middle) > size / 4).any(axis=0)
    return spots[:, [spread.argmin()]] if spread.min() < 0.02 * size.max() else None


def _polar_costs(line: GridLine, spots: Floats, pole: Floats, viewport: Viewport) -> Floats:
    east, north = spots - pole
    if line.axis == 1:
        return np.abs(np.hypot(east, north) - 0.39 * viewport.inches.min())
    return np.hypot(east, north) * np.abs(np.arctan2(east, north))
