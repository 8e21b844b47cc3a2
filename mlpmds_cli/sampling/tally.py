"""Count any number of places into a bounded number of small cells, in one pass.

Cells nest by powers of two. A tally uses the finest size at which at most `limit` cells are
occupied, and each cell keeps the row that a hash of its position ranks first, so the result does
not depend on how the rows are ordered, batched or spread over workers.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mlpmds_cli.arrays import Floats, Ints, sum_by
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, wrap_longitudes
from mlpmds_cli.sampling.cells import Sample

_STEPS_PER_DEGREE = 1e7  # about a centimetre
_LEVELS, _TABLE_BITS = 65, 19


class Tally(NamedTuple):
    """For each occupied cell: one row's (P, m) coordinates and key, the weight and the rows.

    Each `level` doubles the cells' width or height in turn.
    """

    coordinates: Floats
    keys: Ints
    weights: Floats
    rows: Floats
    level: int


class Counter:
    """Makes and merges tallies of at most `limit` cells. Threads may share one."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        # More rows never fit a finer level, so any level reached is a safe start for the next.
        self._level = 0

    def count(self, coordinates: Floats, weights: Floats | None) -> Tally:
        """The tally of (P, n) valid coordinates."""
        return self._reduce(coordinates, _keys(coordinates), weights, None)

    def merge(self, tallies: Sequence[Tally]) -> Tally:
        """One tally of all the rows in `tallies`."""
        coordinates, keys, weights, rows, levels = zip(*tallies, strict=True)
        self._level = max(self._level, *levels)
        return self._reduce(*map(np.hstack, (coordinates, keys, weights, rows)))

    def _reduce(
        self, coordinates: Floats, keys: Ints, weights: Floats | None, rows: Floats | None
    ) -> Tally:
        level = self._level or self._finest_level(keys, 0)
        cells, count = _group(keys, level)
        if count > self.limit:
            level = self._finest_level(keys[_first_ranked(cells, count, keys)], level)
            cells, count = _group(keys, level)
        self._level = max(self._level, level)
        kept = _first_ranked(cells, count, keys, weights)
        rows = sum_by(cells, rows, count)
        weights = rows if weights is None else sum_by(cells, weights, count)
        return Tally(coordinates[:, kept], keys[kept], weights, rows, level)

    def _finest_level(self, keys: Ints, lowest: int) -> int:
        def fits(level: int) -> bool:
            return bool(np.count_nonzero(np.diff(np.sort(keys & _mask(level)))) < self.limit)

        return bisect_left(range(_LEVELS), True, lo=lowest, key=fits)


def as_sample(tally: Tally) -> Sample:
    """The tally's cells in a fixed order, each with a radius that holds the whole cell."""
    order = np.argsort(tally.keys)
    coordinates = tally.coordinates[:, order]
    coordinates[1] = wrap_longitudes(coordinates[1])
    step = np.radians(1 / _STEPS_PER_DEGREE) * MEAN_RADIUS
    height, width = step * 2 ** (tally.level // 2), step * 2 ** ((tally.level + 1) // 2)
    shear = 4 * np.abs(coordinates[0] / 90 * coordinates[1] / 180)
    radii = np.hypot(height, width + shear * height) * (tally.rows[order] > 1)
    return Sample(coordinates, tally.weights[order], radii)


def _keys(coordinates: Floats) -> Ints:
    """Row and column on a grid whose columns thin out towards the poles, in one integer."""
    latitudes = coordinates[0]
    eastings = wrap_longitudes(coordinates[1]) * (1 - latitudes * latitudes * (1 / 90**2))
    keys = ((latitudes + 90) * _STEPS_PER_DEGREE).astype(np.int64)
    keys <<= 32
    keys |= ((eastings + 180) * _STEPS_PER_DEGREE).astype(np.int64)
    if len(coordinates) > 2:
        # Rows above one another stay apart for as long as cells are under about ten metres.
        keys ^= (coordinates[2] * 100).astype(np.int64) % 1021
    return keys


def _mask(level: int) -> int:
    return ~(((1 << min(level // 2, 31)) - 1) << 32 | (1 << (level + 1) // 2) - 1)


def _group(keys: Ints, level: int) -> tuple[Ints, int]:
    """A number from 0 for each distinct cell of a level.

    A table of all the cells is fastest where it is small. Else Arrow's hash table beats any sort.
    """
    row_bits, column_bits = 31 - min(level // 2, 31), 32 - (level + 1) // 2
    if row_bits + column_bits <= _TABLE_BITS:
        slots = keys >> (63 - row_bits) << column_bits
        slots |= (keys & 0xFFFFFFFF) >> (32 - column_bits)
        numbers = np.zeros(1 << row_bits + column_bits, np.intp)
        numbers[slots] = 1
        occupied = np.flatnonzero(numbers)
        numbers[occupied] = np.arange(len(occupied))
        return numbers.take(slots), len(occupied)
    keys = keys & _mask(level)
    encoded = pa.Array.from_buffers(pa.int64(), len(keys), [None, pa.py_buffer(keys)])
    encoded = encoded.dictionary_encode()
    cells = np.frombuffer(encoded.indices.buffers()[1] or b"", np.int32, len(keys))
    return cells.astype(np.intp), len(encoded.dictionary)


def _first_ranked(cells: Ints, count: int, keys: Ints, weights: Floats | None = None) -> Ints:
    """The row that each cell keeps. Rows without weight rank last; ties go to the earliest."""
    ranks = keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    ranks >>= np.uint64(1)
    if weights is not None:
        ranks |= (weights == 0).astype(np.uint64) << np.uint64(63)
    best = np.full(count, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(best, cells, ranks)
    winners = np.flatnonzero(ranks == best[cells])
    kept = np.full(count, len(cells))
    np.minimum.at(kept, cells[winners], winners)
    return kept
