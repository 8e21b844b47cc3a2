"""Landmark MDS (de Silva and Tenenbaum): classical MDS of a few points, which place the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats, row_blocks, squared_lengths
from mlpmds_cli.mds.classical import NEGLIGIBLE, classical_layout
from mlpmds_cli.mds.metrics import Metric, Straight
from mlpmds_cli.mds.orientation import principal_frame
from mlpmds_cli.progress import progress

# Under both, NumPy is done long before numba has loaded. More rows are a block of a long table.
_MOST_PLAIN_PAIRS, _MOST_PLAIN_ROWS = 2**21, 8000


@dataclass(frozen=True)
class Landmarks:
    """A point's position is `linear @ (squared distances to the landmarks) + offset`.

    `coordinates` are the landmarks' (P, k) degrees or features; `linear` is (dim, k), and each of
    its rows sums to zero.
    """

    coordinates: Floats
    metric: type[Metric]
    linear: Floats
    offset: Floats

    def place(self, coordinates: Floats) -> Floats:
        """Positions, (dim, n), of (P, n) coordinates."""
        known = self._distances
        vectors = known.vectors_of(coordinates[: len(self.coordinates)])
        return _square_sums(known, self.linear * known.unit**2, vectors) + self.offset

    def moved(self, linear: Floats, offset: Floats) -> "Landmarks":
        """The same after the rigid move `linear @ positions + offset`."""
        return replace(self, linear=linear @ self.linear, offset=linear @ self.offset + offset)

    @cached_property
    def _distances(self) -> Metric:
        return self.metric.of(self.coordinates)


@progress("Laying out landmarks")
def fit_landmarks(
    coordinates: Floats, metric: type[Metric], dim: int, jobs: int | None = 1
) -> tuple[Landmarks, Floats]:
    """The triangulation x = -L# (d² - mean d²) / 2 by (P, k) landmarks, and their eigenvalues.

    L# has each eigenvector over the root of its eigenvalue. An axis without a positive eigenvalue
    places every point at zero.
    """
    known = metric.of(coordinates)
    positions, unit = _classical_positions(known, dim, jobs), known.unit
    eigenvalues = squared_lengths(positions.T)
    eigenvalues *= eigenvalues > NEGLIGIBLE * eigenvalues[0]
    factors = -0.5 * positions / np.where(eigenvalues > 0, eigenvalues, np.inf)[:, None]
    factors -= factors.mean(axis=1, keepdims=True)
    offset = -_square_sums(known, factors, known.vectors).mean(axis=1, keepdims=True)
    return Landmarks(coordinates, metric, factors / unit, offset * unit), eigenvalues * unit**2


def _classical_positions(known: Metric, dim: int, jobs: int | None) -> Floats:
    """Classical MDS, (dim, k). For straight distances it is the principal components."""
    weights = np.full(len(known), 1 / len(known))
    if isinstance(known, Straight):
        linear, offset = principal_frame(weights, known.vectors)
        positions = linear[:dim] @ known.vectors + offset[:dim]
        return np.pad(positions, ((0, dim - len(positions)), (0, 0)))
    known = replace(known, compiled=len(known) ** 2 > _MOST_PLAIN_PAIRS)
    return classical_layout(known, weights, dim, jobs)[0]


def _square_sums(known: Metric, factors: Floats, vectors: Floats) -> Floats:
    """(dim, k) `factors` times the squared distances from k known points to (P, n) vectors."""
    if isinstance(known, Straight):
        # A vector's own square drops out of a sum whose factors cancel, so the rest is affine.
        constant = factors @ squared_lengths(known.vectors)
        return constant[:, None] - 2 * (factors @ known.vectors.T) @ vectors
    count = vectors.shape[1]
    known = replace(
        known, compiled=count > _MOST_PLAIN_ROWS or count * len(known) > _MOST_PLAIN_PAIRS
    )
    sums = np.empty((len(factors), count))
    for rows in row_blocks(count, len(known)):
        distances = known.across(vectors[:, rows], known.vectors, np.float64)
        sums[:, rows] = factors @ np.square(distances, out=distances).T
    return sums
