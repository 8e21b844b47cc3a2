"""Max-min selection: again and again, take the point furthest from all those taken."""

from collections.abc import Sequence

import numpy as np

from mlpmds_cli.arrays import Floats, Ints

_BLOCK = 256


def spread_out(vectors: Floats, size: int, first: Sequence[int]) -> tuple[Ints, Ints]:
    """Up to `size` distinct points of (k, n) vectors, starting with those at `first`.

    Gives their indices, and for every point which of them, from 0, is nearest.
    """
    count, axis = vectors.shape[1], np.ptp(vectors, axis=1).argmax()
    order = np.argsort(vectors[axis], kind="stable")
    vectors, ranks = vectors.take(order, axis=1), np.argsort(order)
    # Each point's squared distance to its nearest, in blocks whose maxima are kept up to date.
    gaps = np.pad(np.full(count, np.inf), (0, -count % _BLOCK))
    blocks, nearest = gaps.reshape(-1, _BLOCK), np.zeros(count, np.intp)
    maxima, taken = blocks.max(axis=1), list[int]()
    while len(taken) < size and maxima[block := maxima.argmax()] > 0:
        given = len(taken) < len(first)
        new = ranks[first[len(taken)]] if given else block * _BLOCK + blocks[block].argmax()
        # Only a slab as thick as the largest gap can come nearer to the new point.
        along, reach = vectors[axis, new], np.sqrt(maxima[block])
        start = vectors[axis].searchsorted(along - reach)
        stop = vectors[axis].searchsorted(along + reach, "right")
        offsets = vectors[:, start:stop] - vectors[:, new, None]
        squares = np.einsum("kn,kn->n", offsets, offsets)
        nearer = (squares < gaps[start:stop]).nonzero()[0]
        gaps[start + nearer], nearest[start + nearer] = squares[nearer], len(taken)
        touched = slice(start // _BLOCK, stop // _BLOCK + 1)
        maxima[touched] = blocks[touched].max(axis=1)
        taken.append(new)
    return order[taken], nearest[ranks]
