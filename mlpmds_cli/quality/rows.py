"""The rows of a map that are scored, and drawing them by their weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.quality.truth import Forward, GroundTruth, pair_distances


class WeightedRows:
    """Rows with (n,) `weights`, of which `size` are above zero."""

    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        self.size = int(np.count_nonzero(weights))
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
    """Rows to score: their ground truth, and their (dim, n) positions on the map.

    `numbers` name the rows in results. `reference` is another map and `rival` the user's own CRS,
    to score on the same pairs.
    """

    truth: GroundTruth
    positions: Floats
    weights: Floats
    in_domain: Bools
    numbers: Ints
    reference: Floats | None = None
    rival: Forward | None = None

    @cached_property
    def every(self) -> WeightedRows:
        return WeightedRows(self.weights)

    @cached_property
    def main(self) -> WeightedRows:
        """The rows of the main figures: those in the domain, or all if fewer than two are."""
        inside = np.count_nonzero(self.in_domain & (self.weights > 0))
        split = 2 <= inside < self.every.size
        return WeightedRows(self.weights * self.in_domain) if split else self.every

    def distances(self, first: Ints, second: Ints) -> Floats:
        """Distances on the map between these rows."""
        return pair_distances(self.positions, first, second, self.truth.jobs)
