"""Which pairs of rows to score.

A few badly placed rows can hold most of a map's squared error, and uniform pairs would miss them
without any sign of it. So every row is first checked against a few anchors, rows that look worse
are drawn more often, and each pair's weight undoes that preference (importance sampling).
"""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, row_blocks
from mlpmds_cli.quality.rows import WeightedRows
from mlpmds_cli.quality.truth import GroundTruth
from mlpmds_cli.threads import ordered_map

# Unless a count is given: every pair of up to a thousand rows, or else this many.
DRAWN_PAIRS = 250_000
_FEW_PAIRS = 500_000
_ANCHORS = 8
# This share of the draws ignores the errors at the anchors, so that no pair can weigh very much.
_EVEN_SHARE = 0.4


class PairSample(NamedTuple):
    """Row numbers, true distances and weights; `complete` when they are not a random sample.

    `counts` say how many of the data's pairs each one stands for.
    """

    first: Ints
    second: Ints
    true: Floats
    weights: Floats
    complete: bool
    counts: Floats


def row_errors(
    truth: GroundTruth, positions: Floats, rows: WeightedRows, random: np.random.Generator
) -> Floats:
    """For every row, a rough sum of the squared errors of its distances to a few drawn rows.

    Stray rows can be true to all of those and far out to each other, so their squared distances
    count too, for a third of the whole.
    """
    (errors, squares), anchors = np.empty((2, positions.shape[1])), rows.draw(_ANCHORS, random)

    def check(block: slice) -> None:
        gaps = truth.roughly(_to_anchors(truth.points, anchors, block))
        squares[block] = np.einsum("an,an->n", gaps, gaps)
        gaps -= _to_anchors(positions, anchors, block)
        errors[block] = np.einsum("an,an->n", gaps, gaps)

    list(ordered_map(check, row_blocks(len(errors), _ANCHORS), truth.jobs))
    squares *= (errors @ rows.weights) / (2 * squares @ rows.weights or 1.0)
    return errors + squares


def choose_pairs(
    truth: GroundTruth,
    rows: WeightedRows,
    errors: Floats,
    count: int | None,
    random: np.random.Generator,
    focus: Bools | None = None,
) -> PairSample:
    """All pairs of the rows, or `count` that stand for them; `errors` are `row_errors`.

    A pair counts as the product of its rows' weights. A `focus` marks some rows that have a
    weight, and then only pairs with one of those are taken.
    """
    weighty = rows.weights > 0
    focus = weighty if focus is None else focus
    others, chosen = weighty & ~focus, int(np.count_nonzero(focus))
    total = chosen * (chosen - 1) // 2 + chosen * (rows.size - chosen)
    complete = total <= (count or _FEW_PAIRS)
    if complete:
        ends = _every_pair(np.flatnonzero(focus), np.flatnonzero(others))
        counts: Floats = np.ones(total)
    else:
        chances = _chances(rows.weights, errors, (focus, others))
        ends, counts = _draw_pairs(chances, focus, count or DRAWN_PAIRS, random)
        counts *= total / counts.sum()
    weights = counts * rows.weights[ends].prod(axis=0)
    return PairSample(ends[0], ends[1], truth.distances(*ends), weights, complete, counts)


def _to_anchors(points: Floats, anchors: Ints, block: slice) -> Floats:
    origin = points[:, anchors[:1]]
    ends, rows = points[:, anchors] - origin, points[:, block] - origin
    squares = (-2 * ends.T) @ rows
    squares += np.einsum("kn,kn->n", rows, rows)
    squares += np.einsum("ka,ka->a", ends, ends)[:, None]
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _every_pair(focus: Ints, others: Ints) -> Ints:
    among = focus[np.array(np.triu_indices(len(focus), 1))]
    return np.hstack([among, [np.repeat(focus, len(others)), np.tile(others, len(focus))]])


def _chances(weights: Floats, errors: Floats, groups: tuple[Bools, Bools]) -> WeightedRows:
    """The weights, raised for rows that look worse than the rest of their group."""
    chances = errors * weights
    for group in filter(np.any, groups):
        total = chances.sum(where=group) or 1
        gain = (1 / _EVEN_SHARE - 1) * weights.sum(where=group) / total
        np.multiply(chances, gain, out=chances, where=group)
    chances += weights
    return WeightedRows(chances)


def _draw_pairs(
    chances: WeightedRows, focus: Bools, count: int, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """PairSample, (2, count), and for each the inverse of its relative chance of being drawn."""
    whole = np.count_nonzero(focus) == chances.size
    starts = chances if whole else WeightedRows(chances.weights * focus)
    ends = chances.with_partners(starts.draw(count, random), random)
    own = chances.weights[ends]
    # Either end that is in focus could have come first, and the other from the rows left.
    left = np.maximum(1 - own / chances.totals[-1], np.finfo(float).eps)
    return ends, 1 / own.prod(axis=0) / (focus[ends] / left).sum(axis=0)
