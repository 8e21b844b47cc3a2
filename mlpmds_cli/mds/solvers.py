"""Iterate from a start to the nearest minimum of an objective."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds import lbfgs
from mlpmds_cli.mds.stress import Stress


class Layout(NamedTuple):
    """(dim, n) positions, with the loss and the pulls that the objective has exactly there."""

    positions: Floats
    loss: float
    pulls: Floats
    passes: int
    converged: bool


def solve_lbfgs(
    stress: Stress,
    start: Floats,
    shares: Floats,
    stiffness: Floats,
    tolerance: float,
    max_passes: int,
) -> Layout:
    """L-BFGS, scaled by each point's share and (dim, dim) stiffness."""
    compliance = np.linalg.inv(stiffness).transpose(1, 2, 0) / (4 * shares)

    def evaluate(positions: Floats) -> tuple[float, Floats]:
        loss, pulls = stress(positions)
        return loss, 4 * shares * pulls

    def precondition(gradient: Floats) -> Floats:
        return np.einsum("abn,bn->an", compliance, gradient)

    found = lbfgs.minimize(evaluate, start, precondition, tolerance, max_passes)
    pulls = found.gradient / (4 * shares)
    return Layout(found.x, found.value, pulls, found.passes, found.converged)


def solve_smacof(stress: Stress, start: Floats, tolerance: float, max_passes: int) -> Layout:
    """Guttman transforms. With pairs weighted by their points, each is a step against the pull."""
    layout = Layout(start, *stress(start), 1, False)
    while layout.passes < max_passes and not layout.converged:
        positions = layout.positions - layout.pulls
        loss, pulls = stress(positions)
        if loss >= layout.loss:  # only rounding can do this
            return layout._replace(passes=layout.passes + 1, converged=True)
        converged = layout.loss - loss <= tolerance * layout.loss
        layout = Layout(positions, loss, pulls, layout.passes + 1, converged)
    return layout
