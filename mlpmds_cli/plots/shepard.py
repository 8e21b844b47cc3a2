"""A map against measured distances: its Shepard diagram, and its errors by item and by length."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from mlpmds_cli.plots.page import page
from mlpmds_cli.plots.style import ABSENT, INK, PALETTE, PAPER, SEQUENTIAL, label, new_figure
from mlpmds_cli.quality.measured import Comparison, ItemMap
from mlpmds_cli.report.wording import Section, format_share
from mlpmds_cli.units import format_count

_MOST_DOTS, _MOST_NAMED, _WORST_NAMED = 3000, 30, 3


def measured_page(name: str, sections: list[Section], items: ItemMap) -> bytes:
    """The report of the map called `name`."""
    return page(name, sections, {"Errors of distance": partial(draw_measured, items)})


def draw_measured(items: ItemMap, title: str) -> Figure:
    found, unit = items.comparison, label(items.unit) or "the table's unit"
    subtitle = (
        f"{format_count(len(found.pairs), 'pair')} of {format_count(len(items.ids), 'item')}; "
        f"mean relative error {format_share(found.mean(found.relative))}"
    )
    figure = new_figure(11.5, 7.2, title, subtitle)
    axes = figure.subplot_mosaic("SM;LM", width_ratios=[2, 3.2], height_ratios=[2, 1])
    _shepard(axes["S"], found, unit)
    _by_length(axes["L"], found, unit)
    _by_item(axes["M"], items, unit)
    return figure


def _shepard(axes: Any, found: Comparison, unit: str) -> None:
    true, on_map = found.pairs.values, found.on_map
    span = min(0, on_map.min()), 1.03 * max(true.max(), on_map.max())
    if len(true) <= _MOST_DOTS:
        axes.scatter(true, on_map, s=np.clip(1500 / len(true), 4, 18), alpha=0.7, linewidths=0)
    else:
        counts = np.histogram2d(on_map, true, 110, [span, span])[0]
        style = {"cmap": SEQUENTIAL, "norm": LogNorm(), "interpolation": "nearest"}
        axes.imshow(counts, origin="lower", extent=(*span, *span), aspect="auto", **style)
    axes.axline((0, 0), slope=1, color=PALETTE[1], linewidth=0.9)
    title = "Shepard diagram" + "; darker where denser" * (len(true) > _MOST_DOTS)
    axes.set(title=title, xlim=span, ylim=span)
    axes.set(xlabel=f"measured ({unit})", ylabel=f"on the map ({unit})")


def _by_length(axes: Any, found: Comparison, unit: str) -> None:
    middles = [(band.shortest + band.longest) / 2 for band in found.bands]
    axes.plot(middles, [band.relative_error for band in found.bands], "o-", ms=4, label="this map")
    if found.straight is not None:
        straight = [band.straight_relative_error for band in found.bands]
        axes.plot(middles, straight, "o-", ms=4, color=ABSENT, label="straight lines", zorder=1)
        axes.legend()
    axes.set(title="Mean relative error by length", xlabel=f"measured ({unit})")
    axes.set(xlim=(0, None), ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _by_item(axes: Any, items: ItemMap, unit: str) -> None:
    count, dim = len(items.ids), len(items.positions)
    x, y = items.positions[0], items.positions[1] if dim > 1 else np.zeros(count)
    order = items.worst(count)[::-1]
    dots = axes.scatter(
        *(x[order], y[order]),
        s=np.clip(900 / np.sqrt(count), 3, 70),
        c=items.rmse[order],
        cmap=SEQUENTIAL,
        vmin=0,
        linewidths=0,
        rasterized=count > _MOST_DOTS,
    )
    axes.figure.colorbar(dots, ax=axes, shrink=0.6, label=f"RMS error ({unit})")
    style = {"textcoords": "offset points", "ha": "center", "size": 8, "color": INK, "bbox": PAPER}
    for at in items.worst(count if count <= _MOST_NAMED else _WORST_NAMED):
        axes.annotate(label(items.ids[at]), (x[at], y[at]), (0, 7), **style)
    axes.set_aspect("equal", "datalim")
    axes.set_title("Each item's error" + f", on the first two of {dim} axes" * (dim > 2))
