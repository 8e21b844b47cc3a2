"""Find the places where a corrected map folds over itself, and price them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.mds.space import row_blocks
from mlpmds_cli.model.domain import fade
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.projection import Model

# Areas relative to the azimuthal base. Under the first counts as a fold, which leaves room for a
# dip between the points checked; the penalty sets in softly round the second.
LEAST_AREA, _WANTED_AREA, _SOFTNESS = 0.01, 0.06, 0.02
# Mending one fold tends to open another wherever the area is under this.
_WATCHED_AREA = 0.5


@dataclass(frozen=True)
class Areas:
    """The map's area scale at points of its chart, from triangles `step` metres wide.

    `corners` is (3, 2, n), and `fades` has the share of the correction at each. As a term of a
    fit, it is a penalty of some `strength` on small areas.
    """

    linear: Floats
    corners: Floats
    fades: Floats
    step: float
    strength: float = 0.0

    @classmethod
    def at(cls, model: Model, points: Floats, strength: float = 0.0) -> "Areas":
        _, domain = model.require_earth_map("Mending folds")
        step = 1e-4 * domain.cell
        corners = points + step * np.array([[0, 0], [1, 0], [0, 1]])[:, :, None]
        fades = np.array([fade(domain.remoteness(corner)) for corner in corners])
        return cls(model.linear, corners, fades, step, strength)

    def _sides(
        self, network: Network, some: slice = slice(None)
    ) -> tuple[list[list[Floats]], Floats, Floats]:
        """The network's signals at the triangles' corners, and the map of two sides, per metre."""
        signals = [network.signals(corner[:, some]) for corner in self.corners]
        origin, east, north = np.array([at[-1] for at in signals]) * self.fades[:, None, some]
        east = self.linear[:, :1] + (east - origin) / self.step
        return signals, east, self.linear[:, 1:] + (north - origin) / self.step

    def of(self, network: Network) -> Floats:
        areas = np.empty(self.fades.shape[1])
        for block in row_blocks(len(areas), 64):
            _, east, north = self._sides(network, block)
            areas[block] = east[0] * north[1] - east[1] * north[0]
        return areas

    def _residuals(self, network: Network) -> Floats:
        shortfall = (_WANTED_AREA - self.of(network)) / _SOFTNESS
        return self.strength * _SOFTNESS * np.logaddexp(0, shortfall)

    def cost(self, network: Network) -> float:
        return float(np.sum(self._residuals(network) ** 2))

    def normal_equations(self, network: Network) -> tuple[Floats, Floats]:
        residuals = self._residuals(network)
        slopes = self.strength * np.expm1(-residuals / (self.strength * _SOFTNESS)) / self.step
        signals, east, north = self._sides(network)
        by_east, by_north = np.array([north[1], -north[0]]), np.array([-east[1], east[0]])
        seeds = np.array([-by_east - by_north, by_east, by_north]) * (self.fades * slopes)[:, None]
        corners = np.empty((3, network.size, len(residuals)))
        for corner in range(3):
            network.weight_jacobian(signals[corner], seeds[corner], corners[corner])
        jacobian = corners.sum(axis=0)
        return jacobian @ jacobian.T, jacobian @ residuals


class Survey(NamedTuple):
    """(2, n) points of the chart, the area scale at each, and whether it is in the domain."""

    points: Floats
    areas: Floats
    inside: Bools

    @property
    def least_inside(self) -> float:
        return float(self.areas[self.inside].min())

    def lowest(self, count: int) -> Floats:
        """Some points of small area: all of the very smallest, and ever fewer of the rest."""
        low = np.flatnonzero(self.areas <= max(_WATCHED_AREA, float(self.areas.min())))
        ranks = np.linspace(0, 1, count, endpoint=False) ** 2 * len(low)
        order: Ints = np.argsort(self.areas[low], kind="stable")
        return self.points[:, low[order[sorted(set(ranks.astype(int)))]]]


class Surveyor:
    """Checks networks for a model on a fine grid, at its training points, and along sharp units."""

    def __init__(self, model: Model, training_points: Floats) -> None:
        chart, self._domain = model.require_earth_map("Mending folds")
        self._model, self._rim = model, np.pi * chart.radius
        grids = self._domain.lattice(0.7, self._rim), self._domain.lattice(1.9, self._rim, 0.99)
        self._fixed = Areas.at(model, np.hstack([*grids, training_points]))

    def __call__(self, network: Network) -> Survey:
        parts = self._fixed, Areas.at(self._model, self._ridges(network))
        return Survey(
            np.hstack([part.corners[0] for part in parts]),
            np.hstack([part.of(network) for part in parts]),
            np.hstack([part.fades[0] == 1 for part in parts]),
        )

    def _ridges(self, network: Network) -> Floats:
        """Points of the domain on and beside the lines where narrow units turn, and where two meet.

        A fold there can be too thin for any grid.
        """
        domain, first = self._domain, network.layers[0]
        widths = network.scale / np.maximum(np.hypot(*first[:, :2].T), 1e-30)
        first, widths = first[widths < 2 * domain.cell], widths[widths < 2 * domain.cell]
        lines = np.vstack([first + np.array([0, 0, level]) for level in (-1.5, -0.6, 0, 0.6, 1.5)])
        normals, widths = lines[:, :2].T, np.tile(widths, 5)
        normals = normals * widths / network.scale
        feet = network.shift - normals * lines[:, 2] * widths
        along = np.array([-normals[1], normals[0]])
        middle = domain.corner + domain.cell * np.array(domain.values.shape)[::-1, None] / 2
        steps = np.arange(-0.75, 0.75, 0.7 / max(domain.values.shape)) * max(domain.values.shape)
        reach = np.sum((middle - feet) * along, axis=0)[:, None] + steps * domain.cell
        with np.errstate(divide="ignore", invalid="ignore"):
            meetings = (np.sum(feet * normals, axis=0) - feet.T @ normals) / (along.T @ normals)
        reach = np.hstack([reach, np.nan_to_num(meetings).clip(-1e9, 1e9)])
        points = (feet[:, :, None] + along[:, :, None] * reach).reshape(2, -1)
        points = points[:, np.hypot(*points) < self._rim]
        return points[:, domain.remoteness(points) == 0]
