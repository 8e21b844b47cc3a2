"""Figures of a map and of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from matplotlib.figure import Figure

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import from_normals, normals
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.plots.backdrop import Overlay, draw_backdrop
from mlpmds_cli.plots.colours import Colouring, Numbers
from mlpmds_cli.plots.graticule import Project, draw_graticule, infer_graticule, trace_graticule
from mlpmds_cli.plots.inferred import Inferred
from mlpmds_cli.plots.points import MOST_DOTS, draw_points
from mlpmds_cli.plots.style import label
from mlpmds_cli.plots.viewport import Viewport, map_page
from mlpmds_cli.units import format_count

_GRATICULE_ROWS = 20_000


@dataclass(frozen=True)
class MapRows:
    """Finite (dim, n) positions, and what else is known of the rows.

    `places` are the (2, n) degrees of a map of the Earth. `names` are written beside the dots.
    """

    positions: Floats
    places: Floats | None = None
    colouring: Colouring | None = None
    names: list[str] | None = None
    strays: ClassVar[str] = ""

    @property
    def heading(self) -> str:
        count = self.positions.shape[1]
        dense = count > MOST_DOTS and (self.colouring is None or self.colouring.shows_density)
        return format_count(count, "point") + "; darker where denser" * dense

    def draw(self, axes: Any, viewport: Viewport, positions: Floats) -> Floats:
        """Draw the rows at these (2, n) positions, and give those for their names."""
        draw_points(axes, viewport, positions, self.colouring)
        return positions


def draw_map(
    rows: MapRows, title: str, project: Project | None = None, overlays: Sequence[Overlay] = ()
) -> Figure:
    """The rows with a key; on the Earth, with a scale bar, a graticule and a coastline.

    Those and the overlays are exact by `project`, and are otherwise inferred from the rows.
    """
    positions, notes = _plane(rows.positions)
    viewport = Viewport.around(positions)
    if beyond := np.count_nonzero(~viewport.holds(positions)):
        notes.append(f"{beyond:,}{rows.strays} far away, outside the frame")
    lines, some, places = [], None, positions[:, :0]
    if rows.places is not None and len(rows.positions) == 2:
        places, some = _some_rows(rows.places, positions, viewport)
        if project and places.size:
            lines = trace_graticule(project, places, viewport)
        elif places.size and (inferred := Inferred.of(places, some, viewport)):
            lines, project = infer_graticule(inferred, places), inferred.project
            notes.append("graticule inferred from the rows")
    if overlays and not (project and places.size):
        raise MlpmdsError("`overlay` needs a flat map of the Earth, and for this one its `model`")
    subtitle = "; ".join([rows.heading, *notes])
    figure, axes, strip = map_page(
        viewport, title, subtitle, key=rows.colouring is not None, ticks=rows.places is None
    )
    if len(rows.positions) == 1:
        axes.set_yticks([])
    draw_graticule(axes, lines, viewport, some)
    if project and places.size:
        draw_backdrop(axes, project, places, viewport, overlays)
    spots = rows.draw(axes, viewport, positions)
    if rows.colouring is not None:
        rows.colouring.draw_key(strip)
    for name, position in zip(rows.names or [], spots.T, strict=False):
        axes.annotate(
            label(name), position, (0, 5), textcoords="offset points", ha="center", size=8
        )
    return figure


def draw_sample(
    coordinates: Floats,
    weights: Floats,
    features: tuple[str, ...],
    title: str,
    colouring: Colouring | None = None,
    overlays: Sequence[Overlay] = (),
) -> Figure:
    """A dot for each point, sized by its weight: on an azimuthal map, or by its first features."""
    if features:
        positions = _plane(coordinates[:2])[0]
    else:
        chart = Azimuthal(*from_normals(normals(coordinates) @ weights))
        positions = chart.forward(coordinates)
    viewport, colouring = Viewport.around(positions), colouring or Numbers("weight", weights)
    subtitle = (
        f"{format_count(len(weights), 'point')} with a total weight of {weights.sum():,.10g}; "
        "a dot grows with its weight"
    )
    figure, axes, strip = map_page(viewport, title, subtitle, key=True, ticks=bool(features))
    if features:
        axes.set(**dict(zip(("xlabel", "ylabel"), map(label, features), strict=False)))
    else:

        def project(places: Floats) -> tuple[Floats, Any]:
            return chart.forward(places), np.ones(places.shape[1], bool)

        lines = trace_graticule(project, coordinates[:2], viewport)
        draw_graticule(axes, lines, viewport, positions)
        draw_backdrop(axes, project, coordinates[:2], viewport, overlays)
    _draw_weighted(axes, positions, weights, colouring)
    colouring.draw_key(strip)
    return figure


def _draw_weighted(axes: Any, positions: Floats, weights: Floats, colouring: Colouring) -> None:
    order = np.argsort(weights, kind="stable")
    relative = weights[order] / (np.quantile(weights, 0.95) or 1)
    largest = np.clip(1400 / np.sqrt(len(weights)), 4, 120)
    axes.scatter(
        *positions[:, order],
        s=largest * (0.12 + np.sqrt(relative)).clip(0, 4),
        c=colouring.colours(colouring.values[order]),
        edgecolors="white",
        linewidths=0.2,
        rasterized=len(weights) > MOST_DOTS // 10,
        zorder=3,
    )


def _plane(positions: Floats) -> tuple[Floats, list[str]]:
    """Two axes to draw a map of any dimension on, and what the reader must know about them."""
    if len(positions) == 1:
        spread = np.random.default_rng(0).random(positions.shape[1]) * np.ptp(positions) / 5
        return np.vstack([positions, spread]), ["one dimension, spread upward at random"]
    return positions[:2], [f"the first two of {len(positions)} axes"] * (len(positions) > 2)


def _some_rows(places: Floats, positions: Floats, viewport: Viewport) -> tuple[Floats, Floats]:
    step = -(-positions.shape[1] // _GRATICULE_ROWS)
    places, positions = places[:, ::step], positions[:, ::step]
    usable = viewport.holds(positions) & np.isfinite(places).all(axis=0)
    return places[:, usable], positions[:, usable]
