"""Drawing rows by their weights."""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints


class Lottery:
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
