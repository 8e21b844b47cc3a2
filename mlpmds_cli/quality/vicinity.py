"""Which of many points lie near a few centres, each of which has a reach of its own."""

import itertools

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, ranges, row_blocks, squared_lengths

MOST_AXES = 3
PRIMES = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0xD6E8FEB86659FD93], dtype=np.uint64)
# The cells of each grid are this many times as wide as those of the last: a power of two.
_GROWTH = 4
# Each grid costs a look at every point, so this share of the balls uses a coarser one.
_SMALLEST_SHARE = 0.15
_SPARE_BITS = 4
# Past this many centres for each point, a tree is the quicker way to rule points out.
_MOST_TRIALS = 4


class Vicinity:
    """Balls of finite radii round (P, m) centres, in hashed grids with cells to suit each."""

    def __init__(self, centres: Floats, radii: Floats) -> None:
        self._centres, self._squares = np.ascontiguousarray(centres), radii**2
        levels = np.ceil(np.log(2.001 * radii) / np.log(_GROWTH))
        levels = levels.clip(np.sort(levels)[int(_SMALLEST_SHARE * len(levels))])
        self._grids = [
            _Grid(centres, radii, np.flatnonzero(levels == level), _GROWTH**level)
            for level in set(levels.tolist())
        ]

    def rows_within(self, points: Floats) -> Ints:
        """The (P, n) points in a ball but not at its centre; or all, if those are many."""
        within = np.zeros(points.shape[1], bool)
        for block in row_blocks(len(within), 2):
            some = np.ascontiguousarray(points[:, block])  # or each `take` would copy it
            for grid in self._grids:
                rows, starts, counts = grid.look_up(some)
                if counts.sum() > _MOST_TRIALS * some.shape[1]:
                    within[block] = True
                    break
                trials, ranks = ranges(counts)
                rows, balls = rows[trials], grid.balls[starts[trials] + ranks]
                gaps = squared_lengths(some.take(rows, axis=1) - self._centres.take(balls, axis=1))
                within[block][rows[(gaps > 0) & (gaps < self._squares[balls])]] = True
        return np.flatnonzero(within)


class _Grid:
    """For each slot of a hash table, the `balls` that touch a cell of it. None is a cell wide."""

    def __init__(self, centres: Floats, radii: Floats, balls: Ints, width: float) -> None:
        self._width, self._bits = width, len(balls).bit_length() + _SPARE_BITS + 1
        corners = np.array(list(itertools.product((-1, 1), repeat=len(centres))))[..., None]
        slots = [self._slots(each) for each in centres[:, balls] + corners * radii[balls]]
        keys = np.unique(np.array(slots) * len(radii) + balls)
        filled, self.balls = np.divmod(keys, len(radii))
        counts = np.bincount(filled + 1, minlength=(1 << self._bits) + 1)
        self._starts, self._filled = counts.cumsum(dtype=np.int32), counts[1:] > 0

    def look_up(self, points: Floats) -> tuple[Ints, Ints, Ints]:
        """The points in a cell that has balls, where those start in `balls`, and their number."""
        slots = self._slots(points)
        rows = np.flatnonzero(self._filled.take(slots))
        slots = slots[rows]
        starts = self._starts.take(slots)
        return rows, starts, self._starts.take(slots + 1) - starts

    def _slots(self, points: Floats) -> Ints:
        # Floats this large are a cell's width apart, so the sum's last bits number the cell.
        hashes = (points + 1.5 * 2**52 * self._width).view(np.uint64)
        hashes *= PRIMES[: len(points), None]
        return (hashes.sum(axis=0) >> np.uint64(64 - self._bits)).view(np.int64)
