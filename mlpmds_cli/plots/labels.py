"""Where the names of parallels and meridians go."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.plots.frame import Frame

# Lengths are inches on the page, from the frame's lower left corner.
_HALF_LABEL = np.array([[0.24], [0.1]])
_CELL = 0.05
_SCALE_BAR = (slice(0, 42), slice(4, 12))
_SHORTEST_LINE = 0.8
_FURTHEST_SHIFT = 0.9
_FEWEST_MEETING = 8


class Line(NamedTuple):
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


def place_labels(
    lines: list[Line], frame: Frame, rows: Floats | None
) -> Iterator[tuple[str, Floats]]:
    """The name and map position of each line that has room for one, clear of `rows`.

    Names go at the western and southern ends, or in a ring and a column round a pole.
    """
    per_inch = frame.width / frame.inches.max()

    def on_page(positions: Floats) -> Floats:
        return (positions[:, frame.holds(positions)] - frame.low[:, None]) / per_inch

    taken = np.zeros(np.ceil(frame.inches / _CELL).astype(int) + 1, bool)
    taken[_SCALE_BAR] = True
    if rows is not None:
        taken[tuple((on_page(rows) / _CELL).astype(int))] = True
    pole = _pole(lines, frame)
    for line in lines:
        spots = on_page(line.positions)
        if spots.size == 0 or np.hypot(*np.ptp(spots, axis=1)) < _SHORTEST_LINE:
            continue
        costs = (
            spots[line.axis] if pole is None else _polar_costs(line, spots, on_page(pole), frame)
        )
        spots = spots.clip(_HALF_LABEL, frame.inches[:, None] - _HALF_LABEL)
        order = np.argsort(costs)
        for spot in spots.T[order[costs[order] < costs.min() + _FURTHEST_SHIFT]][::2]:
            corners = ((spot[:, None] + _HALF_LABEL * [-0.8, 0.8]) / _CELL).astype(int)
            cells = tuple(slice(start, end + 1) for start, end in corners)
            if not taken[cells].any():
                taken[cells] = True
                yield line.name, frame.low + spot * per_inch
                break


def _pole(lines: list[Line], frame: Frame) -> Floats | None:
    """Where the meridians meet, (2, 1), if they do so well inside the frame."""
    middle, size = (frame.low + frame.high)[:, None] / 2, (frame.high - frame.low)[:, None]
    meridians = [line.positions[:, frame.holds(line.positions)] for line in lines if line.axis]
    meridians = [each[:, :: each.shape[1] // 200 + 1] for each in meridians if each.size]
    if len(meridians) < _FEWEST_MEETING:
        return None
    # Any meridian runs into the pole, and there all the others are close by.
    spots = max(meridians, key=np.size)
    gaps = [np.hypot(*(spots[:, :, None] - each[:, None])).min(axis=1) for each in meridians]
    spread = np.median(gaps, axis=0) + size.max() * (np.abs(spots - middle) > size / 4).any(axis=0)
    return spots[:, [spread.argmin()]] if spread.min() < 0.02 * size.max() else None


def _polar_costs(line: Line, spots: Floats, pole: Floats, frame: Frame) -> Floats:
    east, north = spots - pole
    if line.axis == 1:
        return np.abs(np.hypot(east, north) - 0.39 * frame.inches.min())
    return np.hypot(east, north) * np.abs(np.arctan2(east, north))
