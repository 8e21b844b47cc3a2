"""The MDS objective as a function of a network's weights."""

from functools import lru_cache

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.search import Problem
from mlpmds_cli.mds.space import blur_of
from mlpmds_cli.mds.stress import StoredStress
from mlpmds_cli.model.network import Network

_ANCHORS = 48


class Objective:
    """The mean loss of all pairs of a problem's points, each placed at `base + network(inputs)`.

    The value and the gradient are exact. The Gauss-Newton matrix, which only steers the search,
    is from the pairs of each point with a few anchors.
    """

    def __init__(self, problem: Problem, objective: int, inputs: Floats, base: Floats) -> None:
        self._inputs, self._base, self._objective = inputs, base, objective
        space, self._shares, self._unit = problem.space, problem.shares, problem.space.unit
        self._stress = StoredStress(space, problem.shares, objective, np.float64)
        self._anchors, shares = problem.stand_ins(_ANCHORS)
        self._true = space.distances(slice(None), self._anchors, np.float64)
        self._roots = np.sqrt(np.outer(problem.shares, shares))
        self._blur = blur_of(space, np.float64)
        # A search asks for the loss and the pulls of one network several times.
        self._evaluate = lru_cache(2)(self._loss_and_pulls)

    def loss(self, positions: Floats) -> float:
        """Of (dim, n) positions in metres."""
        return self._stress(positions / self._unit)[0]

    def cost(self, network: Network) -> float:
        return self._evaluate(network)[0]

    def _loss_and_pulls(self, network: Network) -> tuple[float, Floats]:
        return self._stress((self._base + network(self._inputs)) / self._unit)

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        signals = network.signals(self._inputs)
        positions = (self._base + signals[-1]) / self._unit
        gradients = positions[:, :, None] - positions[:, None, self._anchors]
        on_map = np.sqrt(squared_lengths(gradients))
        _, slopes = pairs.misfit(self._objective, on_map, self._true, self._blur)
        gradients *= slopes / (on_map + self._blur) * self._roots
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
        return normal + normal.T, flat @ (2 * self._shares * self._evaluate(network)[1]).ravel()
