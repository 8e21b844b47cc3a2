"""The MDS objective as a function of a network's weights."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.mds.distances import epsilon_of
from mlpmds_cli.mds.loss import StoredLoss
from mlpmds_cli.mds.objectives import Objective
from mlpmds_cli.mds.problem import Problem
from mlpmds_cli.model.network import Network

_ANCHORS = 48
_NUDGE, _RIDGE = 1e-5, 1e-6


class NetworkLoss:
    """The mean loss of all pairs of a problem's points, each placed at `base + network(inputs)`.

    The value and the gradient are exact. The Gauss-Newton matrix, which only steers the search,
    is from the pairs of each point with a few anchors.
    """

    def __init__(
        self, problem: Problem, objective: Objective, inputs: Floats, base: Floats
    ) -> None:
        self._inputs, self._base, self._objective = inputs, base, objective
        distances, self._weights, self._unit = (
            problem.distances,
            problem.weights,
            problem.distances.unit,
        )
        self._loss = StoredLoss(distances, problem.weights, objective, np.float64)
        self._anchors, weights = problem.coreset(_ANCHORS)
        self._true = distances.block(slice(None), self._anchors, np.float64)
        self._roots = np.sqrt(np.outer(problem.weights, weights))
        self._epsilon = epsilon_of(distances, np.float64)
        # A search asks for the loss and the gradients of one network several times.
        self._evaluate = lru_cache(2)(self._loss_and_gradients)

    def of_positions(self, positions: Floats) -> float:
        """Of (dim, n) positions in metres."""
        return self._loss(positions / self._unit)[0]

    def of_scaled_base(self) -> float:
        """Of the base alone at its best scale: the lowest point of a parabola through three."""
        less, plain, more = (self.of_positions(self._base * scale) for scale in (0.99, 1, 1.01))
        return plain - (more - less) ** 2 / (8 * (more + less - 2 * plain) or 1.0)

    def cost(self, network: Network) -> float:
        return self._evaluate(network)[0]

    def _loss_and_gradients(self, network: Network) -> tuple[float, Floats]:
        return self._loss((self._base + network(self._inputs)) / self._unit)

    def stepped(self, network: Network, step: Floats) -> Network:
        """The network after a step, with a last layer that puts the points where the step aimed.

        A step is planned to first order. What it does beyond that can be kilometres, where small
        clusters far apart need metres.
        """
        before = network(self._inputs)
        aimed = before + (network.stepped(_NUDGE * step)(self._inputs) - before) / _NUDGE
        after = network.stepped(step)
        *_, hidden, outputs = after.signals(self._inputs)
        normal = (hidden * self._weights) @ hidden.T + _RIDGE * np.eye(len(hidden))
        change = np.linalg.solve(normal, (hidden * self._weights) @ (aimed - outputs).T).T
        return replace(after, layers=(*after.layers[:-1], after.layers[-1] + change))

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        signals = network.signals(self._inputs)
        positions = (self._base + signals[-1]) / self._unit
        gradients = positions[:, :, None] - positions[:, None, self._anchors]
        on_map = np.sqrt(squared_lengths(gradients))
        _, slopes = self._objective.residual(on_map, self._true, self._epsilon)
        gradients *= slopes / (on_map + self._epsilon) * self._roots
        dim, count, _ = gradients.shape
        jacobian = network.weight_jacobian(signals, np.eye(dim)[:, :, None] / self._unit)

        # In the positions, the matrix has a block for each point and one for each pair.
        couplings = gradients[:, :, None] * gradients.transpose(1, 0, 2)
        own = couplings.sum(axis=3)
        own[:, self._anchors] += couplings.sum(axis=1).transpose(0, 2, 1)
        flat = jacobian.reshape(network.size, -1)
        half = np.einsum("wan,abn->wbn", jacobian, own.transpose(0, 2, 1).copy()) / 2
        half[:, :, self._anchors] -= (flat @ couplings.reshape(dim * count, -1)).reshape(
            network.size, dim, -1
        )
        normal = half.reshape(network.size, -1) @ flat.T
        # Turning the whole map costs nothing at first order, and a step that did would stretch it.
        x, y = positions - (positions @ self._weights)[:, None]
        turn = flat @ (np.array([-y, x]) * self._weights).ravel()
        curvature = np.sum((self._roots * slopes * self._true) ** 2)
        normal += np.outer(turn, turn) * curvature / ((x * x + y * y) @ self._weights + 1e-100) ** 2
        return normal + normal.T, flat @ (2 * self._weights * self._evaluate(network)[1]).ravel()
