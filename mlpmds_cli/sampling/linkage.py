"""The groups that chains of short steps connect: DBSCAN's clusters when `min_samples` is 1.

No list of neighbours is ever made. Boxes of a k-d tree are compared instead, and two boxes that
are too far apart, or already in one group, are passed over whole. So a crowd costs no more than
as many scattered points.
"""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.jit import allow_in_kernels, kernel

_LEAF = 24
# A split halves a box's longest side, so float64 runs out of digits long before this depth.
_DEEPEST = 8192


class Tree(NamedTuple):
    """(n, 3) `points`, which are the input's at `order`, and the nodes over them.

    A node holds the points from `spans[node, 0]` up to `spans[node, 1]`, between the corners
    `boxes[node, 0]` and `boxes[node, 1]`. Its children are `lefts[node]`, if not 0, and the next.
    """

    points: Floats
    order: Ints
    spans: Ints
    boxes: Floats
    lefts: Ints


def build_tree(vectors: Floats) -> Tree:
    """The tree of (3, n) vectors."""
    count = vectors.shape[1]
    points, order, room = np.array(vectors.T, order="C"), np.arange(count), count // 4 + 1
    while True:
        nodes = np.empty((room, 2), np.intp), np.empty((room, 2, 3)), np.zeros(room, np.intp)
        if used := _grow(Tree(points, order, *nodes)):
            spans, boxes, lefts = nodes
            return Tree(points, order, spans[:used], boxes[:used], lefts[:used])
        room *= 2


def link(tree: Tree, step: float) -> Ints:
    """For each of the tree's points, a group from 0; points at most `step` apart share one."""
    roots = np.arange(len(tree.points))
    whole, pending = np.zeros(len(tree.lefts), bool), np.empty((_DEEPEST, 2), np.intp)
    _link(tree, step * step, roots, whole, pending)
    return (np.cumsum(roots == np.arange(len(roots))) - 1)[roots]


@kernel
def _grow(tree: Tree) -> int:
    """Fill the nodes and reorder the points. Gives the nodes used, or 0 if there is no room."""
    tree.spans[0, 0], tree.spans[0, 1] = 0, len(tree.points)
    node, used = 0, 1
    while node < used:
        start, stop = tree.spans[node, 0], tree.spans[node, 1]
        axis = _enclose(tree, node)
        low, high = tree.boxes[node, 0, axis], tree.boxes[node, 1, axis]
        if stop - start > _LEAF and low < high:
            if used + 2 > len(tree.lefts):
                return 0
            middle = (low + high) / 2
            cut = _split(tree, start, stop, axis, middle if middle < high else low)
            tree.spans[used, 0], tree.spans[used, 1] = start, cut
            tree.spans[used + 1, 0], tree.spans[used + 1, 1] = cut, stop
            tree.lefts[node] = used
            used += 2
        node += 1
    return used


def _enclose(tree: Tree, node: int) -> int:
    """Set a node's box, and give the axis of its longest side."""
    points, box = tree.points, tree.boxes[node]
    west = south = bottom = np.inf
    east = north = top = -np.inf
    for i in range(tree.spans[node, 0], tree.spans[node, 1]):
        west, east = min(west, points[i, 0]), max(east, points[i, 0])
        south, north = min(south, points[i, 1]), max(north, points[i, 1])
        bottom, top = min(bottom, points[i, 2]), max(top, points[i, 2])
    box[0, 0], box[0, 1], box[0, 2] = west, south, bottom
    box[1, 0], box[1, 1], box[1, 2] = east, north, top
    if top - bottom > max(east - west, north - south):
        return 2
    return int(north - south > east - west)


def _split(tree: Tree, start: int, stop: int, axis: int, middle: float) -> int:
    """Move the points up to `middle` to the front, and give where the rest begin."""
    points, order, cut = tree.points, tree.order, start
    for i in range(start, stop):
        # Swapping every point is faster than a branch that cannot be predicted.
        below = points[i, axis] <= middle
        order[i], order[cut] = order[cut], order[i]
        for k in range(3):
            points[i, k], points[cut, k] = points[cut, k], points[i, k]
        cut += below
    return cut


