"""Landmark MDS (de Silva and Tenenbaum): classical MDS of a few points, triangulation of the rest."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import cartesian, normals, reduced_vectors
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.classical import classical_layout
from mlpmds_cli.mds.space import Points, row_blocks, squared_lengths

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
    space, count = _space_of(coordinates, metric, on_earth), coordinates.shape[1]
    positions, eigenvalues = classical_layout(space, np.full(count, 1 / count), dim, jobs)
    factors = -0.5 * positions / np.where(eigenvalues > 0, eigenvalues, np.inf)[:, None]
    factors -= factors.mean(axis=1, keepdims=True)
    offset = -_square_sums(space, factors, space.vectors).mean(axis=1, keepdims=True)
    landmarks = Landmarks(coordinates, metric, on_earth, factors / space.unit, offset * space.unit)
    return landmarks, eigenvalues * space.unit**2


def _space_of(coordinates: Floats, metric: str, on_earth: bool) -> Points:
    return Points.on_earth(coordinates, metric) if on_earth else Points.in_space(coordinates)


def _square_sums(space: Points, factors: Floats, vectors: Floats) -> Floats:
    """(dim, k) `factors` times the squared distances from a space's k points to (P, n) vectors."""
    if space.metric == pairs.EUCLIDEAN:
        # A vector's own square drops out of a sum whose factors cancel, so the rest is affine.
        constant = factors @ squared_lengths(space.vectors)
        return constant[:, None] - 2 * (factors @ space.vectors.T) @ vectors
    count = vectors.shape[1]
    sums = np.empty((len(factors), count))
    if count > _MOST_PLAIN_ROWS or count * len(space) > _MOST_PLAIN_PAIRS:
        both = np.ascontiguousarray(np.hstack([space.vectors, vectors]))
        equator, factors = float(space.centre[-1, 0]), np.ascontiguousarray(factors)
        pairs.compiled_square_sums()(both, equator, space.metric, factors, sums)
        return sums
    # Doubles take twice the room that the blocks are sized for.
    for rows in row_blocks(count, 4 * len(space)):
        distances = space.between(vectors[:, rows, None], space.vectors[:, None, :])
        sums[:, rows] = factors @ np.square(distances).T
    return sums
