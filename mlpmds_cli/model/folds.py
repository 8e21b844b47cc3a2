"""Find and mend the places where a corrected map folds over itself."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.space import row_blocks
from mlpmds_cli.model.lessons import Lessons
from mlpmds_cli.model.marquardt import descend
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.projection import Model

log = logging.getLogger(__name__)

# Areas relative to the azimuthal base. Under the first counts as a fold, which leaves room for a
# dip between the points checked; the penalty sets in softly round the second.
_LEAST_AREA, _WANTED_AREA, _SOFTNESS = 0.01, 0.06, 0.02
_ROUNDS = 14
_HELD = 120


@dataclass(frozen=True)
class _Areas:
    """The map's area scale at (2, n) points of its chart, from triangles `step` metres wide."""

    linear: Floats
    points: Floats
    step: float
    strength: float = 0.0

    def _sides(self, network: Network, points: Floats) -> tuple[list[list[Floats]], Floats, Floats]:
        """The network's signals at the triangles' corners, and the map of two sides, per metre."""
        corners = self.step * np.array([[0, 0], [1, 0], [0, 1]])[:, :, None]
        signals = [network.signals(points + corner) for corner in corners]
        east = self.linear[:, :1] + (signals[1][-1] - signals[0][-1]) / self.step
        north = self.linear[:, 1:] + (signals[2][-1] - signals[0][-1]) / self.step
        return signals, east, north

    def of(self, network: Network) -> Floats:
        blocks = row_blocks(self.points.shape[1], 64)
        sides = [self._sides(network, self.points[:, block])[1:] for block in blocks]
        return np.hstack([east[0] * north[1] - east[1] * north[0] for east, north in sides])

    def residuals(self, network: Network) -> Floats:
        shortfall = (_WANTED_AREA - self.of(network)) / _SOFTNESS
        return self.strength * _SOFTNESS * np.logaddexp(0, shortfall)

    def linearised(self, network: Network) -> tuple[Floats, Floats]:
        residuals = self.residuals(network)
        slopes = self.strength * np.expm1(-residuals / (self.strength * _SOFTNESS)) / self.step
        signals, east, north = self._sides(network, self.points)
        by_east, by_north = np.array([north[1], -north[0]]), np.array([-east[1], east[0]])
        seeds = -by_east - by_north, by_east, by_north
        corners = np.empty((3, network.size, len(residuals)))
        for corner in range(3):
            network.weight_jacobian(signals[corner], seeds[corner] * slopes, corners[corner])
        return residuals, corners.sum(axis=0)


def unfold(model: Model, network: Network, lessons: Lessons) -> Network:
    """A correction for `model` that has no fold in the domain, at the least cost in accuracy."""
    chart, domain = model.require_earth_map("Mending folds")
    inputs = lessons.targets.inputs
    lattice = domain.lattice(0.5, np.pi * chart.radius)
    points = np.hstack([lattice, inputs[:, domain.remoteness(inputs) == 0]])
    everywhere = _Areas(model.linear, points, 1e-3 * domain.cell)
    areas = everywhere.of(network)
    if areas.min() >= _LEAST_AREA:
        return network
    _, goal = lessons.revised(lessons.targets.outputs)
    best, least = network.moved(np.zeros((2, 2))), np.inf
    if np.mean(areas < 0) > 0.4:  # doubled over: no use as a start
        network = best
    held, pressure = np.empty(0, np.intp), lessons.loss
    for _ in range(_ROUNDS):
        low = np.flatnonzero(areas < 3 * _WANTED_AREA)
        low = low[np.argsort(areas[low], kind="stable")]
        ranks = (np.linspace(0, 1, _HELD * bool(len(low)), endpoint=False) ** 2 * len(low)).astype(
            int
        )
        held = np.union1d(held[areas[held] < 5 * _WANTED_AREA], [*low[ranks], np.argmin(areas)])
        penalty = replace(everywhere, points=points[:, held], strength=np.sqrt(pressure / _HELD))
        targets, _ = lessons.revised(network(inputs))
        network, _ = descend(network, replace(targets, enough=0), 3, penalty)
        areas, (_, loss) = everywhere.of(network), lessons.revised(network(inputs))
        log.debug("Mending folds: least area %.3f, loss %.5f of the goal", areas.min(), loss / goal)
        if areas.min() < _LEAST_AREA:
            pressure *= 2
            continue
        gain = least - loss
        if gain > 0:
            best, least = network, loss
        if loss - goal < 3 * lessons.targets.enough or gain < lessons.targets.enough / 2:
            break
    if least == np.inf:
        # The base has no fold, so a correction that is small enough has none either.
        best = network
        while everywhere.of(best).min() < _LEAST_AREA:
            best = best.moved(0.97 * np.eye(2))
    return best
