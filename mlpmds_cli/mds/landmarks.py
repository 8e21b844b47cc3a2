"""Landmark MDS (de Silva and Tenenbaum): classical MDS of a few points, which place the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.earth.coordinates import cartesian, normals, reduced_vectors
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.classical import NEGLIGIBLE, classical_layout
from mlpmds_cli.mds.distances import Points, row_blocks
from mlpmds_cli.mds.orientation import principal_frame

# Under both, NumPy is done long before numba has loaded. More rows are a block of a long table.
_MOST_PLAIN_PAIRS, _MOST_PLAIN_ROWS = 2**21, 8000


@dataclass(frozen=True)
class Landmarks:
    """A point's position is `linear @ (squared distances to the landmarks) + offset`.

    `coordinates` are the landmarks' (P, k) degrees or features; `linear` is (dim, k), and each of
    its rows sums to zero.
    """

    coordinates: Floats
    metric: str
    on_earth: bool
    linear: Floats
    offset: Floats

    def place(self, coordinates: Floats) -> Floats:
        """Positions, (dim, n), of (P, n) coordinates."""
        vectors = self._vectors(coordinates[: len(self.coordinates)]) - self._space.centre
        return _square_sums(self._space, self.linear * self._space.unit**2, vectors) + self.offset

    def moved(self, linear: Floats, offset: Floats) -> "Landmarks":
        """The same after the rigid move `linear @ positions + offset`."""
        return replace(self, linear=linear @ self.linear, offset=linear @ self.offset + offset)

    @cached_property
    def _space(self) -> Points:
        return _space_of(self.coordinates, self.metric, self.on_earth)

    def _vectors(self, coordinates: Floats) -> Floats:
        if self.metric == "euclidean":
            return (cartesian(coordinates) if self.on_earth else coordinates) / self._space.unit
        return (reduced_vectors if self.metric == "geodesic" else normals)(coordinates)


def fit_landmarks(
    coordinates: Floats, metric: str, on_earth: bool, dim: int, jobs: int | None = 1
) -> tuple[Landmarks, Floats]:
    """The triangulation by (P, k) landmarks, and their `dim` leading eigenvalues.

    An axis without a positive eigenvalue places every point at zero.
    """
    space = _space_of(coordinates, metric, on_earth)
    positions = _classical_positions(space, dim, jobs)
    eigenvalues = squared_lengths(positions.T)
    eigenvalues *= eigenvalues > NEGLIGIBLE * eigenvalues[0]
    factors = -0.5 * positions / np.where(eigenvalues > 0, eigenvalues, np.inf)[:, None]
    factors -= factors.mean(axis=1, keepdims=True)
    offset = -_square_sums(space, factors, space.vectors).mean(axis=1, keepdims=True)
    landmarks = Landmarks(coordinates, metric, on_earth, factors / space.unit, offset * space.unit)
    return landmarks, eigenvalues * space.unit**2


def _space_of(coordinates: Floats, metric: str, on_earth: bool) -> Points:
    return Points.on_earth(coordinates, metric) if on_earth else Points.in_space(coordinates)


def _classical_positions(space: Points, dim: int, jobs: int | None) -> Floats:
    """Classical MDS, (dim, k). For Euclidean distances it is the principal components."""
    shares = np.full(len(space), 1 / len(space))
    if space.metric == pairs.EUCLIDEAN:
        linear, offset = principal_frame(shares, space.vectors)
        positions = linear[:dim] @ space.vectors + offset[:dim]
        return np.pad(positions, ((0, dim - len(positions)), (0, 0)))
    if len(space) ** 2 > _MOST_PLAIN_PAIRS:
        space = space.compiled()
    return classical_layout(space, shares, dim, jobs)[0]


def _square_sums(space: Points, factors: Floats, vectors: Floats) -> Floats:
    """(dim, k) `factors` times the squared distances from a space's k points to (P, n) vectors."""
    if space.metric == pairs.EUCLIDEAN:
        # A vector's own square drops out of a sum whose factors cancel, so the rest is affine.
        constant = factors @ squared_lengths(space.vectors)
        return constant[:, None] - 2 * (factors @ space.vectors.T) @ vectors
    count = vectors.shape[1]
    if count > _MOST_PLAIN_ROWS or count * len(space) > _MOST_PLAIN_PAIRS:
        space = space.compiled()
    sums = np.empty((len(factors), count))
    for rows in row_blocks(count, len(space)):
        distances = space.block(vectors[:, rows], space.vectors, np.float64)
        sums[:, rows] = factors @ np.square(distances, out=distances).T
    return sums
