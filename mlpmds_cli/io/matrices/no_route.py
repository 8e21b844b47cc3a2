"""What routers write for a pair that they found no route for."""

import re
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.io.formats.columns import Column, to_arrow, whole
from mlpmds_cli.io.formats.numbers import matches, parse_numbers
from mlpmds_cli.io.points.marks import HUGE, INTEGER_LIMITS
from mlpmds_cli.mds.pairs import Pairs

_WORDS = r"inf|infinity|∞|no[ _]?route|unreachable|not[ _]found|zero_results"
_BLANKS = r"-+|\.|#n/a"
_NEGATIVE = (-1, -99, -999, -9999, -99999, -999999, -(2**31))
_CUSTOMARY = (999, 9999, 99999, 999999, 9999999, 32767, 65535, 86400)
# Of the largest distance: how far noise may set apart the rows of two points at one place.
_UNEQUAL = 0.1


def parse_distances(column: Column, decimal_comma: bool) -> tuple[Floats, Bools]:
    """`parse_numbers`, with NaN for a dash and infinity for a word that says there is no route."""
    values, invalid = parse_numbers(column, decimal_comma)
    if len(at := np.flatnonzero(invalid)):
        words, values = whole(column).take(to_arrow(at)), values.copy()
        marked = matches(words, _WORDS)
        values[at[marked]], invalid[at] = np.inf, ~(marked | matches(words, _BLANKS))
    return values, invalid


def no_route(values: Floats) -> Bools:
    """Which values, of any shape, are marks and no distances. A table may have several kinds."""
    marked = (values >= HUGE) | np.isin(values, _NEGATIVE)
    for mark in _CUSTOMARY:
        # Among true distances, it is known by being far more common than its neighbours.
        if (times := np.count_nonzero(found := values == mark)) > 4:
            beside = np.count_nonzero((values > mark - 5) & (values < mark + 5)) - times
            marked |= found & (times > 4 + 3 * beside)
    while _is_mark(values, top := np.max(values, where=~marked & (values > 0), initial=0)):
        marked |= values == top
    return marked


def _is_mark(values: Floats, top: Any) -> bool:
    """A customary value that stands clear of the rest, or one that several pairs share and that
    dwarfs the rest, or stands clear of many different ones."""
    below = values < top
    if not 0 < 2 * (rest := np.max(values, where=below, initial=0)) < top:
        return False
    # Routers count in tenths and thousandths too, and their numbers get rounded.
    limits = np.outer(INTEGER_LIMITS, [1, 0.1, 0.01, 0.001, 1 / 60])
    if np.isclose(limits, top, rtol=1e-6).any():
        return True
    if re.fullmatch(r"9{3,}(\.9+)?|10{6,}|32767|65535", f"{top:.15g}"):
        return True
    shared = np.count_nonzero(values == top) > 2
    return bool(shared and (top > 1000 * rest or len(np.unique(values[below][:10_000])) > 10))


def false_zeros(pairs: Pairs) -> Bools:
    """The zeros of items that are not at one place, for |d(i, k) - d(j, k)| <= d(i, j)."""
    zeros = pairs.values == 0
    if not zeros.any():
        return zeros
    graph, allowed = pairs.graph(pairs.values), _UNEQUAL * pairs.values.max()
    partners = np.arange(pairs.count)
    partners[pairs.first[zeros]] = pairs.second[zeros]
    partners[pairs.second[zeros]] = pairs.first[zeros]
    false = np.zeros(pairs.count, bool)
    for item in np.flatnonzero(partners != np.arange(pairs.count)):
        rows = [slice(*graph.indptr[each : each + 2]) for each in (item, partners[item])]
        shared = np.intersect1d(graph.indices[rows[0]], graph.indices[rows[1]], True, True)[1:]
        both = np.array([graph.data[row][at] for row, at in zip(rows, shared, strict=True)])
        gap = np.abs(both[0] - both[1]).max(initial=0)
        if gap > allowed and not (gap == 1 and not (both % 1).any()):  # whole numbers are rounded
            false[[item, partners[item]]] = True
    return zeros & (false[pairs.first] | false[pairs.second])
