"""Figures of merit for the map distances of weighted pairs. Keys ending in `_m` are lengths."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, sum_by
from mlpmds_cli.quality.pairs import PairSample

PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_NORMAL_95 = 1.959964
_BANDS = 7
_FEWEST_IN_BAND = 10


class Errors(NamedTuple):
    """Of map distances d against true ones t, with weighted means.

    The RMS error is that of d - t, and the normalised stress that over the RMS of t. The log error
    is ln(d / t) and the relative error |d / t - 1|; a pair at one place has neither.
    """

    rmse_m: float
    normalized_stress: float
    rms_log_error: float
    relative_error: dict[str, float]
    mean_relative_error: float
    pairs: int


class Band(NamedTuple):
    """A range of true distances, how many of the data's pairs are in it, and their errors."""

    from_m: float
    to_m: float
    pairs: int
    rms_distance_m: float
    rmse_m: float
    normalized_stress: float
    mean_relative_error: float


def rms(values: Floats, weights: Floats) -> float:
    """Weighted root mean square; NaN of nothing."""
    return float(np.sqrt(_ratio(weights @ (values * values), weights.sum())))


def rmse_interval(pairs: PairSample, mapped: Floats) -> list[float]:
    """The 95% confidence interval of the RMS error over all the pairs that these stand for."""
    errors = mapped - pairs.true
    rmse = rms(errors, pairs.weights)
    if pairs.complete or rmse == 0:
        return [rmse, rmse]
    # The delta method for a ratio of two sums, on a log scale because squared errors are skewed.
    terms = pairs.weights * ((errors / rmse) ** 2 - 1) / pairs.weights.sum()
    factor = float(np.exp(_NORMAL_95 * np.sqrt(terms @ terms + _row_variance(pairs, terms)) / 2))
    return [rmse / factor, rmse * factor]


def _row_variance(pairs: PairSample, terms: Floats) -> float:
    """What drawing the rows adds to the variance of a sum of terms z, one for each pair.

    It is the sum over rows of (1 - chance) ((sum z)² - sum z²), of the pairs that have that row.
    """
    if (stands_for := pairs.rows_stand_for) is None:
        return 0.0
    sums, squares = (
        sum(sum_by(ends, each, len(stands_for)) for ends in (pairs.first, pairs.second))
        for each in (terms, terms * terms)
    )
    return max(float((1 - 1 / stands_for) @ (sums * sums - squares)), 0.0)


def best_scale(pairs: PairSample, mapped: Floats) -> float:
    """The factor on map distances that leaves the least RMS error: sum(w d t) / sum(w d²)."""
    weighted = pairs.weights * mapped
    return _ratio(weighted @ pairs.true, weighted @ mapped, default=1.0)


def percentiles(
    values: Floats, weights: Floats, levels: dict[str, float] = PERCENTILES
) -> dict[str, float]:
    """Weighted percentiles by name, each a value that occurs; NaN of nothing."""
    if not len(values):
        return dict.fromkeys(levels, np.nan)
    found = np.quantile(values, list(levels.values()), weights=weights, method="inverted_cdf")
    return dict(zip(levels, found.tolist(), strict=True))


def worst_relative_error(true: Floats, mapped: Floats) -> float:
    """The largest |d / t - 1|; NaN if every pair is at one place."""
    apart = true > 0
    return float(np.abs(mapped[apart] / true[apart] - 1).max()) if apart.any() else np.nan


def measure_errors(pairs: PairSample, mapped: Floats, free_scale: bool = False) -> Errors:
    """With `free_scale` the log error is taken at the scale that is best for it."""
    rmse = rms(mapped - pairs.true, pairs.weights)
    apart = pairs.true > 0
    ratios, weights = mapped[apart] / pairs.true[apart], pairs.weights[apart]
    relative = np.abs(ratios - 1)
    with np.errstate(divide="ignore", invalid="ignore"):  # two places on one spot of the map
        logs = np.log(ratios)
        if free_scale:
            logs -= _ratio(weights @ logs, weights.sum())
    stress = _ratio(rmse, rms(pairs.true, pairs.weights))
    levels, mean = percentiles(relative, weights), _ratio(weights @ relative, weights.sum())
    return Errors(rmse, stress, rms(logs, weights), levels, mean, len(mapped))


class Bands:
    """Pairs grouped by true distance, at round numbers; the first band starts at zero."""

    def __init__(self, pairs: PairSample) -> None:
        self.pairs = pairs
        self.edges = _edges(pairs.true)
        self.band = np.searchsorted(self.edges, pairs.true, side="right") - 1
        self.counts = sum_by(self.band, pairs.counts, len(self.edges) - 1)
        self.weights = self._totals(1.0)
        self.squares = self._totals(pairs.true**2)
        self.apart = self._totals(pairs.true > 0)

    def figures(self, mapped: Floats) -> list[Band]:
        """Each band that holds a pair, with the errors of these map distances."""
        true = self.pairs.true
        errors = self._totals((mapped - true) ** 2)
        relative = self._totals(np.abs(mapped - true) / np.where(true > 0, true, np.inf))
        return [
            Band(
                from_m=start,
                to_m=end,
                pairs=max(round(self.counts[band]), 1),
                rms_distance_m=_ratio(self.squares[band], self.weights[band]) ** 0.5,
                rmse_m=_ratio(errors[band], self.weights[band]) ** 0.5,
                normalized_stress=_ratio(errors[band], self.squares[band]) ** 0.5,
                mean_relative_error=_ratio(relative[band], self.apart[band]),
            )
            for band, (start, end) in enumerate(itertools.pairwise(self.edges.tolist()))
            if self.counts[band]
        ]

    def _totals(self, values: Any) -> Floats:
        return sum_by(self.band, self.pairs.weights * values, len(self.edges) - 1)


def _edges(true: Floats) -> Floats:
    """At 1, 3, 10, 30 and so on, or closer where the distances are too alike for that."""
    few = min(_FEWEST_IN_BAND, len(true))
    shortest, longest = np.partition(true, few - 1)[few - 1], true.max() or 1.0
    decades = 10.0 ** (np.floor(np.log10(longest)) + np.arange(-_BANDS, 2))
    for series in (1, 3), (1, 2, 3, 4, 5, 6, 8):
        steps = np.outer(decades, series).ravel()
        steps = steps[: np.searchsorted(steps, longest, side="right") + 1][-_BANDS:]
        steps = steps[steps > shortest]
        if len(steps) > _BANDS // 2:
            break
    return np.append(0, steps)


def _ratio(top: Any, bottom: Any, default: float = np.nan) -> float:
    return float(top / bottom) if bottom > 0 else default
