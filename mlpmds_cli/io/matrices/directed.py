"""Distances as they were measured, each way, and the one distance of a pair that MDS needs."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, sum_by
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.io.matrices.distances import check_labels, complete_triangle
from mlpmds_cli.io.matrices.labels import LabelledMatrix
from mlpmds_cli.io.matrices.no_route import false_zeros, no_route
from mlpmds_cli.io.multiview.id_tables import merge_ids, numbered
from mlpmds_cli.mds.pairs import Pairs
from mlpmds_cli.units import format_names

log = logging.getLogger(__name__)

_MARKS_NAMED = 5


class Asymmetry(NamedTuple):
    """Over the `pairs` that were given both ways: |there - back| over their mean, on average; and
    the largest |there - back|, and whose it is."""

    pairs: int
    mean_relative: float
    largest: float
    largest_between: tuple[str, str]


class TableFacts(NamedTuple):
    """What was read. `no_route` counts the values that were marks, and so taken as missing.

    `no_route_values` are the different finite ones among them.
    """

    items: int
    pairs: int
    missing_pairs: int
    no_route: int
    asymmetry: Asymmetry | None
    unit: str
    no_route_values: list[float]


@dataclass(frozen=True)
class DistanceTable:
    """The `pairs` of the items with these `ids`, from the file called `name`.

    Unless it is `labelled`, the ids only count its rows.
    """

    name: str
    ids: list[str]
    pairs: Pairs
    facts: TableFacts
    labelled: bool = True

    def check_rows(self, count: int, places: str) -> None:
        """A matrix without labels needs one row of the places for each of its own."""
        if count != len(self.ids):
            raise MlpmdsError(
                f"{self.name} is a matrix of {len(self.ids):,} rows without labels, and {places} "
                f"has {'more' if count > len(self.ids) else f'{count:,}'}; label the matrix with "
                "ids, or give just its places, in its order, and project the others afterwards"
            )

    def known(self, located: Bools) -> Bools:
        """Which items there is to learn from: the `located` ones that have a pair among those."""
        known = located.copy()
        known[located] = self.pairs.among(located).degrees > 0
        if not known.any():
            raise MlpmdsError(f"no pair in {self.name} is of two rows with coordinates")
        for left, reason in (~located, "no coordinates"), (located & ~known, "no distance"):
            if names := [repr(self.ids[at]) for at in np.flatnonzero(left)]:
                log.warning("Learned nothing from %s, with %s.", format_names(names), reason)
        return known


class Entries(NamedTuple):
    """Rows of a long table: the numbers of two ids, a distance or NaN, and any weight."""

    origins: Ints
    destinations: Ints
    values: Floats
    weights: Floats | None = None


class _BothWays(NamedTuple):
    """Pairs with (2, m) values, there and back, and their weights; NaN where one is not given."""

    first: Ints
    second: Ints
    values: Floats
    weights: Floats | None


def from_matrix(matrix: LabelledMatrix, name: str) -> DistanceTable:
    """Rows are origins, and columns destinations."""
    values, count = matrix.distances, len(matrix.distances)
    if matrix.labels and matrix.destinations:
        ids, (rows, columns) = merge_ids([matrix.labels, matrix.destinations])
        entries = Entries(rows.repeat(len(columns)), np.tile(columns, count), values.ravel())
        return from_entries(entries, ids, name, "")
    check_labels(matrix.labels, count, name)
    ids, upper = matrix.labels or numbered(count), ~np.tri(count, dtype=bool)
    own, labelled = values.diagonal().copy(), matrix.labels is not None
    np.fill_diagonal(values, 0)
    for side in upper, upper.T:
        if not np.any(values, where=side) and np.any(values, where=side.T):
            values[side] = np.nan  # as `np.triu` and `np.tril` leave it
    complete_triangle(values)
    marks = _blank_marks(values)
    for row, column in np.argwhere(values < 0)[:1]:
        raise _negative(name, ids[row], ids[column], values[row, column])
    _check_own(own, values, name)
    numbers = np.broadcast_to(np.arange(count, dtype=np.int32), values.shape)
    both = np.empty((2, count * (count - 1) // 2))
    both[0], both[1] = values[upper], values.T[upper]
    del matrix, values
    table = _averaged(_BothWays(numbers.T[upper], numbers[upper], both, None), ids, name, "", marks)
    return replace(table, labelled=labelled)


def from_entries(entries: Entries, ids: list[str], name: str, unit: str) -> DistanceTable:
    """A pair that is given more than once in one direction has the mean of its values."""
    origins, destinations, given, weights = entries
    values = np.where(origins == destinations, np.nan, given)
    marks = _blank_marks(values)
    for row in np.flatnonzero(values < 0)[:1]:
        raise _negative(name, ids[origins[row]], ids[destinations[row]], values[row])
    _check_own(given[origins == destinations], values, name)
    kept = ~np.isnan(values) & (weights is None or weights > 0)
    origins, destinations, values = origins[kept], destinations[kept], values[kept]
    keys = np.minimum(origins, destinations) * len(ids) + np.maximum(origins, destinations)
    keys, pair = np.unique(keys, return_inverse=True)
    cells = pair + len(keys) * (origins > destinations)

    def total(of: Floats | None) -> Floats:
        return sum_by(cells, of, 2 * len(keys)).reshape(2, -1)

    with np.errstate(invalid="ignore"):
        if weights is None:
            means = total(values) / total(None)
        else:
            means = total(values * weights[kept]) / total(weights[kept])
            weights = total(weights[kept]) / total(None)
    first, second = (each.astype(np.int32) for each in np.divmod(keys, len(ids)))
    return _averaged(_BothWays(first, second, means, weights), ids, name, unit, marks)


def _blank_marks(values: Floats) -> Floats:
    """Take the marks for no route out, and give them."""
    marks = values[marked := no_route(values)]
    values[marked] = np.nan
    return marks


def _negative(name: str, origin: str, destination: str, value: float) -> MlpmdsError:
    return MlpmdsError(
        f"{name}: {origin!r} to {destination!r} is {value:.10g}; a distance is not negative, so "
        "mend it or leave it blank"
    )


def _check_own(own: Floats, others: Floats, name: str) -> None:
    """Routers give a zone some time to itself. Only similarities are largest there."""
    own, given = own[~np.isnan(own) & ~no_route(own)], others > 0
    if len(own) and given.any() and np.median(own) > np.mean(others, where=given):
        raise MlpmdsError(
            f"{name}: items are further from themselves ({np.median(own):.6g}) than from others; "
            "if these are similarities, turn them into distances"
        )


def _averaged(
    ways: _BothWays, ids: list[str], name: str, unit: str, marks: Floats
) -> DistanceTable:
    first, second, values, weights = ways
    # A zero one way, beside a distance the other way, is no route.
    one_way = (values == 0) & (values[::-1] > 0)
    values[one_way] = np.nan
    asymmetry, given = _asymmetry(ways, ids), ~np.isnan(values)
    np.copyto(values, values[::-1], where=~given)
    if weights is None:
        means, weights = values.mean(axis=0), np.broadcast_to(1.0, len(first))
    else:
        weights = np.where(given, weights, weights[::-1])
        means, weights = np.average(values, 0, weights), weights.mean(axis=0)
    pairs = Pairs(len(ids), first, second, means, weights).where(given[0] | given[1])
    false = false_zeros(pairs)
    zeros = int(one_way.sum())
    zeros += int(given[:, np.flatnonzero(given[0] | given[1])[false]].sum() if false.any() else 0)
    if not len(pairs := pairs.where(~false)):
        raise MlpmdsError(f"{name} has no distance between two different items")
    kinds = [0.0] * bool(zeros) + np.unique(marks[np.isfinite(marks)])[:_MARKS_NAMED].tolist()
    facts = TableFacts(
        len(ids), len(pairs), pairs.missing, len(marks) + zeros, asymmetry, unit, kinds
    )
    return DistanceTable(name, ids, pairs, facts)


def _asymmetry(ways: _BothWays, ids: list[str]) -> Asymmetry | None:
    there, back = ways.values
    gaps = np.abs(there - back)
    if not (differ := gaps > 1e-6 * there).any():  # less is rounding
        return None
    count, worst = int(np.count_nonzero(gaps >= 0)), np.nanargmax(gaps)
    mean = np.sum(2 * gaps[differ] / (there[differ] + back[differ])) / count
    between = ids[ways.first[worst]], ids[ways.second[worst]]
    return Asymmetry(count, float(mean), float(gaps[worst]), between)
