"""Where a designed map applies: as bounds for its CRS, and as cells for `in_domain`."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats

_CELLS = 128


class Bounds(NamedTuple):
    """Degrees. Across the antimeridian `west` is greater than `east`."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def around(cls, coordinates: Floats) -> "Bounds":
        """The least bounds, in hundredths of a degree, of points that lie close along edges."""
        longitudes = np.sort((coordinates[1, abs(coordinates[0]) < 90] + 180) % 360 - 180)
        gaps = np.diff(longitudes, append=longitudes[0] + 360)
        widest = gaps.argmax()
        west, east = longitudes[(widest + 1) % len(gaps)], longitudes[widest]
        if gaps[widest] < 1.01:
            west, east = -180, 180
        low = np.floor(np.round([west, coordinates[0].min()], 9) * 100 + 1e-9) / 100
        high = np.ceil(np.round([east, coordinates[0].max()], 9) * 100 - 1e-9) / 100
        high[0] = 180 if high[0] == -180 else high[0]
        return cls(*(low + 0).tolist(), *(high + 0).tolist())

    @property
    def width(self) -> float:
        """Degrees of longitude."""
        return self.east - self.west + 360 * (self.east < self.west)

    def frame(self) -> Floats:
        """A lattice over the bounds, as (2, n) latitude and longitude."""
        east = self.west + self.width
        return np.mgrid[self.south : self.north : 9j, self.west : east : 9j].reshape(2, -1)

    def covers(self, other: "Bounds", slack: float) -> bool:
        """Whether `other` lies within these bounds, or outside by less than `slack` degrees."""
        start = (other.west - self.west + slack) % 360
        across = self.width >= 360 or start + other.width <= self.width + 2 * slack
        return across and self.south - slack <= other.south and other.north <= self.north + slack


class Footprint(NamedTuple):
    """The cells of a plane that hold a region or touch one that does.

    `cells[i, j]` is the square of side `size` whose lowest corner is `corner + size * (i, j)`.
    """

    corner: Floats
    size: float
    cells: Bools

    @classmethod
    def around(cls, plane: Floats) -> "Footprint":
        """Of (2, n) points that fill a region."""
        size = float(np.ptp(plane, axis=1).max()) / _CELLS
        corner = plane.min(axis=1, keepdims=True) - 2.5 * size
        indices = ((plane - corner) / size).astype(int)
        cells = np.zeros(indices.max(axis=1) + 3, bool)
        for shift in np.ndindex(3, 3):
            cells[indices[0] + shift[0] - 1, indices[1] + shift[1] - 1] = True
        return cls(corner, size, cells)

    def contains(self, plane: Floats) -> Bools:
        """Far and missing points land on the border, which is empty."""
        last = np.array(self.cells.shape)[:, None] - 1.0
        i, j = np.fmin(np.fmax((plane - self.corner) / self.size, 0), last).astype(np.intp)
        return self.cells.ravel().take(i * self.cells.shape[1] + j)

    def lattice(self, nodes: int) -> Floats:
        """Points of the plane, (2, rows, columns), with so many `nodes` along the longer side."""
        sides = np.array(self.cells.shape)
        counts = np.ceil(nodes * sides / sides.max()).astype(int) + 1
        low = self.corner[:, 0]
        return np.array(np.meshgrid(*map(np.linspace, low, low + self.size * sides, counts)))
