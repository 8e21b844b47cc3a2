"""The part of a map that a figure shows, and the page round it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.plots.style import DPI, INK, RULE, new_figure
from mlpmds_cli.units import format_length

_LARGEST_INCHES = np.array([9.0, 7.0])
_SMALLEST_INCHES = np.array([6.0, 3.0])
_EDGE_INCHES, _TOP_INCHES, _TICKS_INCHES, _KEY_INCHES = 0.2, 0.75, 0.6, 1.9
_PADDING = 1.08
# Rows this rare are left out where they would shrink the rest to under a third of the picture.
_STRAY_SHARE, _STRAY_SHRINK = 0.002, 3
_MEASURED_ROWS = 100_000


@dataclass(frozen=True)
class Viewport:
    """Corners on the map, each (2,), and the width and height on the page in inches."""

    low: Floats
    high: Floats
    inches: Floats

    @classmethod
    def around(cls, positions: Floats, bounds: Floats | None = None) -> "Viewport":
        """The viewport for finite (2, n) positions, at one scale on both axes.

        If they are a draw from more, `bounds` has the least and greatest of those, (2, 2).
        """
        low, high = (positions.min(axis=1), positions.max(axis=1)) if bounds is None else bounds.T
        some = positions[:, :: -(-positions.shape[1] // _MEASURED_ROWS)]
        most = np.quantile(some, [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=1, method="nearest")
        core = np.max(most[1] - most[0])
        if 0 < _STRAY_SHRINK * core < np.max(high - low):
            low, high = np.maximum(low, most[0] - core / 4), np.minimum(high, most[1] + core / 4)
        per_inch = np.max(_PADDING * (high - low) / _LARGEST_INCHES) or 1.0
        inches = np.maximum(_PADDING * (high - low) / per_inch, _SMALLEST_INCHES)
        inches = np.round(inches * DPI) / DPI
        middle = (low + high) / 2
        return cls(middle - inches * per_inch / 2, middle + inches * per_inch / 2, inches)

    @property
    def width(self) -> float:
        """The longer side, in the map's units."""
        return float(np.max(self.high - self.low))

    @property
    def extent(self) -> tuple[float, float, float, float]:
        """Left, right, bottom and top."""
        return self.low[0], self.high[0], self.low[1], self.high[1]

    def holds(self, positions: Floats) -> Bools:
        """Which (2, n) positions are in the viewport."""
        x, y = positions
        return (x >= self.low[0]) & (x < self.high[0]) & (y >= self.low[1]) & (y < self.high[1])


def map_page(
    viewport: Viewport, title: str, subtitle: str, key: bool, ticks: bool = False
) -> tuple[Figure, Any, Any]:
    """A figure, the axes of its map, and those of a narrow strip beside it for a key.

    The map has a scale bar in metres below it, or else `ticks`. Its place is fixed, not laid
    out, so that a raster's pixels are the image's pixels.
    """
    corner = np.array([_TICKS_INCHES if ticks else _EDGE_INCHES, _TICKS_INCHES])
    size = corner + viewport.inches + [_KEY_INCHES if key else corner[0], _TOP_INCHES]
    figure = new_figure(size[0], size[1], title, subtitle)
    figure.set_layout_engine(None)
    axes: Any = figure.add_axes((*corner / size, *viewport.inches / size))
    axes.axis(viewport.extent)
    axes.spines[:].set(visible=True, color=RULE)
    if not ticks:
        axes.set(xticks=[], yticks=[])
        _scale_bar(axes, viewport)
    if not key:
        return figure, axes, None
    height = min(viewport.inches[1] - 0.5, 2.8)
    strip = corner + viewport.inches + [0.2, -height - 0.5]
    return figure, axes, figure.add_axes((*strip / size, *[0.16, height] / size))


def key_title(strip: Any, title: str) -> None:
    """Head the key."""
    strip.annotate(
        title, (0, 1), (0, 34), xycoords="axes fraction", textcoords="offset points",
        va="top", weight="bold",
    )  # fmt: skip


def round_down(value: float) -> float:
    """The largest 1, 2 or 5 times a power of ten that is no more than `value`."""
    decade = 10.0 ** np.floor(np.log10(value))
    return float(max(step * decade for step in (0.5, 1, 2, 5) if step * decade <= value))


def _scale_bar(axes: Any, viewport: Viewport) -> None:
    per_inch = (viewport.high[0] - viewport.low[0]) / viewport.inches[0]
    length = round_down(1.7 * per_inch)
    x, y = viewport.low + per_inch * np.array([0.0, -0.35])
    tick = 0.05 * per_inch
    bar_x, bar_y = [x, x, x + length, x + length], [y + tick, y, y, y + tick]
    axes.plot(bar_x, bar_y, color=INK, linewidth=1.1, solid_joinstyle="miter", clip_on=False)
    text = f"{length / 1000:,.0f} km" if length >= 1000 else format_length(length)
    axes.text(x + length / 2, y + tick, text, ha="center", va="bottom")
