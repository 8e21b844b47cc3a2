"""A map's errors for each group of rows."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Ints
from mlpmds_cli.quality.figures import measure_errors, worst_relative_error
from mlpmds_cli.quality.pairs import DRAWN_PAIRS, PairSample
from mlpmds_cli.quality.rows import ScoredRows, WeightedRows

_FEWEST_PAIRS, _MOST_PAIRS = 1000, 50_000


class GroupErrors(NamedTuple):
    """Of the pairs within a group; and the RMS error of pairs of its rows with any other row."""

    group: str
    rows: int
    pairs: int
    rmse_m: float
    median_relative_error: float
    worst_relative_error: float
    rmse_to_all_m: float


def score_groups(rows: ScoredRows, names: list[str], seed: int) -> list[GroupErrors]:
    """The worst first. Rows outside the domain count too, as a group may be just those."""
    random, weighty = np.random.default_rng(seed), np.flatnonzero(rows.weights)
    codes = rows.batch.groups[weighty]
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    count = int(np.clip(DRAWN_PAIRS // np.count_nonzero(sizes), _FEWEST_PAIRS, _MOST_PAIRS))
    members = np.split(weighty[order], sizes.cumsum())
    scored = [
        _group_errors(rows, names[code], int(rows.counts[code]), members[code], count, random)
        for code in np.flatnonzero(sizes)
    ]
    return sorted(scored, key=lambda each: -np.nan_to_num(each.rmse_m))


def _group_errors(
    rows: ScoredRows, name: str, size: int, members: Ints, count: int, random: np.random.Generator
) -> GroupErrors:
    own = WeightedRows(rows.weights[members])
    if own.size * (own.size - 1) <= 2 * count:
        ends = members[np.array(np.triu_indices(own.size, 1))]
        inner = _pairs(rows, ends, rows.weights[ends].prod(axis=0))
    else:
        inner = _drawn(rows, own, own.draw(count, random), members, random)
    outer = _drawn(rows, rows.every, members[own.draw(count, random)], None, random)
    mapped = rows.distances(inner.first, inner.second)
    errors = measure_errors(inner, mapped)
    return GroupErrors(
        name,
        size,
        errors.pairs,
        errors.rmse_m,
        errors.relative_error["p50"],
        worst_relative_error(inner.true, mapped),
        measure_errors(outer, rows.distances(outer.first, outer.second)).rmse_m,
    )


def _drawn(
    rows: ScoredRows,
    among: WeightedRows,
    firsts: Ints,
    members: Ints | None,
    random: np.random.Generator,
) -> PairSample:
    """Each first row with a partner. A heavy row has less weight left to pair with."""
    ends = among.with_partners(firsts, random)
    weights = among.totals[-1] - among.weights[ends[0]]
    return _pairs(rows, ends if members is None else members[ends], weights)


def _pairs(rows: ScoredRows, ends: Ints, weights: np.ndarray) -> PairSample:
    return PairSample(ends[0], ends[1], rows.truth.distances(*ends), weights, False, weights)
