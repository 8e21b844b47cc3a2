"""Classical MDS: the leading eigenvectors of B = -J D² J / 2, where J takes away the mean."""

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.distances import Distances
from mlpmds_cli.threads import ordered_map

# An eigenvalue below this share of the first is rounding, not a dimension.
NEGLIGIBLE = 1e-8
_MOST_DENSE = 1000
_WIDTH, _MOST_PASSES, _TOLERANCE = 48, 30, 1e-6
_BLOCK_ROWS = 8


def classical_mds(
    distances: Floats, dim: int, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Positions, (dim, n), and the `dim` largest eigenvalues, from an (n, n) matrix.

    An axis whose eigenvalue is negligible or negative is all zeros, and its eigenvalue is zero.
    """
    count = len(distances)
    weights = np.ones(count) if weights is None else weights / weights.mean()
    inner = -0.5 * np.square(distances, dtype=np.float64)
    inner -= (inner @ weights / count)[:, None]
    inner -= weights @ inner / count
    roots = np.sqrt(weights)
    values, vectors = np.linalg.eigh(inner * np.outer(roots, roots))
    return _positions(values, vectors / roots[:, None], dim)


def landmark_layout(rows: Floats, among: Floats, dim: int) -> Floats:
    """(dim, n) positions, from (k, n) distances to landmarks and the (k, k) ones among those.

    x = -L (d² - mean d²) / 2 lambda, for the landmarks' classical layout L and its eigenvalues.
    """
    positions, eigenvalues = classical_mds(among, dim)
    squares = np.square(rows) - np.square(among).mean(axis=1, keepdims=True)
    return -0.5 * (positions / np.where(eigenvalues > 0, eigenvalues, 1)[:, None]) @ squares


def classical_layout(
    distances: Distances, weights: Floats, dim: int, jobs: int | None = 1
) -> tuple[Floats, Floats]:
    """`classical_mds` for any number of items: a large one is solved without its matrix."""
    count, everything = len(distances), slice(None)
    if count <= _MOST_DENSE:
        return classical_mds(distances.block(everything, everything, np.float64), dim, weights)
    roots = np.sqrt(weights)[:, None]

    def centred(vectors: Floats) -> Floats:
        return vectors - roots * (roots.T @ vectors)

    def product(vectors: Floats) -> Floats:
        weighted = centred(vectors) * roots

        def block(rows: slice) -> Floats:
            return np.square(distances.block(rows, everything, np.float64)) @ weighted

        starts = range(0, count, _BLOCK_ROWS)
        blocks = ordered_map(block, (slice(start, start + _BLOCK_ROWS) for start in starts), jobs)
        return -0.5 * centred(np.vstack(list(blocks)) * roots)

    # Subspace iteration. A pass costs its distances, whatever the width of the subspace, so a wide
    # one needs far fewer than ARPACK's or LOBPCG's; a few columns of the matrix nearly span it.
    pivots = np.linspace(0, count - 1, _WIDTH).astype(int)
    image = centred(np.square(distances.block(pivots, everything, np.float64)).T * roots)
    for _ in range(_MOST_PASSES):
        basis = np.linalg.qr(image)[0]
        image = product(basis)
        values, mixes = np.linalg.eigh(basis.T @ image)
        residuals = (image @ mixes - basis @ mixes * values)[:, -dim:]
        if np.linalg.norm(residuals) <= _TOLERANCE * values[-1]:
            break
    return _positions(values * count, basis @ mixes / (roots * np.sqrt(count)), dim)


def _positions(values: Floats, vectors: Floats, dim: int) -> tuple[Floats, Floats]:
    order = np.argsort(-values)[:dim]
    order = order[values[order] > NEGLIGIBLE * abs(values[order[0]])]
    positions, eigenvalues = np.zeros((dim, len(vectors))), np.zeros(dim)
    eigenvalues[: len(order)] = values[order]
    positions[: len(order)] = (vectors[:, order] * np.sqrt(values[order])).T
    return positions, eigenvalues
