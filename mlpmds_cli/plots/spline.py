"""Which place on Earth lies at any position of a map, judged from the map's own rows.

Read in this direction a map is smooth even where it is torn. SciPy's RBFInterpolator makes such
fits, but takes longer to import than a whole figure takes to draw.
"""

from collections.abc import Callable

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import from_normals, normals
from mlpmds_cli.mds.orientation import fit_rigid
from mlpmds_cli.sampling.maxmin import spread_out

_KNOTS = 200
_FEWEST_KNOTS = 6
_CELLS_ACROSS = 200
_SMOOTHING = 1e-11
_REACH = 1.5
# Two fits must agree to this share of the places' extent: about three pixels.
_TOLERANCE = 0.003
# Within this share of the map's width, a position is among the rows.
_NEAR = 0.05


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
    guess = _azimuthal_guess(coordinates[:, rows], positions[:, rows])
    misses = up - guess(positions[:, rows])
    first, second = (
        _spline(positions[:, rows[half::2]], misses[:, half::2], wanted) for half in (0, 1)
    )
    correction, tolerance = (first + second) / 2, _TOLERANCE * np.linalg.norm(np.ptp(up, axis=1))
    agreed = np.linalg.norm(first - second, axis=0) < tolerance
    squares = _squares(positions[:, rows].astype(np.float32), wanted.astype(np.float32))
    # Away from its rows a learned map returns to the azimuthal one, and another tool's does not.
    plain = np.linalg.norm(correction, axis=0) < tolerance
    reach = np.inf if plain[agreed].all() else np.where(plain, 2 * _NEAR, _NEAR)
    settled = squares.min(axis=0) < reach**2
    faithful = agreed[squares.argmin(axis=1)].mean() > 0.6
    return np.where(agreed & settled & faithful, guess(wanted) + correction, np.nan)


def _azimuthal_guess(coordinates: Floats, positions: Floats) -> Callable[[Floats], Floats]:
    """Upward vectors if the map were an azimuthal one, turned and scaled.

    The splines only correct this, since rows along one track say nothing of the way across it.
    """
    chart = Azimuthal(*from_normals(normals(coordinates).sum(axis=1)))
    plane = chart.forward(coordinates)
    scale = np.sqrt(plane.var(axis=1).sum() / positions.var(axis=1).sum())
    moves = [fit_rigid(scale * positions, plane, mirror=mirror) for mirror in (False, True)]
    direct, mirrored = (
        np.linalg.norm(turn @ (scale * positions) + shift - plane) for turn, shift in moves
    )
    turn, shift = moves[bool(direct > 2 * mirrored + 1e-4 * np.linalg.norm(plane))]
    return lambda wanted: normals(chart.inverse(turn @ (scale * wanted) + shift))


def _spread(positions: Floats, count: int) -> Ints:
    """Up to `count` points by max-min selection, no two from one small cell."""
    cells = np.floor(positions * _CELLS_ACROSS)
    candidates = np.unique(cells[0] * 4 * _CELLS_ACROSS + cells[1], return_index=True)[1]
    return candidates[spread_out(positions[:, candidates], count, [0])[0]]


def _spline(knots: Floats, values: Floats, wanted: Floats) -> Floats:
    """A smooth surface through `values` at `knots`, which fades far from them, at `wanted`."""
    system = _kernel(knots, knots) + _SMOOTHING * np.eye(knots.shape[1])
    weights = np.linalg.solve(system, values.T).T
    blocks = row_blocks(wanted.shape[1], knots.shape[1])
    return np.hstack([weights @ _kernel(knots, wanted[:, block]) for block in blocks])


def _kernel(knots: Floats, positions: Floats) -> Floats:
    """Matérn's, of smoothness 5/2: (1 + r + r² / 3) exp(-r), with r in units of `_REACH`."""
    distances = np.sqrt(_squares(knots, positions)) / _REACH
    return (1 + distances + distances * distances / 3) * np.exp(-distances)


def _squares(first: Floats, second: Floats) -> Floats:
    return (first[0, :, None] - second[0]) ** 2 + (first[1, :, None] - second[1]) ** 2
