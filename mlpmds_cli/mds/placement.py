"""Place points one by one against anchors whose positions are known."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.distances import Space, blur_of, row_blocks

# Beside a straight line of anchors only this share of its stiffness holds a point sideways.
_LEAST_STIFFNESS = 1e-5


class Strain(NamedTuple):
    """For each point: its mean loss to the anchors, its (dim, n) pull, its (n, dim, dim) stiffness.

    Moving a point by `step` changes its loss by about `2 pull . step + step . stiffness . step`.
    """

    losses: Floats
    pulls: Floats
    stiffness: Floats

    @classmethod
    def joined(cls, strains: Iterable["Strain"]) -> "Strain":
        losses, pulls, stiffness = zip(*strains, strict=True)
        return cls(np.hstack(losses), np.hstack(pulls), np.vstack(stiffness))

    def newton_steps(self) -> Floats:
        return -np.linalg.solve(self.stiffness, self.pulls.T[:, :, None])[:, :, 0].T


class Placer:
    """Measures and relieves the strain between some points of a space and fixed anchors."""

    def __init__(self, space: Space, indices: Ints, anchors: Ints, objective: int) -> None:
        self._objective, self._blur = objective, blur_of(space, space.precision)
        self._true: Floats = np.empty((len(indices), len(anchors)), space.precision)
        for rows in row_blocks(*self._true.shape):
            self._true[rows] = space.distances(indices[rows], anchors, space.precision)

    def nearest(self) -> Ints:
        """Each point's nearest anchor."""
        return np.argmin(self._true, axis=1)

    def strain(self, positions: Floats, anchored: Floats, shares: Floats) -> Strain:
        """The strain on the points at `positions` from the anchors at `anchored`."""
        dim, count = positions.shape
        positions, anchored, shares = (
            np.ascontiguousarray(array, self._true.dtype) for array in (positions, anchored, shares)
        )
        strain = Strain(np.empty(count), np.empty((dim, count)), np.empty((count, dim, dim)))
        bends = np.empty(count)
        for rows in row_blocks(*self._true.shape):
            gaps = positions[:, rows, None] - anchored[:, None, :]
            on_map = np.sqrt(squared_lengths(gaps))
            residuals, slopes = pairs.misfit(self._objective, on_map, self._true[rows], self._blur)
            leverage = slopes / (on_map + self._blur)
            gaps *= leverage
            strain.losses[rows] = (residuals * residuals) @ shares
            strain.pulls[:, rows] = (gaps * residuals) @ shares
            strain.stiffness[rows] = (gaps * shares).transpose(1, 0, 2) @ gaps.transpose(1, 2, 0)
            bends[rows] = np.abs(residuals * leverage) @ shares
        least = _LEAST_STIFFNESS * np.trace(strain.stiffness, axis1=1, axis2=2)
        extra = least + np.minimum(bends, least / _LEAST_STIFFNESS / 10) + 1e-30
        strain.stiffness[:] += extra[:, None, None] * np.eye(dim)
        return strain

    def place(
        self, start: Floats, anchored: Floats, shares: Floats, steps: int
    ) -> tuple[Floats, Strain]:
        """Where damped Newton steps take each point from `start`, and its strain there."""
        positions, strain = start, self.strain(start, anchored, shares)
        reach = np.ones(start.shape[1])
        for _ in range(steps):
            moves = strain.newton_steps()
            if np.all(-np.sum(moves * strain.pulls, axis=0) * reach <= 1e-4 * strain.losses):
                break
            tried = self.strain(positions + reach * moves, anchored, shares)
            better = tried.losses < strain.losses
            positions = np.where(better, positions + reach * moves, positions)
            strain.losses[better] = tried.losses[better]
            strain.pulls[:, better] = tried.pulls[:, better]
            strain.stiffness[better] = tried.stiffness[better]
            reach = np.where(better, np.minimum(1.0, 2 * reach), reach / 4)
        return positions, strain
