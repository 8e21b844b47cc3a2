"""Iterate from a start to the nearest minimum of an objective."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds import lbfgs
from mlpmds_cli.mds.loss import Loss


class Layout(NamedTuple):
    """(dim, n) positions, with the loss and the gradients that a `Loss` gives exactly there."""

    positions: Floats
    loss: float
    gradients: Floats
    passes: int
    converged: bool


def _lbfgs(
    loss: Loss, start: Floats, weights: Floats, hessians: Floats, tolerance: float, max_passes: int
) -> Layout:
    """L-BFGS, preconditioned by each point's own block of the Hessian, 4 w_i H_i."""
    inverses = np.linalg.inv(hessians).transpose(1, 2, 0) / (4 * weights)

    def evaluate(positions: Floats) -> tuple[float, Floats]:
        value, gradients = loss(positions)
        return value, 4 * weights * gradients

    def precondition(gradient: Floats) -> Floats:
        return np.einsum("abn,bn->an", inverses, gradient)

    found = lbfgs.minimize(evaluate, start, precondition, tolerance, max_passes)
    gradients = found.gradient / (4 * weights)
    return Layout(found.x, found.value, gradients, found.passes, found.converged)


def _smacof(
    loss: Loss, start: Floats, weights: Floats, hessians: Floats, tolerance: float, max_passes: int
) -> Layout:
    """Guttman transforms. With pairs weighted by their points, each is x_i <- x_i - g_i."""
    layout = Layout(start, *loss(start), 1, False)
    while layout.passes < max_passes and not layout.converged:
        positions = layout.positions - layout.gradients
        value, gradients = loss(positions)
        if value >= layout.loss:  # only rounding can do this
            return layout._replace(passes=layout.passes + 1, converged=True)
        converged = layout.loss - value <= tolerance / 10 * layout.loss
        layout = Layout(positions, value, gradients, layout.passes + 1, converged)
    return layout


ITERATIONS = {"lbfgs": _lbfgs, "smacof": _smacof}
