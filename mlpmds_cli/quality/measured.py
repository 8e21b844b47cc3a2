"""A map's distances beside measured ones, and beside straight lines. All is in the table's unit."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, row_blocks
from mlpmds_cli.mds.metrics import Geodesic
from mlpmds_cli.mds.pairs import Pairs

# The shortest trips gain least, so their bands are the narrowest.
_BAND_EDGES = (0, 0.01, 0.05, 0.2, 0.5, 0.8, 1)
_FEWEST_A_BAND = 10


class TripBand(NamedTuple):
    """The mean relative errors of the pairs whose distance is from `shortest` to `longest`."""

    shortest: float
    longest: float
    pairs: int
    relative_error: float
    straight_relative_error: float | None


@dataclass(frozen=True)
class Comparison:
    """Pairs, their distances `on_map`, and for places the geodesics between them."""

    pairs: Pairs
    on_map: Floats
    geodesics: Floats | None

    @cached_property
    def relative(self) -> Floats:
        """|map - true| / true of each pair; NaN where the true distance is zero."""
        return self._relative(self.on_map)

    @cached_property
    def straight(self) -> Floats | None:
        """The same for geodesics times the factor that suits these very pairs best."""
        if self.geodesics is None:
            return None
        return self._relative(best_factor(self.pairs, self.geodesics) * self.geodesics)

    def _relative(self, lengths: Floats) -> Floats:
        true = self.pairs.values
        return np.abs(lengths - true) / np.where(true > 0, true, np.nan)

    def mean(self, values: Floats, kept: Bools | bool = True) -> float:
        """Of the values of some pairs that are not NaN, under the pairs' weights."""
        kept = kept & ~np.isnan(values)
        return float(np.average(values[kept], weights=self.pairs.weights[kept]))

    def by_item(self, values: Floats) -> Floats:
        """`mean` over the pairs of each item; NaN for one that has none."""
        weights, total = self.pairs.weights * ~np.isnan(values), self.pairs.sum_by_item
        with np.errstate(invalid="ignore"):
            return total(weights * np.nan_to_num(values)) / total(weights)

    @cached_property
    def squared(self) -> Floats:
        return (self.on_map - self.pairs.values) ** 2

    @cached_property
    def bands(self) -> list[TripBand]:
        """The errors by the length of the trip."""
        true, straight = self.pairs.values, self.straight
        positive = true[true > 0]
        shares = [at for at in _BAND_EDGES[1:] if at == 1 or at * len(positive) >= _FEWEST_A_BAND]
        edges = np.unique([0, *np.quantile(positive, shares, method="nearest")])
        return [
            TripBand(
                float(true[kept].min()),
                float(true[kept].max()),
                int(kept.sum()),
                self.mean(self.relative, kept),
                None if straight is None else self.mean(straight, kept),
            )
            for kept in ((true > low) & (true <= high) for low, high in pairwise(edges))
        ]


def compare(pairs: Pairs, positions: Floats, places: Floats | None) -> Comparison | None:
    """Of the items' (dim, n) positions and any (2, n) degrees; None if no distance is above 0."""
    if not pairs.values.any():
        return None
    return Comparison(
        pairs, pairs.lengths(positions), None if places is None else geodesics_of(pairs, places)
    )


def best_factor(pairs: Pairs, geodesics: Floats) -> float:
    """The sum of w |k g / d - 1| is least at k = the median of d / g under the weights w g / d."""
    usable = (geodesics > 0) & (pairs.values > 0)
    if not usable.any():
        return 1.0
    factors = pairs.values[usable] / geodesics[usable]
    weights = pairs.weights[usable] / factors
    return float(np.quantile(factors, 0.5, weights=weights, method="inverted_cdf"))


def geodesics_of(pairs: Pairs, places: Floats) -> Floats:
    """Each pair's, in metres."""
    lines, metres = Geodesic.of(places), np.empty(len(pairs))
    for rows in row_blocks(len(pairs)):
        ends = (lines.vectors.take(end[rows], 1) for end in (pairs.first, pairs.second))
        metres[rows] = lines.unit * lines.between(*ends)
    return metres


class ItemError(NamedTuple):
    id: str
    pairs: int
    rmse: float
    relative_error: float


class MeasuredScore(NamedTuple):
    """Relative errors are means, over the pairs whose distance is not zero."""

    dim: int
    items: int
    pairs: int
    rmse: float
    stress: float
    relative_error: float
    straight_relative_error: float | None
    by_length: list[TripBand]
    worst_items: list[ItemError]


@dataclass(frozen=True)
class ItemMap:
    """Items with their (dim, n) positions, their pairs, and the name of the pairs' `unit`."""

    ids: list[str]
    positions: Floats
    comparison: Comparison
    unit: str

    @cached_property
    def rmse(self) -> Floats:
        return np.sqrt(self.comparison.by_item(self.comparison.squared))

    @cached_property
    def relative_error(self) -> Floats:
        return self.comparison.by_item(self.comparison.relative)

    def worst(self, count: int) -> Ints:
        """The items of the largest RMS error."""
        return np.argsort(-self.rmse, kind="stable")[: min(count, np.sum(self.rmse >= 0))]

    def score(self) -> MeasuredScore:
        found, pairs = self.comparison, self.comparison.pairs
        rmse = found.mean(found.squared) ** 0.5
        errors = pairs.degrees, self.rmse, self.relative_error
        return MeasuredScore(
            *(len(self.positions), pairs.count, len(pairs)),
            rmse,
            rmse / found.mean(pairs.values**2) ** 0.5,
            found.mean(found.relative),
            None if found.straight is None else found.mean(found.straight),
            found.bands,
            [
                ItemError(self.ids[at], *(each[at].item() for each in errors))
                for at in self.worst(5)
            ],
        )
