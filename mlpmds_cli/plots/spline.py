"""Which place on Earth lies at any position of a map, judged from the map's own rows.

Read in this direction a map is smooth even where it is torn. SciPy's RBFInterpolator does the same
fit, but takes longer to import than a whole figure takes to draw.
"""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.coordinates import normals

_KNOTS = 200
_FEWEST_KNOTS = 6
_CELLS_ACROSS = 200
_SMOOTHING = 1e-7
# Two fits must agree to this share of the places' extent: about three pixels.
_TOLERANCE = 0.003


def infer_normals(coordinates: Floats, positions: Floats, wanted: Floats, width: float) -> Floats:
    """Upward vectors, (3, m), at (2, m) `wanted` positions on a map of this width.

    Two splines are fitted to different rows, and the result is NaN wherever they disagree: far
    from the rows, and everywhere on a map that overlaps itself.
    """
    origin = positions.mean(axis=1, keepdims=True)
    positions, wanted = (positions - origin) / width, (wanted - origin) / width
    rows = _spread(positions, 2 * _KNOTS)
    if len(rows) < 2 * _FEWEST_KNOTS:
        return np.full((3, wanted.shape[1]), np.nan)
    up = normals(coordinates[:, rows])
    first, second = (
        _spline(positions[:, rows[half::2]], up[:, half::2], wanted) for half in (0, 1)
    )
    gaps = np.linalg.norm(first - second, axis=0)
    agreed = gaps < _TOLERANCE * np.linalg.norm(np.ptp(up, axis=1))
    near_rows = agreed[_squares(positions[:, rows], wanted[:, ::7]).argmin(axis=1) * 7]
    return np.where(agreed & (near_rows.mean() > 0.6), (first + second) / 2, np.nan)


def _spread(positions: Floats, count: int) -> Ints:
    """Up to `count` different points, each the furthest from those before it."""
    cells = np.floor(positions * _CELLS_ACROSS)
    candidates = np.unique(cells[0] * 4 * _CELLS_ACROSS + cells[1], return_index=True)[1]
    x, y = positions[:, candidates]
    chosen, gaps = [0], np.full(len(x), np.inf)
    for _ in range(min(count, len(x)) - 1):
        np.minimum(gaps, (x - x[chosen[-1]]) ** 2 + (y - y[chosen[-1]]) ** 2, out=gaps)
        chosen.append(int(gaps.argmax()))
    return candidates[chosen]


def _spline(knots: Floats, values: Floats, wanted: Floats) -> Floats:
    """The quintic polyharmonic spline through `values` at `knots`, at other positions."""
    count, terms = knots.shape[1], _quadratics(knots)
    kernel = _kernel(knots, knots) + _SMOOTHING * np.eye(count)
    system = np.block([[kernel, terms.T], [terms, np.zeros((len(terms), len(terms)))]])
    targets = np.pad(values.T, ((0, len(terms)), (0, 0)))
    weights = np.linalg.lstsq(system, targets, rcond=1e-14)[0].T
    pieces = np.array_split(wanted, -(-wanted.shape[1] // 256), axis=1)
    bends = np.hstack([weights[:, :count] @ _kernel(knots, piece) for piece in pieces])
    return bends + weights[:, count:] @ _quadratics(wanted)


def _kernel(knots: Floats, positions: Floats) -> Floats:
    squares = _squares(knots, positions)
    return -np.sqrt(squares) * squares * squares


def _squares(first: Floats, second: Floats) -> Floats:
    return (first[0, :, None] - second[0]) ** 2 + (first[1, :, None] - second[1]) ** 2


def _quadratics(positions: Floats) -> Floats:
    x, y = positions
    return np.array([np.ones_like(x), x, y, x * x, x * y, y * y])
