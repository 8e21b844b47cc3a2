"""Rows on a map: dots while they can be told apart, then a raster of their density."""

from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.plots.colours import Colouring
from mlpmds_cli.plots.style import DPI, PALETTE
from mlpmds_cli.plots.viewport import Viewport

MOST_DOTS = 40_000
_MOST_VECTOR_DOTS = 3000
_FAINTEST = 0.7


def draw_points(
    axes: Any,
    viewport: Viewport,
    positions: Floats,
    colouring: Colouring | None = None,
    colour: str = PALETTE[0],
) -> None:
    """Draw finite (2, n) positions in one `colour`, or by a colouring."""
    count = positions.shape[1]
    if count > MOST_DOTS:
        image = _raster(viewport, positions, colouring, colour)
        axes.imshow(
            image,
            extent=viewport.extent,
            origin="lower",
            aspect="auto",
            interpolation="none",
            zorder=3,
        )
        return
    axes.scatter(
        *positions,
        s=np.clip(340 / np.sqrt(count), 1.4, 30),
        c=to_rgba_array(colour) if colouring is None else colouring.colours(colouring.values),
        linewidths=0,
        rasterized=count > _MOST_VECTOR_DOTS,
        zorder=3,
    )


def _raster(
    viewport: Viewport, positions: Floats, colouring: Colouring | None, colour: str
) -> Ints:
    """RGBA bytes in which a pixel is the more solid, and then the darker, the more rows it has."""
    width, height = np.round(viewport.inches * DPI).astype(int)
    pixels = _pixels(viewport, positions, width, height)
    counts = np.bincount(pixels, minlength=width * height + 1)
    filled = np.flatnonzero(counts[:-1])
    logs = np.log(counts[filled])
    density = np.minimum(logs / max(np.quantile(logs, 0.995), 1.0), 1)
    if colouring is None:
        colours = np.repeat(to_rgba_array(colour), len(filled), axis=0)
    else:
        colours = colouring.colours(colouring.by_pixel(pixels, counts)[filled])
    if colouring is None or colouring.shows_density:
        colours[:, :3] *= 1 - 0.5 * np.maximum(2 * density - 1, 0)[:, None]
        colours[:, 3] = np.minimum(_FAINTEST + 2 * (1 - _FAINTEST) * density, 1)
    image = np.zeros((width * height, 4), np.uint8)
    image[filled] = 255 * colours
    image = image.reshape(height, width, 4)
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
