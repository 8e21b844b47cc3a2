"""Fit a small network by Levenberg-Marquardt."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.network import Network

_TRIALS = 8
# After this many steps, one that gains less than this share of the cost is the last.
_PATIENCE, _LEAST_GAIN = 8, 0.005


class Term(Protocol):
    """Residuals whose squares a fit minimises."""

    def residuals(self, network: Network) -> Floats: ...

    def linearised(self, network: Network) -> tuple[Floats, Floats]:
        """The (m,) residuals, and their (weights, m) derivatives."""


@dataclass(frozen=True)
class Targets:
    """(P, n) inputs should give (dim, n) outputs; `roots`, (dim, dim, n), weigh each miss.

    A cost of `enough` is too small to work on. `ridge` is the price of a squared output weight.
    """

    inputs: Floats
    outputs: Floats
    roots: Floats
    enough: float
    ridge: float

    def weigh(self, misses: Floats) -> Floats:
        return np.einsum("abn,bn->an", self.roots, misses).ravel()

    def decay(self, network: Network) -> float:
        return self.ridge * float(np.sum(network.layers[-1] ** 2))

    def residuals(self, network: Network) -> Floats:
        return self.weigh(network.signals(self.inputs)[-1] - self.outputs)

    def linearised(self, network: Network) -> tuple[Floats, Floats]:
        signals = network.signals(self.inputs)
        jacobian = np.empty((network.size, *self.outputs.shape))
        for axis, seeds in enumerate(self.roots):
            network.weight_jacobian(signals, seeds, jacobian[:, axis])
        return self.weigh(signals[-1] - self.outputs), jacobian.reshape(network.size, -1)

    def with_best_outputs(self, network: Network) -> Network:
        """The network with the last layer that suits its hidden ones: a linear problem."""
        hidden = network.signals(self.inputs)[-2]
        design = self.roots.transpose(1, 0, 2)[:, None] * hidden[:, None]
        design = design.reshape(network.layers[-1].size, -1)
        normal = design @ design.T + self.ridge * np.eye(len(design))
        last = np.linalg.solve(normal, design @ self.weigh(self.outputs))
        return replace(network, layers=(*network.layers[:-1], last.reshape(len(self.outputs), -1)))


def descend(
    network: Network, targets: Targets, steps: int, penalty: Term | None = None
) -> tuple[Network, float]:
    """The network after at most `steps` steps, and the summed squares of its residuals."""
    terms: list[Term] = [targets] if penalty is None else [targets, penalty]

    def cost_of(candidate: Network) -> float:
        squares = sum(np.sum(term.residuals(candidate) ** 2) for term in terms)
        return float(squares + targets.decay(candidate))

    cost, damping = cost_of(network), 1e-5 if penalty is None else 1e-3
    for step in range(steps):
        if cost - targets.decay(network) <= targets.enough:
            break
        normal, gradient, scales = _normal_equations(network, terms, targets.ridge)
        for _ in range(_TRIALS):
            tried = network.stepped(np.linalg.solve(normal + np.diag(damping * scales), -gradient))
            if penalty is None:
                tried = targets.with_best_outputs(tried)
            if (new_cost := cost_of(tried)) < cost:
                break
            damping *= 5
        else:
            break
        gain = cost - new_cost
        network, cost, damping = tried, new_cost, damping / 5
        if step >= _PATIENCE and gain < _LEAST_GAIN * cost:
            break
    return network, cost - targets.decay(network)


def _normal_equations(
    network: Network, terms: list[Term], ridge: float
) -> tuple[Floats, Floats, Floats]:
    """The Gauss-Newton matrix, half the gradient, and how much to damp each weight."""
    normal, gradient = np.zeros((network.size, network.size)), np.zeros(network.size)
    for term in terms:
        residuals, jacobian = term.linearised(network)
        normal += jacobian @ jacobian.T
        gradient += jacobian @ residuals
    last = np.arange(network.size - network.layers[-1].size, network.size)
    normal[last, last] += ridge
    gradient[last] += ridge * network.layers[-1].ravel()
    scales = np.diag(normal) + 0.1 * np.median(np.diag(normal)[: last[0]]) + 1e-300
    # The outputs are linear in the last layer, so only a penalty gives cause to damp it.
    scales[last] *= len(terms) > 1
    return normal, gradient, scales
