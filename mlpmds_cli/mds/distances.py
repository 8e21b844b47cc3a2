"""The things that MDS places, with the true distances between them."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, middle, squared_lengths
from mlpmds_cli.earth import coordinates as earth
from mlpmds_cli.mds import pairs
from mlpmds_cli.settings import METRICS

# Pairs in one block of NumPy work: few enough that its temporaries stay in the cache.
_BLOCK_PAIRS = 2**16
# Up to this angle, about 1,000 km, the geodesic formula is within 1e-7 of the distance.
_FORMULA_REACH = 0.16


class Space(Protocol):
    """Distances are in `unit`s, so no result depends on the input's; most are near `extent`."""

    @property
    def unit(self) -> float: ...

    @property
    def extent(self) -> float: ...

    @property
    def precision(self) -> type:
        """The float type that will do for work on many pairs."""

    def __len__(self) -> int: ...

    def take(self, indices: Ints) -> Self: ...

    def distances(self, rows: slice | Ints, columns: slice | Ints, dtype: type) -> Floats: ...


@dataclass(frozen=True)
class Points:
    """Points under a metric: (k, n) vectors less their `centre`, which keeps float32 precise."""

    metric: int
    vectors: Floats
    centre: Floats
    unit: float
    precision: ClassVar[type] = np.float32

    @classmethod
    def on_earth(cls, coordinates: Floats, metric: str) -> "Points":
        """From (2, n) degrees, or (3, n) with an altitude, which only `euclidean` uses."""
        if metric == "euclidean":
            return cls.in_space(earth.cartesian(coordinates))
        if metric == "geodesic":
            vectors, unit = earth.reduced_vectors(coordinates), earth.EQUATORIAL_RADIUS
        else:
            vectors, unit = earth.normals(coordinates), earth.MEAN_RADIUS
        centre = middle(vectors)
        return cls(METRICS.index(metric), vectors - centre, centre, unit)

    @classmethod
    def in_space(cls, vectors: Floats) -> "Points":
        """From (P, n) Cartesian coordinates."""
        centre = middle(vectors)
        unit = float(np.abs(vectors - centre).max()) or 1.0
        return cls(pairs.EUCLIDEAN, (vectors - centre) / unit, centre / unit, unit)

    @property
    def extent(self) -> float:
        return float(np.abs(self.vectors).max()) or 1.0

    def __len__(self) -> int:
        return self.vectors.shape[1]

    def take(self, indices: Ints) -> Self:
        return replace(self, vectors=self.vectors[:, indices])

    def distances(self, rows: slice | Ints, columns: slice | Ints, dtype: type) -> Floats:
        """The (rows, columns) block of the distance matrix."""
        return self.block(self.vectors[:, rows], self.vectors[:, columns], dtype)

    def block(self, rows: Floats, columns: Floats, dtype: type) -> Floats:
        """The (m, n) distances between (k, m) and (k, n) vectors that are centred as these are."""
        rows, columns = np.ascontiguousarray(rows, dtype), np.ascontiguousarray(columns, dtype)
        return self.between(rows[:, :, None], columns[:, None, :])

    def compiled(self) -> "Points":
        """The same points, for work on so many pairs that it is worth loading numba."""
        return self if self.metric == pairs.EUCLIDEAN else _CompiledPoints(**vars(self))

    def between(self, first: Floats, second: Floats) -> Floats:
        """Distances between (k, ...) selections of `vectors`, broadcast against each other."""
        gaps = first - second
        height_sum = 2 * (first[-1] + float(self.centre[-1, 0])) - gaps[-1]
        return pairs.distance(self.metric, squared_lengths(gaps), height_sum, gaps[-1])


class _CompiledPoints(Points):
    def block(self, rows: Floats, columns: Floats, dtype: type) -> Floats:
        block = np.empty((rows.shape[1], columns.shape[1]))
        rows, columns = np.ascontiguousarray(rows), np.ascontiguousarray(columns)
        pairs.compiled_block()(rows, columns, self.centre[-1, 0], self.metric, block)
        return block.astype(dtype, copy=False)


class ExactPoints(Points):
    """Places in double precision, whose long geodesics come from PROJ: fifty times the work."""

    precision = np.float64

    def compiled(self) -> "Points":
        return self

    def block(self, rows: Floats, columns: Floats, dtype: type) -> Floats:
        return super().block(rows, columns, np.float64).astype(dtype, copy=False)

    def between(self, first: Floats, second: Floats) -> Floats:
        distances = super().between(first, second)
        if (far := distances > _FORMULA_REACH).any():
            ends = (np.broadcast_to(end, (3, *far.shape))[:, far] for end in (first, second))
            places = (earth.from_reduced_vectors(end + self.centre) for end in ends)
            distances[far] = earth.geodesics(*places) / self.unit
        return distances


def formula_error(distances: Floats) -> Floats:
    """A bound on the error of `pairs.distance` in these geodesics; both in equatorial radii.

    Lambert's formula measures along the great circle. At an angle r from the antipode the true
    path leaves it, and is shorter by up to k² / 2r, where k = f pi / 2. The factor that carries
    this to shorter distances is measured against PROJ.
    """
    k = earth.FLATTENING * np.pi / 2
    bound = k * k * (distances / np.pi) ** 2.5 / np.maximum(np.pi - k - distances, k / 4)
    return bound * (distances > _FORMULA_REACH)


@dataclass(frozen=True)
class Matrix:
    """Items known only by a symmetric (n, n) matrix of distances."""

    values: Floats
    unit: float
    extent = 1.0
    precision = np.float32

    @classmethod
    def of(cls, values: Floats) -> "Matrix":
        return cls(values, float(values.max()) or 1.0)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, indices: Ints) -> "Matrix":
        return replace(self, values=self.values[np.ix_(indices, indices)])

    def distances(self, rows: slice | Ints, columns: slice | Ints, dtype: type) -> Floats:
        """The (rows, columns) block of the distance matrix."""
        return (self.values[rows][:, columns] / self.unit).astype(dtype, copy=False)


def block_rows(columns: int) -> int:
    """How many rows of this many pairs make a block that fits the cache."""
    return max(1, _BLOCK_PAIRS // max(columns, 1))


def row_blocks(rows: int, columns: int) -> list[slice]:
    """Slices that cut a (rows, columns) table of pairs into blocks that fit the cache."""
    step = block_rows(columns)
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


def blur_of(space: Space, dtype: type) -> Any:
    """The distance, as a `dtype` scalar, under which rounding hides the gap between two points."""
    return dtype(np.finfo(dtype).eps * space.extent)
