"""The compiled pass over the pairs of one view's keypoints. Import this late."""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.jit import kernel

_TILE = 256
AxisRows = tuple[Floats, ...]


@kernel
def ring_stress(
    image: AxisRows, wanted: AxisRows, shifts: Ints, tiny: float, ahead: Floats, behind: Floats
) -> float:
    """Sum (d - D)^2 over the pairs (i, i + shift) round a ring of m points.

    Each axis holds the ring twice over, so that a loop runs over adjacent values. Half the gradient
    is added to `ahead` for a pair's first point and to `behind` for its second, both (q, 2 m).
    Tuples of axes, unsigned indices and the two outputs are what lets the loops be vectorised.
    """
    count, value, ratios = len(image[0]) // 2, 0.0, np.empty(_TILE)
    for start in range(0, count, _TILE):
        for shift in shifts:
            # Halfway round the ring, the second half of the pairs repeats the first.
            end = shift if 2 * shift == count else count
            size = np.uint64(max(0, min(_TILE, end - start)))
            near, far = np.uint64(start), np.uint64(start + shift)
            for i in range(size):
                have = want = 0.0
                for axis in range(len(image)):
                    have += (image[axis][near + i] - image[axis][far + i]) ** 2
                    want += (wanted[axis][near + i] - wanted[axis][far + i]) ** 2
                error = np.sqrt(have) - np.sqrt(want)
                value += error * error
                ratios[i] = error / (np.sqrt(have) + tiny)
            for axis in range(len(image)):
                places, forward, backward = image[axis], ahead[axis], behind[axis]
                for i in range(size):
                    term = ratios[i] * (places[near + i] - places[far + i])
                    forward[near + i] += term
                    backward[far + i] -= term
    return value
