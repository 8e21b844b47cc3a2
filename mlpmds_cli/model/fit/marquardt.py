"""Fit a small network by Levenberg-Marquardt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.network import Network

_TRIALS, _ACTIVE_SETS = 8, 8
# A unit steeper than this is a step.
_STEEPEST = 1e8
# After this many steps, one that gains less than this share of the cost is the last.
_PATIENCE, _LEAST_GAIN = 8, 0.005


class Term(Protocol):
    """A sum of squares that a fit minimises."""

    def cost(self, network: Network) -> float: ...

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        """The Gauss-Newton matrix in the network's weights, and half the gradient."""


class Bound(Protocol):
    """A sum of the squares of those residuals that are above zero."""

    def cost(self, network: Network) -> float: ...

    def linearised(self, network: Network, overshot: Network | None) -> tuple[Floats, Floats]:
        """The (weights, n) derivative of the residuals that may get above zero, and those.

        They include the ones that did in `overshot`, the end of a step that was taken back.
        """


@dataclass(frozen=True)
class Targets:
    """(P, n) inputs should give (dim, n) outputs; `roots`, (dim, dim, n), weigh each residual.

    A cost of `enough` is too small to work on. `ridge` is the cost of a squared output weight.
    A new unit is at least `gentleness` times as wide as the residual that it is for: a narrower one
    would fold the map.
    """

    inputs: Floats
    outputs: Floats
    roots: Floats
    enough: float
    ridge: float
    gentleness: float

    def _weigh(self, residuals: Floats) -> Floats:
        return np.einsum("abn,bn->an", self.roots, residuals).ravel()

    def cost(self, network: Network) -> float:
        return float(np.sum(self._weigh(network.signals(self.inputs)[-1] - self.outputs) ** 2))

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        signals = network.signals(self.inputs)
        flat = network.weight_jacobian(signals, self.roots).reshape(network.size, -1)
        return flat @ flat.T, flat @ self._weigh(signals[-1] - self.outputs)

    def with_best_outputs(self, network: Network, smoothing: float = 0.0) -> Network:
        """The network with the last layer that suits its hidden ones: a linear problem.

        `smoothing` is the cost of each unit's squared slope.
        """
        hidden = network.signals(self.inputs)[-2]
        design = self.roots.transpose(1, 0, 2)[:, None] * hidden[:, None]
        design = design.reshape(network.layers[-1].size, -1)
        normal = design @ design.T + np.diag(self.ridge + smoothing * network.sharpness**2)
        last = np.linalg.solve(normal, design @ self._weigh(self.outputs))
        return replace(network, layers=(*network.layers[:-1], last.reshape(len(self.outputs), -1)))

    def fit(self, network: Network, steps: int) -> Network:
        """The network after at most so many steps towards the targets."""
        descent = Descent(self.ridge, 1e-5, self._stepped, damp_outputs=False)
        return descent.run(network, [self], steps, self.enough)

    def _stepped(self, network: Network, step: Floats) -> Network:
        return self.with_best_outputs(network.stepped(step))


@dataclass
class Descent:
    """Levenberg-Marquardt steps, (H + damping diag H) step = -g, that keep their damping.

    `stepped` takes a step, and may solve for the last layer after it. The outputs are linear in
    that layer, so it needs no damping then, and steps in it alone need almost none. `smoothing`
    damps the change of each unit's slope.
    """

    ridge: float
    damping: float = 1e-3
    stepped: Callable[[Network, Floats], Network] = Network.stepped
    damp_outputs: bool = True
    outputs_only: bool = False
    smoothing: float = 0.0

    def run(
        self,
        network: Network,
        terms: Sequence[Term],
        steps: int,
        enough: float = -np.inf,
        bound: Bound | None = None,
    ) -> Network:
        """Lower the cost until it is `enough`, or for at most so many steps."""

        def costs(candidate: Network) -> tuple[float, float]:
            plain = sum(term.cost(candidate) for term in terms)
            plain += bound.cost(candidate) if bound else 0
            return plain, plain + self.ridge * float(np.sum(candidate.layers[-1] ** 2))

        plain, cost = costs(network)
        for step in range(steps):
            if plain <= enough:
                break
            normal, gradient, scales = _damped_system(network, terms, self.ridge, self.damp_outputs)
            last = np.arange(network.size - network.layers[-1].size, network.size)
            normal[last, last] += self.smoothing * network.sharpness**2
            free = slice(-network.layers[-1].size if self.outputs_only else 0, None)
            move, rise, tried = np.zeros(network.size), 30.0 if self.outputs_only else 5.0, None
            slopes, residuals = normal[:, :0], gradient[:0]
            for trial in range(_TRIALS):
                if bound:
                    slopes, residuals = bound.linearised(network, tried)
                damped = (normal + np.diag(self.damping * rise**trial * scales))[free, free]
                move[free] = _step(damped, gradient[free], slopes[free], residuals)
                tried = self.stepped(network, move)
                if np.abs(tried.layers[0]).max() < _STEEPEST and (found := costs(tried))[1] < cost:
                    break
            else:
                self.damping = min(self.damping * rise**_TRIALS, 1e3)
                break
            gain = cost - found[1]
            network, (plain, cost) = tried, found
            self.damping = max(self.damping * (rise**trial if trial else 1.5 / rise), 1e-15)
            if step >= _PATIENCE and gain < _LEAST_GAIN * cost:
                break
        return network


def _step(normal: Floats, gradient: Floats, jacobian: Floats, residuals: Floats) -> Floats:
    """The x that minimises x.H.x + 2 g.x + |max(0, r + A x)|², by Newton's method."""

    def value(x: Floats) -> float:
        return x @ (normal @ x + 2 * gradient) + np.sum(
            np.maximum(residuals + x @ jacobian, 0) ** 2
        )

    step = np.zeros(len(gradient))
    for _ in range(_ACTIVE_SETS):
        active = residuals + step @ jacobian > 0
        some = jacobian[:, active]
        full = np.linalg.solve(normal + some @ some.T, -gradient - some @ residuals[active])
        if np.array_equal(active, residuals + full @ jacobian > 0):
            return full
        step = min((step + (full - step) * 0.4**k for k in range(6)), key=value)
    return step


def _damped_system(
    network: Network, terms: Sequence[Term], ridge: float, damp_outputs: bool
) -> tuple[Floats, Floats, Floats]:
    """The Gauss-Newton matrix, half the gradient, and how much to damp each weight."""
    normals, gradients = zip(*(term.normal_equations(network) for term in terms), strict=True)
    normal, gradient = np.sum(normals, axis=0), np.sum(gradients, axis=0)
    last = np.arange(network.size - network.layers[-1].size, network.size)
    normal[last, last] += ridge
    gradient[last] += ridge * network.layers[-1].ravel()
    diagonal = np.abs(np.diag(normal))
    scales = diagonal + 0.1 * np.sort(diagonal[: last[0]])[last[0] // 2] + 1e-300
    scales[last] = diagonal[last] * damp_outputs
    return normal, gradient, scales