@kernel
def _link(tree: Tree, limit: float, roots: Ints, whole: Bools, pending: Ints) -> None:
    """Leave in `roots` the first point of each point's group; `limit` is the step squared.

    Nodes are finished from the leaves up. `whole` marks those whose points are in one group.
    """
    for node in range(len(whole) - 1, -1, -1):
        left = tree.lefts[node]
        if left:
            _link_children(tree, left, limit, roots, whole, pending)
            whole[node] = _joined(tree, left, left + 1, roots, whole)
        else:
            whole[node] = _link_inside(tree, node, limit, roots)
    for i in range(len(roots)):
        roots[i] = roots[roots[i]]


def _link_inside(tree: Tree, leaf: int, limit: float, roots: Ints) -> bool:
    """Join the near points of a leaf, and say whether that leaves one group."""
    start, stop = tree.spans[leaf, 0], tree.spans[leaf, 1]
    if _diagonal(tree, leaf) <= limit:
        for i in range(start, stop):
            roots[i] = start
        return True
    groups = stop - start
    for i in range(start, stop):
        for j in range(i + 1, stop):
            if groups > 1 and _square(tree.points, i, j) <= limit:
                groups -= _join(roots, i, j)
    return groups == 1


def _link_children(
    tree: Tree, left: int, limit: float, roots: Ints, whole: Bools, pending: Ints
) -> None:
    """Join the near points of a node and its sibling. `pending` is a stack of pairs of nodes."""
    pending[0, 0], pending[0, 1], waiting = left, left + 1, 1
    while waiting:
        waiting -= 1
        one, other = pending[waiting, 0], pending[waiting, 1]
        if _gap(tree, one, other) > limit or _joined(tree, one, other, roots, whole):
            continue
        wider = _diagonal(tree, other) > _diagonal(tree, one)
        if tree.lefts[other] and (wider or not tree.lefts[one]):
            one, other = other, one
        if not tree.lefts[one]:
            _link_leaves(tree, one, other, limit, roots, whole[one] and whole[other])
            continue
        for child in range(tree.lefts[one], tree.lefts[one] + 2):
            pending[waiting, 0], pending[waiting, 1] = child, other
            waiting += 1


def _link_leaves(
    tree: Tree, one: int, other: int, limit: float, roots: Ints, one_is_enough: bool
) -> None:
    # A leaf is longer than `_LEAF` only where all its points are equal.
    first, second = tree.spans[one, 0], tree.spans[other, 0]
    for i in range(first, min(tree.spans[one, 1], first + _LEAF)):
        for j in range(second, min(tree.spans[other, 1], second + _LEAF)):
            if _square(tree.points, i, j) <= limit:
                _join(roots, i, j)
                if one_is_enough:
                    return


def _square(points: Floats, i: int, j: int) -> float:
    x, y, z = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
    return x * x + y * y + z * z


def _diagonal(tree: Tree, node: int) -> float:
    """The squared diagonal of a box."""
    total = 0.0
    for k in range(3):
        total += (tree.boxes[node, 1, k] - tree.boxes[node, 0, k]) ** 2
    return total


def _gap(tree: Tree, one: int, other: int) -> float:
    """The squared distance between two boxes."""
    boxes, total = tree.boxes, 0.0
    for k in range(3):
        apart = max(boxes[one, 0, k] - boxes[other, 1, k], boxes[other, 0, k] - boxes[one, 1, k])
        total += max(apart, 0.0) ** 2
    return total


def _joined(tree: Tree, one: int, other: int, roots: Ints, whole: Bools) -> bool:
    """Whether all points of two nodes are known to be in one group."""
    if not (whole[one] and whole[other]):
        return False
    return _root(roots, tree.spans[one, 0]) == _root(roots, tree.spans[other, 0])


def _root(roots: Ints, i: int) -> int:
    while roots[i] != i:
        roots[i] = roots[roots[i]]
        i = roots[i]
    return i


def _join(roots: Ints, i: int, j: int) -> bool:
    """Put two points in one group, under its first point; say whether they were in two."""
    i, j = _root(roots, i), _root(roots, j)
    roots[max(i, j)] = min(i, j)
    return i != j


allow_in_kernels(_enclose, _split, _link_inside, _link_children, _link_leaves)
allow_in_kernels(_square, _diagonal, _gap, _joined, _root, _join)
