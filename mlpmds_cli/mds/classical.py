"""Classical MDS: the leading eigenvectors of the double-centred squared distances."""

import numpy as np

from mlpmds_cli.arrays import Floats

# An eigenvalue below this share of the first is rounding, not a dimension.
_NEGLIGIBLE = 1e-10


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
    values, vectors = values[::-1][:dim], vectors[:, ::-1][:, :dim]
    real = np.count_nonzero(values > _NEGLIGIBLE * abs(values[0]))
    positions, eigenvalues = np.zeros((dim, count)), np.zeros(dim)
    eigenvalues[:real] = values[:real]
    positions[:real] = (vectors[:, :real] * roots[:, None] / np.sqrt(values[:real])).T @ inner
    return positions, eigenvalues
