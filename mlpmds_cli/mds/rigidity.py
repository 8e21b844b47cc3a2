"""Which items a set of pairs fixes, up to a rigid move of them all.

In d dimensions an item is fixed by its distances to d + 1 fixed ones, so a fixed part is grown by
trilateration. Where that stalls, a group joins it if it meets Hendrickson's (1992) conditions as a
whole: d + 1 links that share no item, and more pairs than it has freedoms. Those are necessary but
not sufficient, so a part that is small enough is then put to an exact test. Only the pattern of the
pairs counts: items are taken to be in general position.
"""

from typing import Any

import numpy as np
from scipy.sparse import diags_array, eye_array, hstack, triu
from scipy.sparse.csgraph import connected_components, maximum_bipartite_matching
from scipy.sparse.linalg import lsqr

from mlpmds_cli.arrays import Bools, Ints
from mlpmds_cli.mds.pairs import Doubt, Pairs

_MOST_SEEDS, _MOST_TESTED = 20, 2000


def find_doubts(pairs: Pairs, dim: int) -> Ints:
    """(count,) each item's `Doubt`."""
    graph = pairs.graph(np.ones(len(pairs), np.int8))
    parts = connected_components(graph, directed=False)[1]
    main = parts == np.bincount(parts).argmax()
    needed = min(dim + 1, int(main.sum()) - 1)
    core = _core(graph, main, needed)
    doubts = np.select(
        [pairs.degrees == 0, ~main, ~core], [Doubt.NO_PAIRS, Doubt.DISCONNECTED, Doubt.FEW_PAIRS]
    )
    doubts[core] = Doubt.WEAK_LINK * ~_largest_fixed(graph[core][:, core], needed)
    return doubts


def _core(graph: Any, items: Bools, needed: int) -> Bools:
    """What is left when items with too few pairs are taken away, again and again."""
    items, degrees = items.copy(), np.diff(graph.indptr)
    leaving = np.flatnonzero(items & (degrees < needed))
    while len(leaving):
        items[leaving] = False
        near, times = np.unique(graph[leaving].indices, return_counts=True)
        degrees[near] -= times
        leaving = near[items[near] & (degrees[near] < needed)]
    return items


def _largest_fixed(graph: Any, needed: int) -> Bools:
    count, degrees = graph.shape[0], np.diff(graph.indptr)
    best, untried = np.zeros(count, bool), np.argsort(degrees, kind="stable")
    for _ in range(_MOST_SEEDS):
        if len(untried) <= best.sum():
            break
        # The item with the most pairs may be the hinge between two parts.
        order, proven = _grown(graph, clique(graph, untried[len(untried) // 2], needed), needed)
        if not proven and len(order) <= _MOST_TESTED:
            order = order[_held_by_stress(graph[order][:, order], needed - 1)]
        fixed = np.isin(np.arange(count), order)
        best, untried = max(best, fixed, key=np.count_nonzero), untried[~fixed[untried]]
    return best & (best.sum() > needed)


def clique(graph: Any, item: int, size: int) -> Ints:
    """Up to `size` items, from this one on, of which every two are a pair."""
    members, common = [item], graph[[item]].indices
    while len(members) < size and len(common):
        members.append(common[graph[common][:, common].sum(axis=1).argmax()])
        common = np.intersect1d(common, graph[members[-1:]].indices)
    return np.array(members)


def _grown(graph: Any, joining: Ints, needed: int) -> tuple[Ints, bool]:
    """The items in the order in which they join, and whether trilateration alone took them in."""
    fixed, links = np.zeros(graph.shape[0], bool), np.zeros(graph.shape[0], int)
    waves, proven = [], True
    while len(joining):
        waves.append(joining)
        fixed[joining] = True
        near, times = np.unique(graph[joining].indices, return_counts=True)
        links[near] += times
        joining = near[~fixed[near] & (links[near] >= needed)]
        if not len(joining) and not fixed.all():
            joining = _held_as_groups(graph, fixed, links, needed)
            proven = proven and not len(joining)
    return np.concatenate(waves), proven


def _held_by_stress(graph: Any, dim: int) -> Bools:
    """The items that are fixed against the first d + 1, by Connelly's (2005) test.

    Take random positions, and random tensions on the pairs that balance at every item. Every layout
    with the same distances is in the kernel of their Laplacian, where fixed items move affinely.
    """
    random, count = np.random.default_rng(0), graph.shape[0]
    (first, second), points = triu(graph).coords, random.normal(size=(count, dim))
    ends = eye_array(count, format="csr")
    incidence, gaps = ends[first] - ends[second], points[first] - points[second]
    rigidity = hstack([diags_array(gap) @ incidence for gap in gaps.T])
    tensions = random.normal(size=len(first))
    tensions -= rigidity @ lsqr(rigidity, tensions, atol=1e-14, btol=0, iter_lim=20 * count)[0]
    values, vectors = np.linalg.eigh((incidence.T @ diags_array(tensions) @ incidence).toarray())
    kernel, affine = vectors[:, np.abs(values) < 1e-9], np.c_[points, np.ones(count)]
    motion = np.linalg.lstsq(affine[: dim + 1], kernel[: dim + 1])[0]
    return np.linalg.norm(kernel - affine @ motion, axis=1) < 1e-5


def _held_as_groups(graph: Any, fixed: Bools, links: Ints, needed: int) -> Ints:
    """The best linked items of each connected group of the others that the fixed ones hold."""
    rest, dim, size = np.flatnonzero(~fixed), needed - 1, int(fixed.sum())
    within = graph[rest][:, rest]
    groups = connected_components(within, directed=False)[1]
    # While the fixed part is smaller than a simplex, a group can also turn round it.
    turns = max(dim - size, 0) * (dim - size + 1) // 2
    spare = np.bincount(groups, links[rest] + np.diff(within.indptr) / 2 - dim) + turns
    joining = [rest[:0]]
    for group in np.flatnonzero((spare > 0) & (np.bincount(groups, links[rest]) > 0)):
        members = rest[groups == group]
        apart = np.count_nonzero(maximum_bipartite_matching(graph[members][:, fixed]) >= 0)
        free_to_swing = size > needed and links[members].sum() <= dim * needed // 2
        if apart >= min(needed, size) and not free_to_swing:
            joining.append(members[links[members] >= min(links[members].max(), 2)])
    return np.concatenate(joining)
