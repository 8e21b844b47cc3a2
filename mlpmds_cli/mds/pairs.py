"""What MDS computes for one pair of points, and the compiled loops over many.

The formulas have no branches on the data, so the same code runs on NumPy arrays for a small
problem and on scalars inside the vectorised loop for a large one. They share this file because
numba's cache watches only the file of the function that it compiled.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import ECCENTRICITY_SQUARED

GEODESIC, HAVERSINE, EUCLIDEAN = range(3)
STRESS, SAMMON, LOG = range(3)

# Single-precision constants keep single-precision work single, and are exact enough for double.
_ZERO, _QUARTER, _HALF, _ONE, _TWO, _FOUR = map(np.float32, (0, 0.25, 0.5, 1, 2, 4))
_TINY = np.float32(1e-30)
# arctan(t) / t - 1 on [0, 1], in powers of t squared: a minimax fit, within 2e-8.
_A1, _A2, _A3, _A4 = map(np.float32, (-0.3333315272, 0.1999377249, -0.1421105241, 0.1066599305))
_A5, _A6, _A7, _A8 = map(np.float32, (-0.0755218928, 0.0432115632, -0.0163677439, 0.0029206460))
# 1 - sqrt(1 - e^2 m), in powers of m; the last term also stands for those after it.
_E1 = np.float32(ECCENTRICITY_SQUARED / 2)
_E2 = np.float32(ECCENTRICITY_SQUARED**2 / 8 + ECCENTRICITY_SQUARED**3 / 16)
# artanh(t) / t - 1, in powers of t squared, and the bits of the float32 root of a half.
_L1, _L2, _L3, _L4 = map(np.float32, (1 / 3, 1 / 5, 1 / 7, 1 / 9))
_LOG_TWO, _ROOT_HALF_BITS = np.float32(np.log(2)), np.float32(np.sqrt(0.5)).view(np.int32)
_TILE = 1024


def _arc(chord_squared: Any) -> tuple[Any, Any, Any]:
    """The angle under a chord of the unit sphere, and the sine and cosine of half of it."""
    sine_squared = np.minimum(chord_squared * _QUARTER, _ONE)
    sine, cosine = np.sqrt(sine_squared), np.sqrt(_ONE - sine_squared)
    tangent = sine / (_ONE + cosine)
    u = tangent * tangent
    series = u * (
        _A1 + u * (_A2 + u * (_A3 + u * (_A4 + u * (_A5 + u * (_A6 + u * (_A7 + u * _A8))))))
    )
    return _FOUR * (tangent + tangent * series), sine, cosine


def distance(metric: int, chord_squared: Any, height_sum: Any, height_gap: Any) -> Any:
    """Distance from the squared chord: along it, or over a globe of unit equatorial radius.

    The geodesic is Lambert's formula, carried to second order so that it is exact for near
    points. It needs the sum and the difference of the two unit vectors' z.
    """
    if metric == EUCLIDEAN:
        return np.sqrt(chord_squared)
    angle, sine, cosine = _arc(chord_squared)
    if metric == HAVERSINE:
        return angle
    middle = np.minimum(height_sum * height_sum / (_FOUR * cosine * cosine + _TINY), _ONE)
    climb = height_gap * height_gap / (chord_squared + _TINY)
    # The mean square of the path's slope along the polar axis, where the Earth is squeezed.
    slope = _HALF * (climb + middle) + (climb - middle) * (sine * cosine / (angle + _TINY))
    return angle - angle * slope * (_E1 + slope * _E2)


def _log(ratio: Any) -> Any:
    """The logarithm. For the compiled loop it is spelled out, as a call to libm stops SIMD."""
    if not isinstance(ratio, np.float32):
        return np.log(ratio)
    # Take a power of two out of the exponent's bits, which leaves 0.71 to 1.41.
    bits = np.float32(ratio).view(np.int32)
    power = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> np.int32(23))
    rest = np.int32(bits - (power << np.int32(23))).view(np.float32)
    t = (rest - _ONE) / (rest + _ONE)
    u = t * t
    series = u * (_L1 + u * (_L2 + u * (_L3 + u * _L4)))
    return np.float32(np.int32(power)) * _LOG_TWO + _TWO * (t + t * series)


def misfit(objective: int, on_map: Any, true: Any, blur: Any) -> tuple[Any, Any]:
    """The residual whose square the objective sums, and its slope in the map distance.

    Distances under `blur` are lost in rounding, so the relative objectives let such pairs go.
    """
    if objective == STRESS:
        return on_map - true, _ONE
    if objective == SAMMON:
        slope = np.sqrt(true) / (true + blur)
        return (on_map - true) * slope, slope
    counts = true / (true + blur)
    return counts * _log((on_map + blur) / (true + blur)), counts / (on_map + blur)


def force(objective: int, on_map: Any, true: Any, blur: Any) -> tuple[Any, Any]:
    """A pair's loss, and half that loss's gradient for each unit of the gap between the two."""
    residual, slope = misfit(objective, on_map, true, blur)
    if objective == STRESS:
        return residual * residual, residual / (on_map + blur)
    return residual * residual, residual * slope / (on_map + blur)


def _strip(
    vectors: Floats,
    equator: Any,
    positions: Floats,
    weights: Floats,
    metric: int,
    objective: int,
    blur: Any,
    start: int,
    stop: int,
    pulls: Floats,
) -> float:
    """Sum the loss of the pairs i < j with i in [start, stop); add each point's pull to `pulls`.

    Inputs are float32, and `equator` is what centring took from z. The work is a chain of short
    loops over a tile that stays in cache: each has one output, so that it compiles to SIMD.
    """
    count, total = len(weights), 0.0
    true, on_map = np.empty(_TILE, np.float32), np.empty(_TILE, np.float32)
    reactions = np.zeros(positions.shape, np.float32)
    for tile in range(start, count, _TILE):
        end = min(tile + _TILE, count)
        for i in range(start, min(stop, end - 1)):
            # Unsigned indices spare numba its check for negative ones, which blocks SIMD.
            first, size = np.uint64(max(tile, i + 1)), np.uint64(end - max(tile, i + 1))
            _squares(vectors, i, first, size, true)
            _squares(positions, i, first, size, on_map)
            # Each call names its case, so that each loop is compiled without a branch.
            if metric == GEODESIC:
                _distances(GEODESIC, vectors, equator, i, first, size, true)
            elif metric == HAVERSINE:
                _distances(HAVERSINE, vectors, _ZERO, i, first, size, true)
            else:
                _distances(EUCLIDEAN, vectors, _ZERO, i, first, size, true)
            if objective == STRESS:
                loss = _forces(STRESS, weights, blur, first, size, true, on_map)
            elif objective == SAMMON:
                loss = _forces(SAMMON, weights, blur, first, size, true, on_map)
            else:
                loss = _forces(LOG, weights, blur, first, size, true, on_map)
            total += weights[i] * loss
            for axis in range(len(positions)):
                pull, own, weight = _ZERO, positions[axis, i], weights[i]
                for j in range(size):
                    push = on_map[j] * (own - positions[axis, first + j])
                    pull += weights[first + j] * push
                    reactions[axis, first + j] += weight * push
                pulls[axis, i] += pull
    for axis in range(len(positions)):
        for i in range(start, count):
            pulls[axis, i] -= reactions[axis, i]
    return total


def _squares(points: Floats, i: int, first: Any, size: Any, squares: Floats) -> None:
    """Fill `squares` with squared distances from point `i` to `size` points from `first` on."""
    for j in range(size):
        squares[j] = 0
    for axis in range(len(points)):
        own = points[axis, i]
        for j in range(size):
            gap = own - points[axis, first + j]
            squares[j] += gap * gap


def _distances(
    metric: int, vectors: Floats, equator: Any, i: int, first: Any, size: Any, squares: Floats
) -> None:
    """Turn squared chords into distances, in place."""
    last = len(vectors) - 1
    own = vectors[last, i]
    for j in range(size):
        gap = own - vectors[last, first + j]
        squares[j] = distance(metric, squares[j], _TWO * (equator + own) - gap, gap)


def _forces(
    objective: int, weights: Floats, blur: Any, first: Any, size: Any, true: Floats, squares: Floats
) -> Any:
    """Turn squared map distances into forces for each unit of gap, in place; give the loss."""
    total = _ZERO
    for j in range(size):
        loss, squares[j] = force(objective, np.sqrt(squares[j]), true[j], blur)
        total += weights[first + j] * loss
    return total


def _block(rows: Floats, columns: Floats, equator: float, metric: int, block: Floats) -> None:
    """Fill an (m, n) block with distances over a globe, between (3, m) and (3, n) vectors."""
    for i in range(len(block)):
        if metric == GEODESIC:
            _block_row(GEODESIC, rows, columns, equator, i, block)
        else:
            _block_row(HAVERSINE, rows, columns, equator, i, block)


def _block_row(
    metric: int, rows: Floats, columns: Floats, equator: float, i: int, block: Floats
) -> None:
    own_x, own_y, own_z = rows[0, i], rows[1, i], rows[2, i]
    for j in range(block.shape[1]):
        x, y, z = own_x - columns[0, j], own_y - columns[1, j], own_z - columns[2, j]
        block[i, j] = distance(metric, x * x + y * y + z * z, 2 * (equator + own_z) - z, z)


def compiled_strip() -> Callable[..., float]:
    """`_strip` as machine code."""
    return _kernels()[0]


def compiled_block() -> Callable[..., None]:
    """`_block` as machine code."""
    return _kernels()[1]


@cache
def _kernels() -> tuple[Callable[..., Any], ...]:
    from mlpmds_cli.jit import allow_in_kernels, kernel

    allow_in_kernels(_arc, _log, distance, misfit, force, _squares, _distances, _forces)
    allow_in_kernels(_block_row)
    return kernel(_strip), kernel(_block)
