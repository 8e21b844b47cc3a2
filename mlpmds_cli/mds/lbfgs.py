"""Limited-memory BFGS with a preconditioner.

SciPy's takes no preconditioner, and importing it costs more than a whole default solve.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats

_MEMORY = 12
_TRIALS = 6


class Minimum(NamedTuple):
    """`value` and `gradient` are those at `x`; not `converged` means the `passes` ran out."""

    x: Floats
    value: float
    passes: int
    converged: bool
    gradient: Floats


def minimize(
    evaluate: Callable[[Floats], tuple[float, Floats]],
    x: Floats,
    precondition: Callable[[Floats], Floats] = lambda gradient: gradient,
    tolerance: float = 1e-7,
    max_passes: int = 300,
    enough: float = 0.0,
) -> Minimum:
    """Minimise from `x`, of any shape; `evaluate` gives the value and the gradient.

    `precondition` applies an estimate of the inverse Hessian, and so sets the first step. The
    search ends when the value is down to `enough`, when two steps running each gain less than
    `tolerance` of it, or when rounding leaves no step that gains.
    """
    value, gradient = evaluate(x)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    passes, small_gains = 1, 0
    while value > enough and small_gains < 2:
        step = -_inverse_hessian_times(gradient, history, precondition)
        for _ in range(_TRIALS):
            if passes >= max_passes:
                return Minimum(x, value, passes, False, gradient)
            slope = float(np.vdot(gradient, step))
            new_value, new_gradient = evaluate(x + step)
            passes += 1
            if new_value <= value + 1e-4 * min(slope, 0):
                break
            if -slope <= tolerance * value:
                return Minimum(x, value, passes, True, gradient)
            # Go to the lowest point of the parabola through what is known.
            step = step * np.fmin(0.5, np.fmax(0.02, -slope / (2 * (new_value - value - slope))))
        else:
            break
        change = new_gradient - gradient
        if np.vdot(step, change) > 0:
            history.append((step, change))
        small_gains = small_gains + 1 if value - new_value <= tolerance * value else 0
        x, value, gradient = x + step, new_value, new_gradient
    return Minimum(x, value, passes, True, gradient)


def _inverse_hessian_times(
    gradient: Floats,
    history: deque[tuple[Floats, Floats]],
    precondition: Callable[[Floats], Floats],
) -> Floats:
    """Nocedal's two-loop recursion."""
    factors = []
    for step, change in reversed(history):
        factors.append(np.vdot(step, gradient) / np.vdot(step, change))
        gradient = gradient - factors[-1] * change
    direction = precondition(gradient)
    if history:
        step, change = history[-1]
        direction = direction * (np.vdot(step, change) / np.vdot(change, precondition(change)))
    for (step, change), factor in zip(history, reversed(factors), strict=True):
        direction = direction + step * (factor - np.vdot(change, direction) / np.vdot(step, change))
    return direction
