"""Distances that are known for some pairs of items only."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, row_blocks, squared_lengths
from mlpmds_cli.doubts import Reason


class Doubt(Reason):
    """Why an item's place is not determined."""

    NONE = 0
    WEAK_LINK = 1
    FEW_PAIRS = 2
    DISCONNECTED = 3
    NO_PAIRS = 4


@dataclass(frozen=True)
class Pairs:
    """Of `count` items: each pair once, with `first` < `second`, its distance and its weight."""

    count: int
    first: Ints
    second: Ints
    values: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> int:
        return self.count * (self.count - 1) // 2 - len(self)

    @cached_property
    def degrees(self) -> Ints:
        """How many pairs each item is in."""
        return self.sum_by_item(None).astype(np.intp)

    def sum_by_item(self, values: Floats | None) -> Floats:
        """The sum of a value of each pair over the pairs of each item."""
        first, second = (np.bincount(end, values, self.count) for end in (self.first, self.second))
        return (first + second).astype(np.float64)

    def where(self, kept: Bools) -> Self:
        """Some of the pairs, of the same items."""
        if kept.all():
            return self
        ends = self.first[kept], self.second[kept]
        return type(self)(self.count, *ends, self.values[kept], self.weights[kept])

    def among(self, items: Bools) -> Self:
        """The pairs of some items, which are numbered anew in their order."""
        if items.all():
            return self
        kept = self.where(items[self.first] & items[self.second])
        numbers = (np.cumsum(items) - 1).astype(self.first.dtype)
        first, second = numbers[kept.first], numbers[kept.second]
        return replace(kept, count=int(items.sum()), first=first, second=second)

    def lengths(self, positions: Floats) -> Floats:
        """Each pair's distance on a (dim, count) map."""
        lengths = np.empty(len(self))
        for rows in row_blocks(len(self), len(positions)):
            gaps = positions.take(self.first[rows], 1) - positions.take(self.second[rows], 1)
            lengths[rows] = np.sqrt(squared_lengths(gaps))
        return lengths

    def fill(self, rows: Floats, items: Ints) -> Floats:
        """Write the known distances into these items' (k, count) rows of the distance matrix."""
        numbers = np.full(self.count, -1)
        numbers[items] = np.arange(len(items))
        for block in row_blocks(len(self), 1):
            first, second, values = self.first[block], self.second[block], self.values[block]
            for own, other in (first, second), (second, first):
                known = numbers[own] >= 0
                rows[numbers[own[known]], other[known]] = values[known]
        return rows

    def graph(self, values: Any) -> Any:
        """SciPy's symmetric sparse matrix, with these values for the pairs."""
        from scipy.sparse import csr_array

        ends = np.hstack([[self.first, self.second], [self.second, self.first]])
        return csr_array((np.tile(values, 2), tuple(ends)), (self.count, self.count))
