"""Place points one by one against anchors whose positions are known."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks, squared_lengths
from mlpmds_cli.mds.distances import Distances, epsilon_of
from mlpmds_cli.mds.objectives import Objective

# Beside a straight line of anchors only this share of a Hessian's trace holds a point sideways.
_LEAST_CURVATURE = 1e-5


class Derivatives(NamedTuple):
    """For each point: its mean loss to the anchors, a (dim, n) g and an (n, dim, dim) H.

    Moving a point by s changes its loss by about 2 g.s + s.H.s. H is Gauss-Newton's, made definite.
    """

    losses: Floats
    gradients: Floats
    hessians: Floats


class Placer:
    """The loss between some items and fixed anchors, and the positions that minimise it."""

    def __init__(
        self, distances: Distances, indices: Ints, anchors: Ints, objective: Objective
    ) -> None:
        dtype = distances.precision
        self._residual, self._epsilon = objective.residual, epsilon_of(distances, dtype)
        self._true: Floats = np.empty((len(indices), len(anchors)), dtype)
        for rows in row_blocks(*self._true.shape):
            self._true[rows] = distances.block(indices[rows], anchors, dtype)

    def nearest(self) -> Ints:
        """Each item's nearest anchor."""
        return np.argmin(self._true, axis=1)

    def derivatives(self, positions: Floats, anchored: Floats, weights: Floats) -> Derivatives:
        """For the items at `positions`, and anchors of these weights at `anchored`."""
        dim, count = positions.shape
        positions, anchored, weights = (
            np.ascontiguousarray(each, self._true.dtype) for each in (positions, anchored, weights)
        )
        losses, bends = np.empty((2, count))
        gradients, hessians = np.empty((dim, count)), np.empty((count, dim, dim))
        for rows in row_blocks(*self._true.shape):
            gaps = positions[:, rows, None] - anchored[:, None, :]
            on_map = np.sqrt(squared_lengths(gaps))
            residuals, slopes = self._residual(on_map, self._true[rows], self._epsilon)
            factors = slopes / (on_map + self._epsilon)
            gaps *= factors
            losses[rows] = (residuals * residuals) @ weights
            gradients[:, rows] = (gaps * residuals) @ weights
            hessians[rows] = (gaps * weights).transpose(1, 0, 2) @ gaps.transpose(1, 2, 0)
            bends[rows] = np.abs(residuals * factors) @ weights
        least = _LEAST_CURVATURE * np.trace(hessians, axis1=1, axis2=2)
        extra = least + np.minimum(bends, least / _LEAST_CURVATURE / 10) + 1e-30
        return Derivatives(losses, gradients, hessians + extra[:, None, None] * np.eye(dim))

    def place(
        self, start: Floats, anchored: Floats, weights: Floats, steps: int
    ) -> tuple[Floats, Derivatives]:
        """Where damped Newton steps, s = -H^-1 g, take each item from `start`."""
        positions, now = start, self.derivatives(start, anchored, weights)
        lengths = np.ones(start.shape[1])
        for _ in range(steps):
            moves = -np.linalg.solve(now.hessians, now.gradients.T[:, :, None])[:, :, 0].T
            if np.all(-np.sum(moves * now.gradients, axis=0) * lengths <= 1e-4 * now.losses):
                break
            tried = self.derivatives(positions + lengths * moves, anchored, weights)
            better = tried.losses < now.losses
            positions = np.where(better, positions + lengths * moves, positions)
            now.losses[better] = tried.losses[better]
            now.gradients[:, better] = tried.gradients[:, better]
            now.hessians[better] = tried.hessians[better]
            lengths = np.where(better, np.minimum(1.0, 2 * lengths), lengths / 4)
        return positions, now
