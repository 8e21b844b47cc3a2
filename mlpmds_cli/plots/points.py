"""Rows on a map: dots while they can be told apart, then a raster of their density."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import to_rgba_array

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.plots.colours import Colouring
from mlpmds_cli.plots.style import DPI, PALETTE
from mlpmds_cli.plots.viewport import Viewport

MOST_DOTS = 40_000
_MOST_VECTOR_DOTS = 3000
_FAINTEST = 0.7


class Dots(NamedTuple):
    """Rows' finite (dim, n) positions, their (2, n) degrees if known, and values to colour by."""

    positions: Floats
    places: Floats
    values: Any


# Each call is a pass over the same rows.
DotStream = Callable[[], Iterable[Dots]]


class Layer(NamedTuple):
    """How many rows are outside the frame, and a function that draws the rest on some axes."""

    beyond: int
    draw: Callable[[Any], object]


def dot_layer(viewport: Viewport, positions: Floats, colouring: Colouring | None) -> Layer:
    """A dot at each of the (2, n) positions."""
    count = positions.shape[1]
    style = {
        "s": np.clip(340 / np.sqrt(count), 1.4, 30),
        "c": to_rgba_array(PALETTE[0])
        if colouring is None
        else colouring.colours(colouring.values),
        "rasterized": count > _MOST_VECTOR_DOTS,
    }
    beyond = int(np.count_nonzero(~viewport.holds(positions)))
    return Layer(beyond, lambda axes: axes.scatter(*positions, linewidths=0, zorder=3, **style))


def raster_layer(viewport: Viewport, batches: Iterable[Dots], colouring: Colouring | None) -> Layer:
    """Any number of rows, counted into the picture's pixels."""
    width, height = np.round(viewport.inches * DPI).astype(int)
    counts = np.zeros(width * height + 1, np.intp)
    by_pixel = colouring and colouring.by_pixel(len(counts))
    for batch in batches:
        pixels = _pixels(viewport, batch.positions, width, height)
        np.add.at(counts, pixels, 1)
        if by_pixel:
            by_pixel.add(pixels, batch.values)
    image = _image(counts, by_pixel and by_pixel.values, colouring, width, height)
    style = {"origin": "lower", "aspect": "auto", "interpolation": "none", "zorder": 3}
    return Layer(int(counts[-1]), lambda axes: axes.imshow(image, extent=viewport.extent, **style))


def _image(counts: Ints, values: Any, colouring: Colouring | None, width: int, height: int) -> Ints:
    """RGBA bytes in which a pixel is the more solid, and then the darker, the more rows it has."""
    filled = np.flatnonzero(counts[:-1])
    logs = np.log(counts[filled])
    density = np.minimum(logs / max(np.quantile(logs, 0.995), 1.0), 1)
    if colouring is None:
        colours = np.repeat(to_rgba_array(PALETTE[0]), len(filled), axis=0)
    else:
        colours = colouring.colours(values[filled])
    if colouring is None or colouring.shows_density:
        colours[:, :3] *= 1 - 0.5 * np.maximum(2 * density - 1, 0)[:, None]
        colours[:, 3] = np.minimum(_FAINTEST + 2 * (1 - _FAINTEST) * density, 1)
    image = np.zeros((height, width, 4), np.uint8)
    image.reshape(-1, 4)[filled] = 255 * colours
    return image if np.median(counts[filled]) > 2 else _thickened(image)


def _thickened(image: Ints) -> Ints:
    """Each pixel also in the empty ones above and to its right: single pixels are hard to see."""
    whole = image.view(np.uint32)[..., 0]
    for source, target in (whole[:-1], whole[1:]), (whole[:, :-1], whole[:, 1:]):
        target[...] = np.where(target == 0, source, target)
    return image


def _pixels(viewport: Viewport, positions: Floats, width: int, height: int) -> Ints:
    """Each row's pixel, counted along the image's rows; one past the last if it is outside."""
    pixels = np.empty(positions.shape[1], np.intp)
    low, per_unit = viewport.low[:, None], width / (viewport.high[0] - viewport.low[0])
    for block in row_blocks(len(pixels), 2):
        columns, rows = np.floor((positions[:, block] - low) * per_unit)
        inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        pixels[block] = np.where(inside, rows * width + columns, width * height)
    return pixels
