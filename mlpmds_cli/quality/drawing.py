"""The bounded draw of a map's rows that `eval` scores, in two passes over any number of them.

The first draws rows by weight. If it has to drop some, the second checks every row against anchors
from the first, and draws again, the worse rows with the greater chance.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.quality.neighbours import NeighbourSearch
from mlpmds_cli.quality.pairs import Anchors, gains
from mlpmds_cli.quality.rows import RowBatch, RowStream, ScoredRows
from mlpmds_cli.quality.truth import GroundTruth
from mlpmds_cli.sampling.priority import PriorityDraw
from mlpmds_cli.threads import ordered_map

KEPT_ROWS = 1 << 18
# Wide tables of features keep fewer, but enough for all the pairs that can be asked for.
_KEPT_NUMBERS, _FEWEST_KEPT = 1 << 22, 5000
# Few, as every row meets them. The rows that are kept meet more before pairs are chosen.
_ANCHORS = 4


def room_for(axes: int, pairs: int | None = None) -> int:
    """How many rows of so many coordinates to keep. More pairs need more rows to be of use."""
    more = max(1, (pairs or 0) / KEPT_ROWS / 2)
    return int(more * min(KEPT_ROWS, max(_KEPT_NUMBERS // max(axes, 1), _FEWEST_KEPT)))


class WeightDraw:
    """The first pass: rows by weight within strata, and how many in each have a weight."""

    def __init__(self, pairs: int | None, seed: int, strata: int = 2) -> None:
        self._pairs, self.counts = pairs, np.zeros(strata, int)
        random = np.random.default_rng([seed, int.from_bytes(b"weight")])
        self._draw = PriorityDraw[RowBatch](KEPT_ROWS, random, strata)

    def add(self, batch: RowBatch, strata: Ints | None = None) -> None:
        """Unless others are given, the strata are outside the domain (0) and in it (1)."""
        strata = batch.in_domain.view(np.uint8) if strata is None else strata
        self.counts += np.bincount(strata[batch.weights > 0], minlength=len(self.counts))
        self._draw.room = room_for(len(batch.coordinates), self._pairs)
        self._draw.add(batch, batch.weights, strata)

    @property
    def seen(self) -> int:
        return self._draw.seen

    def kept(self) -> RowBatch:
        return self._draw.kept()[0]

    def rows(self, truth: GroundTruth, stream: RowStream) -> ScoredRows:
        """The kept rows, with the `truth` of those, and the `stream` if it has more."""
        batch, stands_for = self._draw.kept()
        more = stream if self.seen > len(stands_for) else None
        return ScoredRows(truth, batch, stands_for, self.counts, more)


def draw_by_error(
    rows: ScoredRows, random: np.random.Generator, search: NeighbourSearch | None = None
) -> ScoredRows:
    """The second pass, if the rows are not all. It shows every row to the `search` too."""
    if (stream := rows.stream) is None:
        return rows
    truth, anchors = rows.truth, Anchors(rows, random, _ANCHORS)
    gain = gains(rows.weights, anchors.own_errors, (~rows.in_domain, rows.in_domain))
    draw = PriorityDraw[RowBatch](len(rows.weights), random, strata=2)

    def check(batch: RowBatch) -> tuple[RowBatch, Floats, RowBatch | None]:
        points = truth.points_of(batch.coordinates)
        sizes = anchors.errors(points, batch.positions) * gain.take(batch.in_domain.view(np.uint8))
        near = search.candidates(batch, points) if search else None
        return batch, (sizes + 1) * batch.weights, near

    def candidates() -> Iterator[RowBatch]:
        for batch, sizes, near in ordered_map(check, stream(), truth.jobs):
            draw.add(batch, sizes, batch.in_domain.view(np.uint8))
            if near is not None:
                yield near

    (search.look_among if search else list)(candidates())
    batch, stands_for = draw.kept()
    return replace(rows, truth=truth.of(batch.coordinates), batch=batch, stands_for=stands_for)
