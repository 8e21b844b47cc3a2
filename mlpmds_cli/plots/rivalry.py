"""The figure of a designed map: its scale error beside its best rival's, on one colour scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mlpmds_cli.earth.crs import forward_of, projected_crs
from mlpmds_cli.earth.tissot import scales_of
from mlpmds_cli.model.model import Model
from mlpmds_cli.plots.backdrop import Overlay, draw_backdrop
from mlpmds_cli.plots.style import INK, RULE, label, new_figure
from mlpmds_cli.plots.tissot import error_levels, key_errors, mesh, scale_errors, shade_errors
from mlpmds_cli.plots.viewport import Viewport
from mlpmds_cli.report.wording import format_share

_PANEL_INCHES, _NARROWEST_INCHES = np.array([5.4, 6.5]), 3.2


def draw_rivalry(model: Model, title: str, overlays: Sequence[Overlay] = ()) -> Figure:
    """Both panels are laid out on the model's map, so that a place is at one spot in each."""
    coordinates, positions, inside = mesh(model)
    places, rival = coordinates[:, inside], model.facts["rival"]
    forward = forward_of(projected_crs(rival["crs"], "the model's rival"), places[:, 0])
    ours, theirs = scale_errors(model, coordinates, inside), np.full(inside.shape, np.nan)
    theirs[inside] = abs(abs(scales_of(forward, places)) - 1).max(axis=0)
    panels = {
        "this CRS": (ours, model.facts["figures"]["scale_error"]),
        label(rival["name"], 40): (theirs, rival["scale_error"]),
    }
    low, high = positions[:, inside].min(axis=1), positions[:, inside].max(axis=1)
    width, height = (high - low) / np.max((high - low) / _PANEL_INCHES)
    size = 2 * max(width, _NARROWEST_INCHES) + 2.2, max(height, 2.5) + 1.5
    figure = new_figure(*size, title, "The largest scale error in any direction")
    pair = figure.subplots(1, 2)
    levels = error_levels(max(worst for _, worst in panels.values()))
    outline = model.project(model.projection.outline)[0]
    for axes, (name, (errors, worst)) in zip(pair, panels.items(), strict=True):
        shading = shade_errors(axes, positions, errors, levels)
        axes.plot(*outline, color=INK, linewidth=0.5)
        draw_backdrop(axes, model.project, places, Viewport.around(positions[:, inside]), overlays)
        _frame(axes, low, high, f"{name}\nworst {format_share(worst)}")
    key_errors(figure.colorbar(shading, ax=pair, shrink=0.7, aspect=18))
    return figure


def _frame(axes: Any, low: Any, high: Any, title: str) -> None:
    pad = 0.02 * np.max(high - low)
    axes.axis((low[0] - pad, high[0] + pad, low[1] - pad, high[1] + pad))
    axes.set(xticks=[], yticks=[], aspect="equal", title=title)
    axes.spines[:].set(visible=True, color=RULE)
