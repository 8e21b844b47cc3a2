"""Which pairs of rows to score.

A few badly placed rows can hold most of a map's squared error, and uniform pairs would miss them
without any sign of it. So every row is first checked against a few anchors, rows that look worse
are drawn more often, and each pair's weight undoes that preference (importance sampling).
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, row_blocks
from mlpmds_cli.quality.rows import ScoredRows, WeightedRows
from mlpmds_cli.quality.truth import GroundTruth

# Unless a count is given: every pair of up to a thousand rows, or else this many.
DRAWN_PAIRS = 250_000
_FEW_PAIRS = 500_000
# This share of the draws ignores the errors at the anchors, so that no pair can weigh very much.
_EVEN_SHARE = 0.4


class PairSample(NamedTuple):
    """Row numbers, true distances and weights; `complete` when they are not a random sample.

    `counts` say how many of the data's pairs each one stands for. If the rows are themselves a
    draw, `rows_stand_for` says the same of them.
    """

    first: Ints
    second: Ints
    true: Floats
    weights: Floats
    complete: bool
    counts: Floats
    rows_stand_for: Floats | None = None


class Anchors:
    """A few of the main rows, by which to tell how badly any row is placed.

    A row's error is a rough sum of the squared errors of its distances to them. Stray rows can be
    true to all of those and far out to each other, so their squared distances count too, for a
    third of the whole. `own_errors` are of the given rows.
    """

    def __init__(self, rows: ScoredRows, random: np.random.Generator, count: int = 8) -> None:
        truth, positions, weights = rows.truth, rows.positions, rows.main.weights
        drawn = rows.main.draw(count, random)
        self._truth, self._ends = truth, (truth.points[:, drawn], positions[:, drawn])
        errors, squares = self._sums(truth.points, positions)
        self._factor = (errors @ weights) / (2 * squares @ weights or 1.0)
        self.own_errors = errors + self._factor * squares

    def errors(self, points: Floats, positions: Floats) -> Floats:
        errors, squares = self._sums(points, positions)
        return errors + self._factor * squares

    def _sums(self, points: Floats, positions: Floats) -> tuple[Floats, Floats]:
        errors, squares = np.empty((2, positions.shape[1]))
        for block in row_blocks(len(errors), self._ends[0].shape[1]):
            gaps = self._truth.roughly(_to_anchors(points[:, block], self._ends[0]))
            squares[block] = np.einsum("an,an->n", gaps, gaps)
            gaps -= _to_anchors(positions[:, block], self._ends[1])
            errors[block] = np.einsum("an,an->n", gaps, gaps)
        return errors, squares


def choose_pairs(
    truth: GroundTruth,
    rows: WeightedRows,
    errors: Floats,
    count: int | None,
    random: np.random.Generator,
    apart_from: WeightedRows | None = None,
) -> PairSample:
    """All pairs of the rows, or `count` that stand for them; `errors` are those at `Anchors`.

    A pair counts as the product of its rows' weights. Pairs among the rows `apart_from` are left
    out.
    """
    left_out = apart_from or WeightedRows(np.zeros(len(errors)))
    others = left_out.weights > 0
    focus = (rows.weights > 0) & ~others
    held = math.comb(rows.size, 2) - math.comb(left_out.size, 2)
    total = math.comb(rows.count, 2) - math.comb(left_out.count, 2)
    complete = held == total <= (count or _FEW_PAIRS)
    if complete:
        ends = _every_pair(np.flatnonzero(focus), np.flatnonzero(others))
        counts: Floats = np.ones(total)
    else:
        gain = np.where(focus, *gains(rows.weights, errors, (focus, others)))
        chances = WeightedRows(errors * rows.weights * gain + rows.weights)
        ends, counts = _draw_pairs(chances, focus, count or DRAWN_PAIRS, random)
    stands_for = rows.stands_for[ends].prod(axis=0)
    counts *= total / (counts * stands_for).sum()
    weights, true = counts * rows.weights[ends].prod(axis=0), truth.distances(*ends)
    drawn = rows.stands_for if held < total else None
    return PairSample(ends[0], ends[1], true, weights, complete, counts * stands_for, drawn)


def gains(weights: Floats, errors: Floats, groups: Sequence[Bools]) -> Floats:
    """For each group, the g in a row's chance, weight (1 + g error)."""
    weighted = errors * weights
    ratios = [weights.sum(where=group) / (weighted.sum(where=group) or 1) for group in groups]
    return (1 / _EVEN_SHARE - 1) * np.array(ratios)


def _to_anchors(points: Floats, anchors: Floats) -> Floats:
    ends, rows = anchors - anchors[:, :1], points - anchors[:, :1]
    squares = (-2 * ends.T) @ rows
    squares += np.einsum("kn,kn->n", rows, rows)
    squares += np.einsum("ka,ka->a", ends, ends)[:, None]
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _every_pair(focus: Ints, others: Ints) -> Ints:
    among = focus[np.array(np.triu_indices(len(focus), 1))]
    return np.hstack([among, [np.repeat(focus, len(others)), np.tile(others, len(focus))]])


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
