"""A map's local scale as a function of its network's weights.

The Jacobian J = [[a, b], [c, d]] is the sum of a similarity and a mirrored similarity, of sizes

    p = |(a + d, c - b)| / 2    and    q = |(a - d, c + b)| / 2.

The greatest scale is p + q and the least is p - q, which is negative where the map is folded.
"""

from dataclasses import dataclass, fields

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, row_blocks
from mlpmds_cli.model.bases import AzimuthalBase
from mlpmds_cli.model.domain import fade
from mlpmds_cli.model.network import Network

# Rows: the two parts of the similarity, then of the mirrored one. Columns: a, b, c, d.
_PARTS = np.array([[1, 0, 0, 1], [0, -1, 1, 0], [1, 0, 0, -1], [0, 1, 1, 0]]) / 2
_CORNERS = np.array([[0, 0], [1, 0], [0, 1]])[:, :, None]
_STEP_CELLS = 2e-5


@dataclass(frozen=True)
class Probes:
    """Points of the chart at which J is measured, by differences over a small triangle.

    J = base + the sum over three corners of (the network's output there) x (the corner's stencil).
    `corners` and `stencils` are (3, 2, n), and `base` is (2, 2, n).
    """

    corners: Floats
    stencils: Floats
    base: Floats

    @classmethod
    def on_chart(cls, base: AzimuthalBase, plane: Floats) -> "Probes":
        """For the scale against the azimuthal chart, which is defined at the tear too."""
        domain = base.domain
        step = _STEP_CELLS * domain.cell
        corners = plane + step * _CORNERS
        fades = np.array([fade(domain.remoteness(corner)) for corner in corners])
        stencils = np.array([[-1, -1], [1, 0], [0, 1]])[:, :, None] * fades[:, None] / step
        return cls(corners, stencils, np.repeat(base.linear[:, :, None], plane.shape[1], axis=2))

    @classmethod
    def on_ground(cls, base: AzimuthalBase, coordinates: Floats) -> "Probes":
        """For the true scale, at (2, n) degrees."""
        chart = base.chart
        probes, inner = cls.on_chart(base, chart.forward(coordinates)), chart.jacobian(coordinates)
        stencils, slopes = (
            np.einsum("kbn,bcn->kcn", a, inner) for a in (probes.stencils, probes.base)
        )
        return cls(probes.corners, stencils, slopes)

    @classmethod
    def joined(cls, *parts: "Probes") -> "Probes":
        return cls(*(np.dstack([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return self.base.shape[2]

    def __getitem__(self, some: slice | Ints | Bools) -> "Probes":
        return Probes(self.corners[..., some], self.stencils[..., some], self.base[..., some])

    def parts(self, network: Network) -> Floats:
        """(4, n): the similarity's two numbers, and the mirrored similarity's."""
        jacobians = self.base.copy()
        for rows in row_blocks(len(self), 32):
            for corner, stencil in zip(self.corners, self.stencils, strict=True):
                jacobians[..., rows] += network(corner[:, rows])[:, None] * stencil[:, rows]
        return _PARTS @ jacobians.reshape(4, -1)

    def least_scales(self, network: Network) -> Floats:
        parts = self.parts(network)
        return np.hypot(*parts[:2]) - np.hypot(*parts[2:])

    def least_scale_jacobian(self, network: Network) -> Floats:
        """(weights, n): the derivative of `least_scales`."""
        parts = self.parts(network)
        slopes = np.vstack([_directions(parts[:2]), -_directions(parts[2:])])
        return self.weight_jacobian(network, slopes[None])

    def weight_jacobian(self, network: Network, slopes: Floats) -> Floats:
        """(weights, r n): the derivative of r residuals a probe, from (r, 4, n) in `parts`."""
        by_entry = np.einsum("rpn,pe->ren", slopes, _PARTS).reshape(len(slopes), 2, 2, -1)
        seeds = np.einsum("rabn,kbn->kran", by_entry, self.stencils)
        first, second, third = map(
            network.weight_jacobian, map(network.signals, self.corners), seeds
        )
        return (first + second + third).reshape(network.size, -1)


def _directions(vectors: Floats) -> Floats:
    return vectors / (np.hypot(*vectors) + 1e-300)


@dataclass(frozen=True)
class ScaleError:
    """The sum of weight x ln(1 + e² / tolerance²), where e² = (p - 1)² + q² at each probe.

    e is the RMS departure of the two scales from 1. Under the logarithm, halving it is worth the
    same in a site that is nearly true as on a continent that is not.
    """

    probes: Probes
    weights: Floats
    tolerance: float

    def squares(self, network: Network) -> Floats:
        """e² at each probe."""
        return np.sum(self._residuals(self.probes.parts(network)) ** 2, axis=0)

    def cost(self, network: Network) -> float:
        return float(self.weights @ np.log1p(self.squares(network) / self.tolerance**2))

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        parts = self.probes.parts(network)
        residuals = self._residuals(parts)
        roots = np.sqrt(self.weights / (self.tolerance**2 + np.sum(residuals**2, axis=0)))
        slopes = np.zeros((3, *parts.shape))
        slopes[0, :2], slopes[1, 2], slopes[2, 3] = _directions(parts[:2]), 1, 1
        jacobian = self.probes.weight_jacobian(network, slopes * roots)
        return jacobian @ jacobian.T, jacobian @ (residuals * roots).ravel()

    @staticmethod
    def _residuals(parts: Floats) -> Floats:
        return np.vstack([np.hypot(*parts[:2]) - 1, parts[2:]])
