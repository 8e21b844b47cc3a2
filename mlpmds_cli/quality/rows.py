"""The rows of a map that are scored, and drawing them by their weights."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.quality.truth import Forward, GroundTruth, pair_distances
from mlpmds_cli.sampling.priority import join_rows


class RowBatch(NamedTuple):
    """Some rows of a map. `numbers` name them in results.

    `reference` has their positions on another map, to score on the same pairs, or else no axes.
    """

    coordinates: Floats
    positions: Floats
    weights: Floats
    in_domain: Bools
    numbers: Ints
    reference: Floats
    groups: Ints

    @classmethod
    def plain(cls, coordinates: Floats, positions: Floats) -> "RowBatch":
        """Rows that count the same, in the domain and in one group."""
        count = positions.shape[1]
        ones, numbers = np.ones(count), np.arange(1, count + 1)
        groups = np.zeros(count, np.uint16)
        return cls(coordinates, positions, ones, ones > 0, numbers, positions[:0], groups)


# Each call is a pass over the same rows.
RowStream = Callable[[], Iterable[RowBatch]]


class WeightedRows:
    """Rows with (n,) `weights`, of which `size` are above zero.

    They may be a draw from `count` rows. Each then `stands_for` some, as its weight does already.
    """

    def __init__(
        self, weights: Floats, stands_for: Floats | None = None, count: int | None = None
    ) -> None:
        self.weights = weights
        self.size = int(np.count_nonzero(weights))
        self.stands_for = np.broadcast_to(1.0, len(weights)) if stands_for is None else stands_for
        self.count = count or self.size
        self.totals = np.cumsum(weights)

    def draw(self, count: int, random: np.random.Generator) -> Ints:
        """`count` independent draws of a row, in rising order."""
        return self._rows_at(np.sort(random.random(count)) * self.totals[-1])

    def choose(self, count: int, random: np.random.Generator) -> tuple[Ints, Floats]:
        """Rows and weights that stand for all: every row with a weight, or `count` drawn rows."""
        if self.size > count:
            return self.draw(count, random), np.ones(count)
        rows = np.flatnonzero(self.weights)
        return rows, self.weights[rows]

    def with_partners(self, rows: Ints, random: np.random.Generator) -> Ints:
        """Each of the rows and another, (2, n), drawn from a list that has the first cut out."""
        own = self.weights[rows]
        marks = random.random(len(rows)) * (self.totals[-1] - own)
        marks += own * (marks >= self.totals[rows] - own)
        order = np.argsort(marks)  # a search in order stays in the cache
        return np.array([rows[order], self._rows_at(marks[order])])

    def weight_of_pairs(self) -> float:
        """The sum, over all pairs of different rows, of the product of their weights."""
        return float(np.einsum("n,n", self.weights[1:], self.totals[:-1]))

    def _rows_at(self, marks: Floats) -> Ints:
        last = np.nextafter(self.totals[-1], 0)
        return np.searchsorted(self.totals, np.minimum(marks, last), side="right")


@dataclass(frozen=True)
class ScoredRows:
    """Rows to score and their ground truth: all of a map's, or a draw from its `stream`.

    Each `stands_for` some of the map's rows. `counts` are of all those with a weight, by stratum:
    outside the domain and in it, or by group. `rival` is the user's own CRS.
    """

    truth: GroundTruth
    batch: RowBatch
    stands_for: Floats
    counts: Ints
    stream: RowStream | None = None
    rival: Forward | None = None

    @property
    def positions(self) -> Floats:
        return self.batch.positions

    @property
    def in_domain(self) -> Bools:
        return self.batch.in_domain

    @cached_property
    def weights(self) -> Floats:
        """Of the rows that each stands for; scaled, so that their products cannot overflow."""
        return self.batch.weights / self.batch.weights.max() * self.stands_for

    @cached_property
    def every(self) -> WeightedRows:
        return WeightedRows(self.weights, self.stands_for, int(self.counts.sum()))

    @cached_property
    def main(self) -> WeightedRows:
        """The rows of the main figures: those in the domain, or all if fewer than two are."""
        outside, inside = self.counts.tolist()
        if inside < 2 or not outside:
            return self.every
        return WeightedRows(self.weights * self.in_domain, self.stands_for, inside)

    def batches(self) -> Iterable[RowBatch]:
        """A pass over all the map's rows."""
        return self.stream() if self.stream else [self.batch]

    def followed_by(self, others: RowBatch) -> "ScoredRows":
        """These rows, and then others that have no weight."""
        batch = join_rows([self.batch, others._replace(weights=0 * others.weights)])
        stands_for = np.pad(self.stands_for, (0, len(others.weights)), constant_values=1)
        truth = self.truth.of(batch.coordinates)
        return replace(self, truth=truth, batch=batch, stands_for=stands_for)

    def distances(self, first: Ints, second: Ints) -> Floats:
        """Distances on the map between these rows."""
        return pair_distances(self.positions, first, second, self.truth.jobs)
