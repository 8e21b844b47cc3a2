"""The compiled pass over the pairs of one view's keypoints. Import this late."""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.jit import kernel

_TILE = 256


@kernel
def ring_stress(image: Floats, wanted: Floats, shifts: Ints, tiny: float, pulls: Floats) -> float:
    """Sum the squared errors of the pairs (i, i + shift), and add half the gradient to `pulls`.

    The arrays are (q, 2 m): the ring twice over, so that each loop runs over adjacent values.
    """
    count, value = image.shape[1] // 2, 0.0
    have, want = np.empty(_TILE), np.empty(_TILE)
    for start in range(0, count, _TILE):
        for shift in shifts:
            # Halfway round the ring, the second half of the pairs repeats the first.
            size = min(_TILE, (shift if 2 * shift == count else count) - start)
            for i in range(size):
                have[i] = want[i] = 0.0
            for axis in range(len(image)):
                _add_squares(image[axis, start:], image[axis, start + shift :], have, size)
                _add_squares(wanted[axis, start:], wanted[axis, start + shift :], want, size)
            for i in range(size):
                length = np.sqrt(have[i])
                error = length - np.sqrt(want[i])
                value += error * error
                have[i] = error / (length + tiny)
            for axis in range(len(image)):
                near, far = image[axis, start:], image[axis, start + shift :]
                _add_pulls(near, far, have, pulls[axis, start:], size)
                _add_pulls(far, near, have, pulls[axis, start + shift :], size)
    return value


@kernel
def _add_squares(near: Floats, far: Floats, squares: Floats, size: int) -> None:
    for i in range(size):
        squares[i] += (near[i] - far[i]) ** 2


@kernel
def _add_pulls(own: Floats, other: Floats, strengths: Floats, pulls: Floats, size: int) -> None:
    for i in range(size):
        pulls[i] += strengths[i] * (own[i] - other[i])
