"""Figures of a map and of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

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
from mlpmds_cli.plots.points import MOST_DOTS, Dots, DotStream, Layer, dot_layer, raster_layer
from mlpmds_cli.plots.style import label
from mlpmds_cli.plots.viewport import Viewport, map_page
from mlpmds_cli.sampling.priority import PriorityDraw
from mlpmds_cli.units import format_count

_GRATICULE_ROWS = 20_000
KEPT_ROWS = 1 << 17


class AllRows(NamedTuple):
    """How many rows there are, the (dim, 2) least and greatest positions, and passes over them."""

    size: int
    bounds: Floats
    stream: DotStream


@dataclass(frozen=True)
class MapRows:
    """Finite (dim, n) positions, and what else is known of the rows, perhaps `drawn_from` more.

    `places` are the (2, n) degrees of a map of the Earth. `names` are written beside the dots.
    """

    positions: Floats
    places: Floats | None = None
    colouring: Colouring | None = None
    names: list[str] | None = None
    drawn_from: AllRows | None = None
    strays: ClassVar[str] = ""

    @property
    def every(self) -> AllRows:
        dots = Dots(self.positions, self.positions[:0], self.colouring and self.colouring.values)
        return self.drawn_from or AllRows(
            self.positions.shape[1], _bounds(self.positions), lambda: [dots]
        )

    @property
    def heading(self) -> str:
        count = self.every.size
        dense = count > MOST_DOTS and (self.colouring is None or self.colouring.shows_density)
        return format_count(count, "point") + "; darker where denser" * dense

    def plane(self) -> tuple[Floats, Floats]:
        """The (2, n) positions in the picture, and the bounds of all rows there."""
        bounds = self.every.bounds
        positions = _plane(self.positions, bounds, np.random.default_rng(0))
        upward = [_bounds(positions)[1]] * (len(bounds) == 1)
        return positions, np.vstack([bounds[:2], *upward])

    def layer(self, viewport: Viewport) -> Layer:
        """Dots while they can be told apart, and a raster of more."""
        size, bounds, stream = self.every
        if size <= MOST_DOTS:
            return dot_layer(viewport, self.plane()[0], self.colouring)
        random = np.random.default_rng(0)
        flat = (
            each._replace(positions=_plane(each.positions, bounds, random)) for each in stream()
        )
        return raster_layer(viewport, flat, self.colouring)

    def name_spots(self) -> Floats:
        """The (2, n) positions for the `names`."""
        return self.plane()[0]


def survey(stream: DotStream) -> tuple[MapRows, Any]:
    """In one pass, a bounded draw of any number of rows, and the drawn rows' values."""
    draw, corners = PriorityDraw[Dots](KEPT_ROWS, np.random.default_rng(0)), list[Floats]()
    for batch in stream():
        draw.add(batch, np.ones(count := len(batch.values)), np.zeros(count, np.uint8))
        corners += [_bounds(batch.positions)] if count else []
    (positions, places, values), _ = draw.kept()
    more = (
        AllRows(draw.seen, _bounds(np.hstack(corners)), stream) if draw.seen > len(values) else None
    )
    return MapRows(positions, places if len(places) else None, drawn_from=more), values


def _bounds(positions: Floats) -> Floats:
    return np.column_stack([positions.min(axis=1), positions.max(axis=1)])


def draw_map(
    rows: MapRows, title: str, project: Project | None = None, overlays: Sequence[Overlay] = ()
) -> Figure:
    """The rows with a key; on the Earth, with a scale bar, a graticule and a coastline.

    Those and the overlays are exact by `project`, and are otherwise inferred from the rows.
    """
    (positions, bounds), dim = rows.plane(), len(rows.positions)
    notes = ["one dimension, spread upward at random"] * (dim == 1)
    notes += [f"the first two of {dim} axes"] * (dim > 2)
    viewport = Viewport.around(positions, bounds)
    if (layer := rows.layer(viewport)).beyond:
        notes.append(f"{layer.beyond:,}{rows.strays} far away, outside the frame")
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
    layer.draw(axes)
    if rows.colouring is not None:
        rows.colouring.draw_key(strip)
    for name, position in zip(rows.names or [], rows.name_spots().T, strict=False):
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
        positions = MapRows(coordinates).plane()[0]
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


def _plane(positions: Floats, bounds: Floats, random: np.random.Generator) -> Floats:
    """Two axes to draw a map of any dimension on."""
    if len(positions) == 1:
        return np.vstack([positions, random.random(positions.shape[1]) * np.ptp(bounds) / 5])
    return positions[:2]


def _some_rows(places: Floats, positions: Floats, viewport: Viewport) -> tuple[Floats, Floats]:
    step = -(-positions.shape[1] // _GRATICULE_ROWS)
    places, positions = places[:, ::step], positions[:, ::step]
    usable = viewport.holds(positions) & np.isfinite(places).all(axis=0)
    return places[:, usable], positions[:, usable]
