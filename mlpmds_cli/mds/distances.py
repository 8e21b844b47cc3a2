"""The true distances between the items that MDS places: from their vectors, or in a matrix."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.mds.kernels import Formula, block_kernel

# Up to this many points NumPy is done before numba has loaded, and their pairs take 32 MB.
MOST_STORED = 4000


class Distances(Protocol):
    """They are in `unit`s, so that no result depends on the input's; most are near `extent`."""

    @property
    def unit(self) -> float: ...

    @property
    def extent(self) -> float: ...

    @property
    def precision(self) -> type:
        """The float type that will do for work on many pairs."""

    @property
    def vectors(self) -> Floats:
        """(k, n) vectors that are near each other for items that are."""

    def __len__(self) -> int: ...

    def take(self, indices: Ints) -> Self: ...

    def block(self, rows: slice | Ints, columns: slice | Ints, dtype: type) -> Floats:
        """A block of the distance matrix."""

    def for_all_pairs(self) -> Self:
        """The same, in the form that gives the whole matrix soonest."""


@dataclass(frozen=True)
class VectorDistances:
    """`formula(squared chord, sum of z, difference of z)` between (k, n) vectors.

    The vectors are less their `centre`, which keeps float32 precise. Work on many pairs is
    `compiled`, which is worth the time that numba takes to load.
    """

    vectors: Floats
    centre: Floats
    unit: float
    compiled: bool = False

    formula: ClassVar[Formula]
    precision: ClassVar[type] = np.float32

    @property
    def extent(self) -> float:
        return float(np.abs(self.vectors).max()) or 1.0

    def __len__(self) -> int:
        return self.vectors.shape[1]

    def take(self, indices: Ints) -> Self:
        return replace(self, vectors=self.vectors[:, indices])

    def for_all_pairs(self) -> Self:
        return replace(self, compiled=len(self) > MOST_STORED)

    def block(self, rows: slice | Ints, columns: slice | Ints, dtype: type) -> Floats:
        return self.across(self.vectors[:, rows], self.vectors[:, columns], dtype)

    def across(self, rows: Floats, columns: Floats, dtype: type) -> Floats:
        """The (m, n) distances between (k, m) and (k, n) vectors that are centred as these are."""
        if self.compiled and len(rows) == 3:
            block = np.empty((rows.shape[1], columns.shape[1]))
            rows, columns = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
            block_kernel(type(self).formula)(rows, columns, self.centre[-1, 0], block)
            return block.astype(dtype, copy=False)
        rows, columns = np.ascontiguousarray(rows, dtype), np.ascontiguousarray(columns, dtype)
        return self.between(rows[:, :, None], columns[:, None, :])

    def between(self, first: Floats, second: Floats) -> Floats:
        """Distances between (k, ...) selections of `vectors`, broadcast against each other."""
        gaps = first - second
        height_sum = 2 * (first[-1] + float(self.centre[-1, 0])) - gaps[-1]
        return type(self).formula(squared_lengths(gaps), height_sum, gaps[-1])


@dataclass(frozen=True)
class DistanceMatrix:
    """Items known only by a symmetric (n, n) matrix."""

    values: Floats
    unit: float
    extent = 1.0
    precision = np.float32

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, float(values.max()) or 1.0)

    @property
    def vectors(self) -> Floats:
        return self.block(np.linspace(0, len(self) - 1, 16).astype(int), slice(None), np.float64)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: Ints) -> Self:
        return replace(self, values=self.values[np.ix_(indices, indices)])

    def for_all_pairs(self) -> Self:
        return self

    def block(self, rows: slice | Ints, columns: slice | Ints, dtype: type) -> Floats:
        return (self.values[rows][:, columns] / self.unit).astype(dtype, copy=False)


def epsilon_of(distances: Distances, dtype: type) -> Any:
    """The distance, as a `dtype` scalar, under which rounding hides the gap between two points."""
    return dtype(np.finfo(dtype).eps * distances.extent)
