"""The figure of a report: a Shepard diagram and the error by distance, beside the rivals'."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from mlpmds_cli.arrays import Floats
from mlpmds_cli.plots.style import INK, MUTED, PALETTE, label, new_figure
from mlpmds_cli.quality.rivals import THIS_MAP, MethodScore
from mlpmds_cli.quality.score import Report
from mlpmds_cli.report.wording import LengthFormat, format_share, length_format

# Errors this many times the map's own would flatten it to a line, so they get their own axis.
_SHARED_AXIS_RATIO = 4


def draw_report(report: Report, title: str) -> Figure:
    """Two panels of the map's errors, over a row of each method's."""
    methods, true, mapped = report.methods, report.true, report.mapped
    length = length_format(report.unit)
    error = length(methods[THIS_MAP].errors.rmse_m)
    figure = new_figure(
        11, 7.6, title, f"RMS distance error {error}; alternatives have their best scale"
    )
    upper = figure.add_gridspec(2, 1, height_ratios=(1.75, 1))
    halves = upper[0].subgridspec(1, 2, width_ratios=(1, 1.5))
    shepard, by_distance = figure.add_subplot(halves[0]), figure.add_subplot(halves[1])
    lower = upper[1].subgridspec(1, max(len(methods), 3))
    _draw_shepard(shepard, true, mapped[THIS_MAP], length)
    _draw_bands(by_distance, methods, length)
    reaches = {name: np.quantile(np.abs(each - true), 0.998) for name, each in mapped.items()}
    ours = reaches[THIS_MAP]
    shared = max(reach for reach in reaches.values() if reach <= _SHARED_AXIS_RATIO * ours)
    for index, (name, method) in enumerate(methods.items()):
        axes, error = figure.add_subplot(lower[index]), length(method.errors.rmse_m)
        axes.set_title(f"{label(name)}\nRMS {error}", color=PALETTE[index], size=9)
        _draw_errors(axes, true, mapped[name], max(shared, reaches[name]), PALETTE[index], length)
        if index == 0:
            axes.set_ylabel("map distance less true distance")
    return figure


def _draw_shepard(axes: Any, true: Floats, mapped: Floats, length: LengthFormat) -> None:
    _dots(axes, true, mapped, PALETTE[0])
    axes.axline((0, 0), slope=1, color=INK, linewidth=0.6)
    axes.set(title="Shepard diagram", xlabel="true distance", ylabel="distance on this map")
    axes.set(xlim=(0, None), ylim=(0, None))
    _length_ticks(axes, length, 4)


def _draw_errors(
    axes: Any, true: Floats, mapped: Floats, reach: float, colour: str, length: LengthFormat
) -> None:
    _dots(axes, true, mapped - true, colour)
    axes.axhline(0, color=INK, linewidth=0.6)
    reach = 1.05 * reach or 1
    axes.set(xlim=(0, None), ylim=(-reach, reach), xlabel="true distance")
    axes.tick_params(labelsize=7.5)
    _length_ticks(axes, length, 2)


def _draw_bands(axes: Any, methods: dict[str, MethodScore], length: LengthFormat) -> None:
    axes.set(xscale="log", yscale="log", title="Error by distance")
    axes.set(xlabel="true distance", ylabel="mean relative error")
    for index, (name, method) in enumerate(methods.items()):
        style = {"color": PALETTE[index], "zorder": 3 if index else 4}
        bands = [(band.rms_distance_m, band.mean_relative_error) for band in method.bands]
        line = {"linewidth": 1.2 if index else 2.4, "markersize": 3, "label": label(name)}
        axes.plot(*_positive(bands), "o-", **line, **style)
        near = method.neighbours
        spot = _positive([(near.median_distance_m, near.errors.mean_relative_error)])
        axes.plot(*spot, "D", markersize=5, markerfacecolor="white", **style)
    axes.plot([], [], "D", ms=5, mfc="white", color=MUTED, label="nearest neighbours")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), handlelength=1.4)
    axes.grid()
    for axis, limits, write in (
        (axes.xaxis, axes.get_xlim(), length),
        (axes.yaxis, axes.get_ylim(), format_share),
    ):
        axis.set_major_locator(LogLocator(subs=(1,) if limits[1] > 100 * limits[0] else (1, 2, 5)))
        axis.set_major_formatter(lambda value, _, write=write: write(value))
        axis.set_minor_locator(NullLocator())


def _positive(points: list[tuple[float, float]]) -> Floats:
    """What a log scale can show of some points, as (2, n)."""
    return np.reshape([point for point in points if point[0] > 0 and point[1] > 0], (-1, 2)).T


def _dots(axes: Any, x: Floats, y: Floats, colour: str) -> None:
    few = len(x) < 500
    size, alpha = (10, 0.8) if few else (2.5, 0.4)
    axes.scatter(x, y, s=size, color=colour, alpha=alpha, linewidths=0, rasterized=not few)


def _length_ticks(axes: Any, length: LengthFormat, across: int) -> None:
    for axis, count in (axes.xaxis, across), (axes.yaxis, 5):
        axis.set_major_locator(MaxNLocator(count, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: length(value) if value else "0")
