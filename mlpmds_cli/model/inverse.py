"""From the map back to the Earth, by Newton's method on the chart: p <- p + J^-1 (x - f(p))."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, row_blocks
from mlpmds_cli.model.bases import AzimuthalBase
from mlpmds_cli.model.projection import Placing

_RASTER = 256
# Steps with the derivative that a start came with, which cost a third of the others; and all steps.
_CHEAP_STEPS, _STEPS = 4, 30
_RETRIES = 4


class Inverse:
    """Call it with (2, n) positions for their (2, n) degrees and whether those are in the domain.

    Where two places share a position, the one in the domain is given. A position on no part of the
    map gets NaN.
    """

    def __init__(
        self, base: AzimuthalBase, forward: Placing, jacobian: Callable[[Floats], Floats]
    ) -> None:
        """For a map that is given as a function of the base's chart, with its derivative."""
        self._base, self._forward, self._jacobian = base, forward, jacobian
        self._chart, self._rim, domain = base.chart, base.rim, base.domain
        self._cell = domain.cell

        # Starts: a lattice on the chart, found through a raster on the map. Those in the domain
        # come last, so that they win a shared cell.
        plane = domain.lattice(0.6, self._rim * (1 - 1e-9), within=1.0)
        self._plane = plane[:, np.argsort(domain.remoteness(plane) == 0, kind="stable")]
        self._positions, self._inside = forward(self._plane)
        self._tolerance = 3e-7 * float(np.ptp(self._positions[:, self._inside], axis=1).max())
        blocks = np.array_split(self._plane, 1 + plane.shape[1] // 2048, axis=1)
        self._undo = _inverted(np.concatenate([jacobian(b) for b in blocks], axis=2))
        size = float(np.ptp(self._positions, axis=1).max()) / (_RASTER - 5)
        self._size, self._corner = size, self._positions.min(axis=1, keepdims=True) - 2 * size
        raster = np.full(_RASTER**2, -1)
        np.maximum.at(raster, self._cells(self._positions), np.arange(plane.shape[1]))
        spread = np.max([np.roll(raster, by) for by in (1, -1, _RASTER, -_RASTER)], axis=0)
        self._raster = np.where(raster < 0, spread, raster)

    def __call__(self, positions: Floats) -> tuple[Floats, Bools]:
        count = positions.shape[1]
        coordinates, inside = np.empty((2, count)), np.empty(count, bool)
        with np.errstate(all="ignore"):
            for rows in row_blocks(count, 2):
                plane, inside[rows] = self._locate(positions[:, rows])
                coordinates[:, rows] = self._chart.inverse(plane)
        return coordinates, inside

    def _cells(self, positions: Floats) -> Ints:
        steps = ((positions - self._corner) * (1 / self._size)).astype(np.intp).clip(0, _RASTER - 1)
        return steps[1] * _RASTER + steps[0]

    def _locate(self, positions: Floats) -> tuple[Floats, Bools]:
        starts = self._raster[self._cells(positions)]
        plane, inside = self._solve(positions, starts)
        unsettled = np.isnan(plane[0]) | (~inside & self._inside[starts] & (starts >= 0))
        again = np.flatnonzero(unsettled & np.isfinite(positions).all(axis=0))
        if not len(again):
            return plane, inside
        # Where the map is stretched or torn, the raster's start can be on the wrong side.
        for tree, nodes in self._trees:
            _, nearest = tree.query(
                positions[:, again].T, _RETRIES, distance_upper_bound=16 * self._size
            )
            for choice in nearest.T:
                rows = np.flatnonzero((choice < len(nodes)) & ~inside[again])
                found, within = self._solve(positions[:, again[rows]], nodes[choice[rows]])
                better = within | np.isnan(plane[0, again[rows]])
                plane[:, again[rows[better]]] = found[:, better]
                inside[again[rows[better]]] = within[better]
        return plane, inside

    @cached_property
    def _trees(self) -> list[tuple[Any, Ints]]:
        from scipy.spatial import KDTree

        groups = np.flatnonzero(self._inside), np.flatnonzero(~self._inside)
        return [(KDTree(self._positions[:, nodes].T), nodes) for nodes in groups if len(nodes)]

    def _solve(self, positions: Floats, starts: Ints) -> tuple[Floats, Bools]:
        """Chart positions, NaN where none is found. A start of -1 is the base map's own inverse."""
        base, undo = self._base, self._undo.take(starts, axis=2)
        residuals = positions - self._positions.take(starts, axis=1)
        plane = self._plane.take(starts, axis=1) + np.einsum("abn,bn->an", undo, residuals)
        if (far := starts < 0).any():
            plane[:, far] = base.linear.T @ (positions[:, far] - base.offset)
            undo[..., far] = base.linear.T[:, :, None]
        found, inside = np.full(plane.shape, np.nan), np.zeros(len(starts), bool)
        rows, last = np.arange(len(starts)), np.full(len(starts), np.inf)
        for step in range(_STEPS):
            plane *= np.minimum(1, self._rim / np.sqrt(plane[0] ** 2 + plane[1] ** 2))
            mapped, within = self._forward(plane)
            if step >= _CHEAP_STEPS:
                undo = _inverted(self._jacobian(plane))
            residuals = positions - mapped
            moves = np.einsum("abn,bn->an", undo, residuals)
            residual, move = np.abs(residuals).max(axis=0), np.abs(moves).max(axis=0)
            done = (residual <= self._tolerance) & (
                (move <= self._tolerance) | (step > _CHEAP_STEPS)
            )
            plane += moves * np.minimum(1, 4 * self._cell / move)
            found[:, rows[done]], inside[rows[done]] = plane[:, done], within[done]
            # Off the map, the search ends up pressed against the rim, and stays there.
            going = np.flatnonzero(~done & (np.abs(residual - last) > 1e-4 * residual))
            if not len(going):
                break
            rows, last = rows[going], residual[going]
            plane, positions, undo = (a.take(going, axis=-1) for a in (plane, positions, undo))
        return found, inside


def _inverted(matrices: Floats) -> Floats:
    (a, b), (c, d) = matrices
    return np.array([[d, -b], [-c, a]]) / (a * d - b * c + 1e-300)
