"""Straight lines that stand in, with a small weight, for the pairs that a table lacks.

Pairs that all start at a few depots, or all stay within groups, leave the rest of the map free.
"""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.mds.pairs import Pairs
from mlpmds_cli.quality.measured import best_factor, geodesics_of

_TIES_A_PLACE, _MOST_TIES = 20, 200_000


def groups_of(pairs: Pairs) -> Ints:
    """Each place's group. No chain of pairs leads from one group to another."""
    if pairs.missing < pairs.count - 1:  # too few to cut a place off
        return np.zeros(pairs.count, int)
    from scipy.sparse.csgraph import connected_components

    return connected_components(pairs.graph(np.ones(len(pairs), np.int8)), directed=False)[1]


def is_sparse(pairs: Pairs) -> bool:
    return 2 * pairs.missing > len(pairs)


def tied(pairs: Pairs, places: Floats, strength: float, seed: int) -> Pairs:
    """With random missing pairs at scaled geodesics, of up to `strength` times the given weight.

    Unless the table is sparse, only pairs between groups are added.
    """
    groups, count = groups_of(pairs), pairs.count
    if not (is_sparse(pairs) or groups.any()):
        return pairs
    size = min(_TIES_A_PLACE * count, _MOST_TIES)
    first, second = np.sort(np.random.default_rng(seed).integers(count, size=(2, size)), axis=0)
    wanted = first != second if is_sparse(pairs) else groups[first] != groups[second]
    given = pairs.first.astype(np.int64) * count + pairs.second
    first, second = np.divmod(np.setdiff1d((first * count + second)[wanted], given), count)
    weights = np.full(len(first), strength * pairs.weights.sum() / size)
    factor = best_factor(pairs, geodesics_of(pairs, places))
    values = factor * geodesics_of(Pairs(count, first, second, weights, weights), places)
    return Pairs(
        count,
        np.concatenate([pairs.first, first], dtype=pairs.first.dtype),
        np.concatenate([pairs.second, second], dtype=pairs.second.dtype),
        np.concatenate([pairs.values, values]),
        np.concatenate([pairs.weights, weights]),
    )
