"""Fit a small network by Levenberg-Marquardt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.network import Network

_TRIALS = 8
# A unit steeper than this is a step, at the precision in which points are projected.
_STEEPEST = 1e8
# After this many steps, one that gains less than this share of the cost is the last.
_PATIENCE, _LEAST_GAIN = 8, 0.005


class Term(Protocol):
    """A sum of squares that a fit minimises."""

    def cost(self, network: Network) -> float: ...

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        """The Gauss-Newton matrix in the network's weights, and half the gradient."""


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

    def _weigh(self, misses: Floats) -> Floats:
        return np.einsum("abn,bn->an", self.roots, misses).ravel()

    def cost(self, network: Network) -> float:
        return float(np.sum(self._weigh(network.signals(self.inputs)[-1] - self.outputs) ** 2))

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        signals = network.signals(self.inputs)
        jacobian = np.empty((network.size, *self.outputs.shape))
        for axis, seeds in enumerate(self.roots):
            network.weight_jacobian(signals, seeds, jacobian[:, axis])
        flat = jacobian.reshape(network.size, -1)
        return flat @ flat.T, flat @ self._weigh(signals[-1] - self.outputs)

    def with_best_outputs(self, network: Network) -> Network:
        """The network with the last layer that suits its hidden ones: a linear problem."""
        hidden = network.signals(self.inputs)[-2]
        design = self.roots.transpose(1, 0, 2)[:, None] * hidden[:, None]
        design = design.reshape(network.layers[-1].size, -1)
        normal = design @ design.T + self.ridge * np.eye(len(design))
        last = np.linalg.solve(normal, design @ self._weigh(self.outputs))
        return replace(network, layers=(*network.layers[:-1], last.reshape(len(self.outputs), -1)))

    def fit(self, network: Network, steps: int) -> Network:
        """The network after at most so many steps towards the targets."""
        return descend(network, [self], self.ridge, steps, self.enough, self.with_best_outputs)


def descend(
    network: Network,
    terms: Sequence[Term],
    ridge: float,
    steps: int,
    enough: float = 0.0,
    best_outputs: Callable[[Network], Network] | None = None,
) -> Network:
    """Lower the terms' cost until it is `enough`, or for at most so many steps.

    Where the last layer can be solved for, `best_outputs` does that after each step.
    """

    def costs(candidate: Network) -> tuple[float, float]:
        plain = sum(term.cost(candidate) for term in terms)
        return plain, plain + ridge * float(np.sum(candidate.layers[-1] ** 2))

    (plain, cost), damping = costs(network), 1e-5 if best_outputs else 1e-3
    for step in range(steps):
        if plain <= enough:
            break
        normal, gradient, scales = _damped_system(network, terms, ridge, best_outputs is None)
        for _ in range(_TRIALS):
            tried = network.stepped(np.linalg.solve(normal + np.diag(damping * scales), -gradient))
            tried = best_outputs(tried) if best_outputs else tried
            if (found := costs(tried))[1] < cost and np.abs(tried.layers[0]).max() < _STEEPEST:
                break
            damping *= 5
        else:
            break
        gain = cost - found[1]
        network, (plain, cost), damping = tried, found, damping / 5
        if step >= _PATIENCE and gain < _LEAST_GAIN * cost:
            break
    return network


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
