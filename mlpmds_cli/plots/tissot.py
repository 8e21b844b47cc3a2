"""The figure of a model: its scale error over its domain, and Tissot's ellipses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.projection import tissot
from mlpmds_cli.plots.backdrop import Overlay, draw_backdrop
from mlpmds_cli.plots.graticule import draw_graticule, trace_graticule
from mlpmds_cli.plots.maps import MapRows
from mlpmds_cli.plots.style import INK
from mlpmds_cli.plots.viewport import Viewport, key_title, map_page, round_down
from mlpmds_cli.report.wording import format_share

_MESH_NODES = 360
_LEVELS = 7
_ELLIPSES_ACROSS = 15
# Departures from a circle are magnified until most are about this large.
_VISIBLE_STRAIN = 0.35


def draw_distortion(
    model: Model, title: str, points: MapRows | None = None, overlays: Sequence[Overlay] = ()
) -> Figure:
    """A model's domain coloured by its scale error, with any rows on it."""
    coordinates, positions, inside = mesh(model)
    places, errors = coordinates[:, inside], scale_errors(model, coordinates, inside)
    viewport = Viewport.around(positions[:, inside])
    outlines, gain = _ellipses(model, _ellipse_centres(coordinates, inside), viewport)

    subtitle = "Each ellipse is the image of a small circle on the ground"
    if gain > 1:
        subtitle += f", with its distortion magnified {gain:,.0f} times"
    figure, axes, strip = map_page(viewport, title, subtitle, key=True)
    levels = error_levels(float(np.nanquantile(errors, 0.97)))
    key_errors(figure.colorbar(shade_errors(axes, positions, errors, levels), cax=strip))
    key_title(strip, "largest scale error\nin any direction")
    axes.plot(*model.project(model.projection.outline)[0], color=INK, linewidth=0.5)
    draw_graticule(axes, trace_graticule(model.project, places, viewport), viewport)
    draw_backdrop(axes, model.project, places, viewport, overlays)
    if points is not None:
        points.layer(viewport).draw(axes)
    faces = (1, 1, 1, 0.3)
    axes.add_collection(PolyCollection(outlines, fc=faces, ec=INK, lw=0.7, zorder=4), autolim=False)
    return figure


def mesh(model: Model) -> tuple[Floats, Floats, Any]:
    """Degrees and positions, each (2, rows, columns), of a grid, and which are in the domain."""
    coordinates, on_earth = model.earth_map("A picture of distortion").grid(_MESH_NODES)
    positions, inside = model.project(coordinates.reshape(2, -1))
    return (
        coordinates,
        positions.reshape(coordinates.shape),
        inside.reshape(on_earth.shape) & on_earth,
    )


def scale_errors(model: Model, coordinates: Floats, inside: Any) -> Floats:
    """At each node of a `mesh`; NaN outside the domain."""
    scales = tissot(model.projection, coordinates[:, inside])
    errors = np.full(inside.shape, np.nan)
    errors[inside] = np.maximum(scales.scale_max - 1, 1 - scales.scale_min)
    return errors


def error_levels(top: float) -> list[float]:
    """Round errors up to about this one."""
    levels = [round_down(max(top, 1e-9))]
    while len(levels) < _LEVELS:
        levels.insert(0, round_down(0.9 * levels[0]))
    return levels


def shade_errors(axes: Any, positions: Floats, errors: Floats, levels: list[float]) -> Any:
    colours = colormaps["OrRd"](np.linspace(0, 1, _LEVELS + 1) ** 1.3 * 0.62)
    x, y = np.nan_to_num(positions)  # where a node has no position, it has no error to shade
    return axes.contourf(
        x, y, np.ma.masked_invalid(errors), levels, colors=colours, extend="both", zorder=1
    )


def key_errors(bar: Any) -> None:
    bar.outline.set_visible(False)
    bar.ax.yaxis.set_minor_locator(NullLocator())
    bar.ax.yaxis.set_major_formatter(lambda share, _: format_share(share))


def _ellipse_centres(coordinates: Floats, inside: Any) -> Floats:
    step = _MESH_NODES // _ELLIPSES_ACROSS
    rows, columns = (slice(length // 2 % step, None, step) for length in inside.shape)
    centres = coordinates[:, rows, columns][:, inside[rows, columns]]
    return centres if centres.size else coordinates[:, inside][:, :1]


def _ellipses(model: Model, centres: Floats, viewport: Viewport) -> tuple[Any, float]:
    """Outlines, (n, corners, 2), and how many times their distortion is magnified."""
    axes, scales, _ = np.linalg.svd(model.projection.jacobian(centres).transpose(2, 0, 1))
    strain = np.quantile(np.abs(scales - 1).max(axis=1), 0.85)
    gain = max(round_down(_VISIBLE_STRAIN / max(strain, 1e-7)), 1)
    radii = (scales**gain).clip(0.05, 3) * viewport.width / _ELLIPSES_ACROSS / 5
    angles = np.linspace(0, 2 * np.pi, 48)
    outlines = (axes * radii[:, None]) @ np.array([np.cos(angles), np.sin(angles)])
    return outlines.transpose(0, 2, 1) + model.project(centres)[0].T[:, None], gain
