"""An objective and its gradient, summed over given pairs: L = sum_p w_p r(m_p, d_p)²."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.kernels import pair_kernel
from mlpmds_cli.mds.objectives import STRESS, Objective
from mlpmds_cli.mds.pairs import Pairs


class PairLoss:
    """Called with (dim, n) positions, it gives L and dL/dx. Distances under `epsilon` fade out."""

    def __init__(self, pairs: Pairs, objective: Objective, epsilon: float) -> None:
        self.pairs = replace(pairs, weights=pairs.weights / pairs.weights.sum())
        self._residual, self._epsilon = objective.residual, epsilon

    def __call__(self, positions: Floats) -> tuple[float, Floats]:
        return self._against(self.pairs.values, positions)

    def stiffness(self) -> Floats:
        """w (dr/dm)² of each pair, where the map is right."""
        true = self.pairs.values
        return self.pairs.weights * self._residual(true, true, self._epsilon)[1] ** 2

    def _against(self, targets: Floats, positions: Floats) -> tuple[float, Floats]:
        pairs, points = self.pairs, np.ascontiguousarray(positions.T, np.float64)
        gradient = np.zeros_like(points)
        value = pair_kernel(self._residual)(
            points, pairs.first, pairs.second, targets, pairs.weights, self._epsilon, gradient
        )
        return value, gradient.T


class Line(NamedTuple):
    """The map's distances stand for f(d) = alpha + beta d."""

    alpha: float = 0.0
    beta: float = 1.0


class IntervalLoss(PairLoss):
    """Equation 1 of Mademlis et al.: sum w (m - alpha - beta d)², at the best alpha and beta.

    A map of one point would fit f = 0, so f has the mean square of d; it also rises with d and is
    never negative. Being the best line, it adds nothing to the gradient.
    """

    def __init__(self, pairs: Pairs, objective: Objective, epsilon: float) -> None:
        weights = PairLoss(pairs, objective, epsilon).stiffness()
        super().__init__(replace(pairs, weights=weights), STRESS, epsilon)

    def __call__(self, positions: Floats) -> tuple[float, Floats]:
        alpha, beta = self.line(positions)
        return self._against(alpha + beta * self.pairs.values, positions)

    def line(self, positions: Floats) -> Line:
        from scipy.optimize import nnls

        true, roots = self.pairs.values, np.sqrt(self.pairs.weights)
        terms = np.array([roots, roots * (true - true.min())]).T
        fitted = nnls(terms, roots * self.pairs.lengths(positions))[0]
        least, beta = fitted * np.linalg.norm(roots * true) / (np.linalg.norm(terms @ fitted) or 1)
        return Line(float(least - beta * true.min()), float(beta))
