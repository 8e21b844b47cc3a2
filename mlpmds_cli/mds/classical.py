"""Classical MDS: the leading eigenvectors of the double-centred squared distances."""

import warnings

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.space import Space, row_blocks
from mlpmds_cli.threads import ordered_map

# An eigenvalue below this share of the first is rounding, not a dimension.
_NEGLIGIBLE = 1e-8
_MOST_DENSE = 1000
_SEARCH_VECTORS = 8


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


def classical_layout(
    space: Space, shares: Floats, dim: int, jobs: int | None = 1
) -> tuple[Floats, Floats]:
    """`classical_mds` for a space of any size: a large one is solved without its matrix."""
    count, everything = len(space), slice(None)
    if count <= _MOST_DENSE:
        return classical_mds(space.distances(everything, everything, np.float64), dim, shares)
    from scipy.sparse.linalg import lobpcg

    roots, scale = np.sqrt(shares)[:, None], space.extent**2

    def centred(vectors: Floats) -> Floats:
        return vectors - roots * (roots.T @ vectors)

    def product(vectors: Floats) -> Floats:
        weighted = centred(vectors) * roots

        def block(rows: slice) -> Floats:
            return np.square(space.distances(rows, everything, np.float64)) @ weighted

        blocks = ordered_map(block, row_blocks(count, count), jobs)
        return centred(np.vstack(list(blocks)) * roots) * (-0.5 / scale)

    # A few columns of the matrix nearly span its leading eigenvectors.
    pivots = np.linspace(0, count - 1, _SEARCH_VECTORS).astype(int)
    start = centred(np.square(space.distances(pivots, everything, np.float64)).T * roots / scale)
    start += np.random.default_rng(0).normal(0, 1e-6 * start.std(), start.shape)
    with warnings.catch_warnings():
        # The spare vectors only speed the leading ones, and need not converge themselves.
        warnings.simplefilter("ignore", UserWarning)
        values, vectors = lobpcg(product, start, tol=1e-6, maxiter=40)
    return _positions(values * scale * count, vectors / (roots * np.sqrt(count)), dim)


def _positions(values: Floats, vectors: Floats, dim: int) -> tuple[Floats, Floats]:
    order = np.argsort(-values)[:dim]
    order = order[values[order] > _NEGLIGIBLE * abs(values[order[0]])]
    positions, eigenvalues = np.zeros((dim, len(vectors))), np.zeros(dim)
    eigenvalues[: len(order)] = values[order]
    positions[: len(order)] = (vectors[:, order] * np.sqrt(values[order])).T
    return positions, eigenvalues
