"""A bounded draw from a stream of rows, in which each row's chance follows its size.

This is priority sampling (Duffield, Lund and Thorup, 2007). A row's priority is its size over a
uniform random number, and the highest are kept. With t the highest priority that was dropped, a
kept row stands for max(1, t / size) rows, and sums that are weighted so are unbiased.
"""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from mlpmds_cli.arrays import Floats, Ints

# A named tuple of arrays, whose last axis runs along the rows.
Batch = TypeVar("Batch", bound=tuple[Any, ...])


def take_rows(batch: Batch, rows: Ints) -> Batch:
    return type(batch)(*(each.take(rows, axis=-1) for each in batch))


def join_rows(batches: Sequence[Batch]) -> Batch:
    return type(batches[0])(*(np.concatenate(each, axis=-1) for each in zip(*batches, strict=True)))


class PriorityDraw(Generic[Batch]):
    """Keeps at most `room` rows, in their order. Strata share the room evenly, as they need it."""

    def __init__(self, room: int, random: np.random.Generator, strata: int = 1) -> None:
        self.room, self.seen, self._random = room, 0, random
        self._thresholds = np.zeros(strata)
        self._batches: list[Batch] = []
        self._keys: list[Floats] = []  # of the rows that are held: priority, size and stratum

    def add(self, batch: Batch, sizes: Floats, strata: Ints) -> None:
        """Offer the next rows. Those of size zero are kept only to fill up."""
        self.seen += len(sizes)
        priorities = sizes / (1 - self._random.random(len(sizes)))
        enter = np.flatnonzero(priorities >= self._thresholds.take(strata))
        self._batches.append(take_rows(batch, enter))
        self._keys.append(np.array([priorities[enter], sizes[enter], strata[enter]]))
        if sum(keys.shape[1] for keys in self._keys) > 2 * self.room:
            self._drop()

    def kept(self) -> tuple[Batch, Floats]:
        """The rows, and how many of those offered each one stands for."""
        self._drop()
        _, sizes, strata = self._keys[0]
        ratios = self._thresholds[strata.astype(int)] / np.where(sizes > 0, sizes, np.inf)
        return self._batches[0], np.maximum(ratios, 1)

    def _drop(self) -> None:
        priorities = np.concatenate([keys[0] for keys in self._keys])
        strata = np.concatenate([keys[2] for keys in self._keys]).astype(np.uint16)
        counts, keep = np.bincount(strata), np.ones(len(strata), bool)
        most = _even_share(counts, self.room)
        for stratum, rows in enumerate(np.split(strata.argsort(kind="stable"), counts.cumsum())):
            if (excess := len(rows) - most) > 0:
                dropped = rows[priorities[rows].argpartition(excess - 1)[:excess]]
                keep[dropped], self._thresholds[stratum] = False, priorities[dropped[-1]]
        ends = np.cumsum([keys.shape[1] for keys in self._keys])
        kept = list(map(np.flatnonzero, np.split(keep, ends[:-1])))
        self._batches = [join_rows(list(map(take_rows, self._batches, kept)))]
        held = zip(self._keys, kept, strict=True)
        self._keys = [np.hstack([keys.take(rows, axis=1) for keys, rows in held])]


def _even_share(counts: Ints, room: int) -> int:
    """The largest m with sum(min(counts, m)) <= room, or any that is no less than every count."""
    counts = np.sort(counts)
    shares = (room - (counts.cumsum() - counts)) // np.arange(len(counts), 0, -1)
    return int(shares.max(initial=0))
