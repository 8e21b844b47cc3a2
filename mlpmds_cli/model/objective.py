"""The MDS objective as a function of a network's weights."""

from dataclasses import dataclass

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.mds import pairs
from mlpmds_cli.model.network import Network


@dataclass(frozen=True)
class Objective:
    """The loss between n points and m anchors among them, all placed by `base + network(inputs)`.

    A map that may not fold cannot follow an embedding that does, and is fitted to this instead.
    `true` is the (n, m) distances in `unit`s, and `roots` the root of each pair's weight.
    """

    inputs: Floats
    base: Floats
    anchors: Ints
    true: Floats
    roots: Floats
    unit: float
    objective: int
    blur: float

    def _pairs(self, corrections: Floats) -> tuple[Floats, Floats, Floats]:
        """Each pair's weighted residual, and the two factors of its gradient in the first point."""
        positions = (self.base + corrections) / self.unit
        gaps = positions[:, :, None] - np.ascontiguousarray(positions[:, self.anchors])[:, None]
        on_map = np.sqrt(squared_lengths(gaps))
        residuals, slopes = pairs.misfit(self.objective, on_map, self.true, self.blur)
        return residuals * self.roots, gaps, slopes / (on_map + self.blur)

    def loss(self, corrections: Floats) -> float:
        residuals = self._pairs(corrections)[0]
        return float(np.vdot(residuals, residuals))

    def cost(self, network: Network) -> float:
        return self.loss(network.signals(self.inputs)[-1])

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        signals = network.signals(self.inputs)
        residuals, gradients, factors = self._pairs(signals[-1])
        gradients *= factors * self.roots / self.unit
        dim, count, _ = gradients.shape
        jacobian = np.empty((network.size, dim, count))
        for axis in range(dim):
            network.weight_jacobian(signals, np.eye(dim)[:, [axis]], jacobian[:, axis])

        # In the positions, the matrix has a block for each point and one for each pair.
        couplings = gradients[:, :, None] * gradients.transpose(1, 0, 2)
        own, forces = couplings.sum(axis=3), gradients * residuals
        own[:, self.anchors] += couplings.sum(axis=1).transpose(0, 2, 1)
        pulls = forces.sum(axis=2)
        pulls[:, self.anchors] -= forces.sum(axis=1)
        flat = jacobian.reshape(network.size, -1)
        half = np.einsum("wan,abn->wbn", jacobian, own.transpose(0, 2, 1).copy()) / 2
        half[:, :, self.anchors] -= (flat @ couplings.reshape(dim * count, -1)).reshape(
            network.size, dim, -1
        )
        normal = half.reshape(network.size, -1) @ flat.T
        return normal + normal.T, flat @ pulls.ravel()
