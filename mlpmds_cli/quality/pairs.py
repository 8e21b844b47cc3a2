"""Which pairs of rows to score.

A few badly placed rows can hold most of a map's squared error, and uniform pairs would miss them
without any sign of it. So every row is first checked against a few anchors, rows that look worse
are drawn more often, and each pair's weight undoes that preference (importance sampling).
"""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.quality.spaces import Space, blocks
from mlpmds_cli.threads import ordered_map

# Unless a count is given: every pair of up to a thousand rows, or else this many.
DRAWN_PAIRS = 250_000
_FEW_PAIRS = 500_000
_ANCHORS = 8
# This much of the sample ignores the anchors' verdict, so that no pair can weigh very much.
_EVEN_SHARE = 0.4


class Pairs(NamedTuple):
    """Row numbers, true distances and weights; `complete` when they are not a random sample."""

    first: Ints
    second: Ints
    true: Floats
    weights: Floats
    complete: bool


def draw_rows(weights: Floats, count: int, random: np.random.Generator) -> Ints:
    """`count` independent draws of a row by its weight, in rising order."""
    totals = np.cumsum(weights)
    return _rows_at(totals, np.sort(random.random(count)) * totals[-1])


def choose_rows(weights: Floats, count: int, random: np.random.Generator) -> tuple[Ints, Floats]:
    """Rows and weights that stand for all: every row with a weight, or `count` drawn rows."""
    if np.count_nonzero(weights) <= count:
        rows = np.flatnonzero(weights)
        return rows, weights[rows]
    return draw_rows(weights, count, random), np.ones(count)


def row_errors(space: Space, positions: Floats, anchors: Ints) -> Floats:
    """For every row, a rough mean squared error of its map distances to the anchors."""
    errors = np.empty(positions.shape[1])

    def check(block: slice) -> None:
        true = space.roughly(_to_anchors(space.points, anchors, block))
        true -= _to_anchors(positions, anchors, block)
        errors[block] = np.einsum("an,an->n", true, true)

    list(ordered_map(check, blocks(len(errors), 1 << 13), space.jobs))
    return errors / len(anchors)


def choose_anchors(weights: Floats, random: np.random.Generator) -> Ints:
    """The rows that `row_errors` measures from."""
    return draw_rows(weights, _ANCHORS, random)


def choose_pairs(
    space: Space,
    weights: Floats,
    focus: Bools,
    errors: Floats,
    count: int | None,
    random: np.random.Generator,
) -> Pairs:
    """All pairs with a row in `focus`, or `count` that stand for them.

    A pair counts as the product of its rows' weights; `errors` are `row_errors`.
    """
    focus = focus & (weights > 0)
    chosen = int(np.count_nonzero(focus))
    others = int(np.count_nonzero(weights)) - chosen
    complete = chosen * (chosen - 1) // 2 + chosen * others <= (count or _FEW_PAIRS)
    if complete:
        first, second = _every_pair(np.flatnonzero(focus), np.flatnonzero(~focus & (weights > 0)))
        pair_weights = weights[first] * weights[second]
    else:
        count = count or DRAWN_PAIRS
        first, second, pair_weights = _draw_pairs(weights, focus, errors, count, random)
    return Pairs(first, second, space.distances(first, second), pair_weights, complete)


def weight_of_pairs(weights: Floats) -> float:
    """The summed weight of all pairs of different rows."""
    return float(weights[1:] @ np.cumsum(weights[:-1]))


def _to_anchors(points: Floats, anchors: Ints, block: slice) -> Floats:
    origin = points[:, anchors[:1]]
    ends, rows = points[:, anchors] - origin, points[:, block] - origin
    squares = (-2 * ends.T) @ rows
    squares += np.einsum("kn,kn->n", rows, rows)
    squares += np.einsum("ka,ka->a", ends, ends)[:, None]
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def _every_pair(focus: Ints, others: Ints) -> tuple[Ints, Ints]:
    first, second = np.triu_indices(len(focus), 1)
    return (
        np.concatenate([focus[first], np.repeat(focus, len(others))]),
        np.concatenate([focus[second], np.tile(others, len(focus))]),
    )


def _draw_pairs(
    weights: Floats, focus: Bools, errors: Floats, count: int, random: np.random.Generator
) -> tuple[Ints, Ints, Floats]:
    # A row in focus pairs with any other row, and the rest only with rows in focus.
    chances = weights.sum() - weights
    chances[~focus] = weights.sum(where=focus)
    chances *= weights
    mean_error = (chances @ errors) / chances.sum()
    emphasis = errors * ((1 - _EVEN_SHARE) / mean_error if mean_error > 0 else 0)
    emphasis += _EVEN_SHARE
    chances *= emphasis
    first = draw_rows(chances, count, random)
    ends, rest = _with_partners(weights, first[focus[first]], random), first[~focus[first]]
    if len(rest):
        partners = random.permutation(draw_rows(weights * focus, len(rest), random))
        ends = np.hstack([ends, [rest, partners]])
    return ends[0], ends[1], 1 / emphasis[ends].sum(axis=0)


def _with_partners(weights: Floats, rows: Ints, random: np.random.Generator) -> Ints:
    """Each of the rows and another, (2, n), drawn by weight from a list that has it cut out."""
    totals, own = np.cumsum(weights), weights[rows]
    marks = random.random(len(rows)) * (totals[-1] - own)
    marks += own * (marks >= totals[rows] - own)
    order = np.argsort(marks)  # a search in order stays in the cache
    return np.array([rows[order], _rows_at(totals, marks[order])])


def _rows_at(totals: Floats, marks: Floats) -> Ints:
    return np.searchsorted(totals, np.minimum(marks, np.nextafter(totals[-1], 0)), side="right")
