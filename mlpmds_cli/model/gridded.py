"""A map that is kept as its values on a grid, so that a row costs the same however it was made."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.learned import OnBase
from mlpmds_cli.model.projection import Stored
from mlpmds_cli.model.spaces import Space

_STEPS, _MARGIN = 4096, 0.15
# The share of the lines that is spread evenly. The others follow the places.
_EVEN = 0.4


@dataclass(frozen=True)
class Grid:
    """(dim, rows, columns) `values` over a box of the plane, from `low` to `high`, each (2, 1).

    Its lines are closer where there are more places: `lines`, (2, steps + 1), has the column and
    the row, as fractions, at even steps across the box. Past the box the edge's values hold.
    """

    low: Floats
    high: Floats
    lines: Floats
    values: Floats

    @classmethod
    def of(cls, function: Callable[[Floats], Floats], places: Floats, count: int) -> Self:
        """A function of (2, n) points, on up to `count` lines each way round some of those."""
        margin = _MARGIN * float(np.ptp(places, axis=1).max()) or 1.0
        low, high = places.min(axis=1) - margin, places.max(axis=1) + margin
        steps = np.linspace(low, high, _STEPS + 1, axis=1)
        below = np.array(list(map(np.searchsorted, np.sort(places), steps))) / places.shape[1]
        shares = (1 - _EVEN) * below + _EVEN * np.linspace(0, 1, _STEPS + 1)
        inner = np.linspace(0, 1, count)[1:-1]
        chosen = [np.unique([0, *np.searchsorted(axis, inner), _STEPS]) for axis in shares]
        lines = np.array([np.interp(range(_STEPS + 1), at, range(len(at))) for at in chosen])
        nodes = np.array(np.meshgrid(steps[0, chosen[0]], steps[1, chosen[1]]))
        values = function(nodes.reshape(2, -1)).reshape(-1, *nodes.shape[1:])
        return cls(low[:, None], high[:, None], lines, values.astype(np.float32))

    def __call__(self, plane: Floats) -> Floats:
        """(dim, n) values at (2, n) points, by bilinear interpolation."""
        last, count = self.lines.shape[1] - 1, self.values.shape[-1]
        steps = np.clip((plane - self.low) * (last / (self.high - self.low)), 0, last - 1e-6)
        whole = steps.astype(np.intp)
        steps -= whole
        whole[1] += last + 1
        lines = self.lines.take(whole, mode="clip")
        lines += steps * (self.lines.take(whole + 1, mode="clip") - lines)
        nodes = lines.astype(np.intp)
        across, up = (lines - nodes).astype(np.float32)
        corner, found = nodes[1] * count + nodes[0], np.empty((len(self.values), len(up)), "f4")
        for values, out in zip(self.values.reshape(len(found), -1), found, strict=True):
            a, b, c, d = (values[at:].take(corner, mode="clip") for at in (0, 1, count, count + 1))
            a += across * (b - a)
            c += across * (d - c)
            np.add(a, up * (c - a), out=out)
        return found


@dataclass(frozen=True)
class Gridded(OnBase):
    """base + grid, where the base is the linear trend that carries the map on past the grid."""

    corrections: Grid

    def _place(self, plane: Floats, coordinates: Floats, remoteness: Floats) -> Floats:
        positions = self.base.place(plane)
        positions += self.corrections(plane)
        return positions

    def moved(self, linear: Floats, offset: Floats) -> Self:
        values = np.tensordot(linear, self.corrections.values, 1).astype(np.float32)
        return type(self)(self.base.moved(linear, offset), replace(self.corrections, values=values))

    def parts(self) -> dict[str, Any]:
        about = {"base": self.base.part(), "grid": list(self.corrections.values.shape[1:])}
        return about | {"domain_margin": float(self.base.domain.margin)}

    def stored(self) -> Stored:
        grid = self.corrections
        arrays = {"grid_low": grid.low, "grid_high": grid.high}
        arrays |= {"grid_lines": grid.lines, "grid_values": grid.values}
        return self.base.stored() | Stored(arrays, {"projection": "gridded"})

    @classmethod
    def restored(cls, stored: Stored, space: Space) -> Self:
        arrays = (stored.arrays[f"grid_{name}"] for name in ("low", "high", "lines", "values"))
        return cls(space.base.restored(stored), Grid(*arrays))
