"""Compiled loops over many pairs of points, for any metric and any objective.

A pair formula has no branches on the data, so the same code runs on NumPy arrays for a small
problem, and on scalars inside one of these vectorised loops for a large one.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats, Ints

Formula = Callable[..., Any]

# Single-precision constants keep single-precision work single, and are exact enough for double.
ZERO, QUARTER, HALF, ONE, TWO, FOUR, TINY = map(np.float32, (0, 0.25, 0.5, 1, 2, 4, 1e-30))
_TILE = 1024
_unregistered: list[Formula] = []


def formula(function: Formula) -> Formula:
    """Let the loops call this function, without importing numba yet."""
    _unregistered.append(function)
    return function


@formula
def loss_and_factor(residual: Any, slope: Any, on_map: Any, epsilon: Any) -> tuple[Any, Any]:
    """A pair's loss r², and the factor r r' / m that turns x_i - x_j into half its gradient."""
    return residual * residual, residual * slope / (on_map + epsilon)


@formula
def _squares(points: Floats, i: int, first: Any, size: Any, squares: Floats) -> None:
    """Fill `squares` with squared distances from point `i` to `size` points from `first` on."""
    for j in range(size):
        squares[j] = 0
    for axis in range(len(points)):
        own = points[axis, i]
        for j in range(size):
            gap = own - points[axis, first + j]
            squares[j] += gap * gap


@cache
def strip_kernel(distance: Formula, residual: Formula) -> Callable[..., float]:
    """The loop that sums an objective over the pairs i < j with i in [start, stop).

    It adds each point's half gradient to `gradients`. Inputs are float32, and `equator` is what
    centring took from z. The work is a chain of short loops over a tile that stays in cache: each
    has one output, so that it compiles to SIMD.
    """

    def strip(
        vectors: Floats,
        equator: Any,
        positions: Floats,
        weights: Floats,
        epsilon: Any,
        start: int,
        stop: int,
        gradients: Floats,
    ) -> float:
        count, last, total = len(weights), len(vectors) - 1, 0.0
        true, factors = np.empty(_TILE, np.float32), np.empty(_TILE, np.float32)
        reactions = np.zeros(positions.shape, np.float32)
        for tile in range(start, count, _TILE):
            end = min(tile + _TILE, count)
            for i in range(start, min(stop, end - 1)):
                # Unsigned indices spare numba its check for negative ones, which blocks SIMD.
                first, size = np.uint64(max(tile, i + 1)), np.uint64(end - max(tile, i + 1))
                _squares(vectors, i, first, size, true)
                _squares(positions, i, first, size, factors)
                height, loss = vectors[last, i], ZERO
                for j in range(size):
                    gap = height - vectors[last, first + j]
                    true[j] = distance(true[j], TWO * (equator + height) - gap, gap)
                for j in range(size):
                    on_map = np.sqrt(factors[j])
                    error, slope = residual(on_map, true[j], epsilon)
                    square, factors[j] = loss_and_factor(error, slope, on_map, epsilon)
                    loss += weights[first + j] * square
                total += weights[i] * loss
                for axis in range(len(positions)):
                    gradient, own, weight = ZERO, positions[axis, i], weights[i]
                    for j in range(size):
                        term = factors[j] * (own - positions[axis, first + j])
                        gradient += weights[first + j] * term
                        reactions[axis, first + j] += weight * term
                    gradients[axis, i] += gradient
        for axis in range(len(positions)):
            for i in range(start, count):
                gradients[axis, i] -= reactions[axis, i]
        return total

    return _compiled(strip, distance, residual)


@cache
def block_kernel(distance: Formula) -> Callable[..., None]:
    """The loop that fills an (m, n) block with distances between (3, m) and (3, n) vectors."""

    def fill(rows: Floats, columns: Floats, equator: float, block: Floats) -> None:
        for i in range(len(block)):
            own_x, own_y, own_z = rows[0, i], rows[1, i], rows[2, i]
            for j in range(block.shape[1]):
                x, y, z = own_x - columns[0, j], own_y - columns[1, j], own_z - columns[2, j]
                block[i, j] = distance(x * x + y * y + z * z, 2 * (equator + own_z) - z, z)

    return _compiled(fill, distance)


@cache
def pair_kernel(residual: Formula) -> Callable[..., float]:
    """The loop that sums w r² over a list of pairs of (n, dim) points, and adds to its gradient."""

    def pairs(
        points: Floats,
        first: Ints,
        second: Ints,
        true: Floats,
        weights: Floats,
        epsilon: float,
        gradient: Floats,
    ) -> float:
        total = 0.0
        for pair in range(len(true)):
            i, j, square = np.uint64(first[pair]), np.uint64(second[pair]), 0.0
            for axis in range(points.shape[1]):
                square += (points[i, axis] - points[j, axis]) ** 2
            on_map = np.sqrt(square)
            error, slope = residual(on_map, true[pair], epsilon)
            loss, factor = loss_and_factor(error, slope, on_map, TINY)
            total += weights[pair] * loss
            for axis in range(points.shape[1]):
                term = 2 * weights[pair] * factor * (points[i, axis] - points[j, axis])
                gradient[i, axis] += term
                gradient[j, axis] -= term
        return total

    return _compiled(pairs, residual)


def _compiled(loop: Formula, *formulas: Formula) -> Formula:
    from mlpmds_cli.jit import allow_in_kernels, kernel

    while _unregistered:
        allow_in_kernels(_unregistered.pop())
    # numba's cache goes by the loop's name and watches only this file, so the name has the rest.
    for each in formulas:
        loop.__qualname__ += (
            f"_{each.__name__}{zlib.crc32(Path(inspect.getfile(each)).read_bytes())}"
        )
    return kernel(loop)
