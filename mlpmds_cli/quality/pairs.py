"""Which pairs of rows to score.

A few badly placed rows can hold most of a map's squared error, and uniform pairs would miss them
without any sign of it. So every row is first checked against a few anchors, rows that look worse
are drawn more often, and each pair's weight undoes that preference (importance sampling).
"""

from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.quality.lottery import Lottery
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


def row_errors(
    space: Space, positions: Floats, rows: Lottery, random: np.random.Generator
) -> Floats:
    """For every row, a rough sum of the squared errors of its distances to a few drawn rows."""
    errors, anchors = np.empty(positions.shape[1]), rows.draw(_ANCHORS, random)

    def check(block: slice) -> None:
        gaps = space.roughly(_to_anchors(space.points, anchors, block))
        gaps -= _to_anchors(positions, anchors, block)
        errors[block] = np.einsum("an,an->n", gaps, gaps)

    list(ordered_map(check, blocks(len(errors), 1 << 13), space.jobs))
    return errors


def choose_pairs(
    space: Space,
    rows: Lottery,
    errors: Floats,
    count: int | None,
    random: np.random.Generator,
    focus: Lottery | None = None,
) -> Pairs:
    """All pairs of the rows, or `count` that stand for them; `errors` are `row_errors`.

    A pair counts as the product of its rows' weights. With a `focus`, which has the same weights
    for some rows and none for the rest, only pairs with one of those rows are taken.
    """
    focus = focus or rows
    possible = focus.size * (focus.size - 1) // 2 + focus.size * (rows.size - focus.size)
    complete = possible <= (count or _FEW_PAIRS)
    if complete:
        others = np.flatnonzero(rows.weights > focus.weights)
        ends = _every_pair(np.flatnonzero(focus.weights), others)
        weights = rows.weights[ends].prod(axis=0)
    else:
        ends, weights = _draw_pairs(rows, focus, errors, count or DRAWN_PAIRS, random)
    return Pairs(ends[0], ends[1], space.distances(*ends), weights, complete)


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


def _draw_pairs(
    rows: Lottery, focus: Lottery, errors: Floats, count: int, random: np.random.Generator
) -> tuple[Ints, Floats]:
    # A row in focus pairs with any other row, and the rest only with rows in focus.
    chances = rows.totals[-1] - rows.weights
    chances[focus.weights == 0] = focus.totals[-1]
    chances *= rows.weights
    mean_error = (chances @ errors) / chances.sum()

    def emphasis(chosen: Any) -> Floats:
        return _EVEN_SHARE + errors[chosen] * ((1 - _EVEN_SHARE) / (mean_error or 1))

    for block in blocks(len(chances)):
        chances[block] *= emphasis(block)
    first = Lottery(chances).draw(count, random)
    in_focus = focus.weights[first] > 0
    rest = first[~in_focus]
    partners = random.permutation(focus.draw(len(rest), random))
    ends = np.hstack([rows.with_partners(first[in_focus], random), [rest, partners]])
    return ends, 1 / emphasis(ends).sum(axis=0)
