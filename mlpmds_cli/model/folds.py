"""Find and mend the places where a corrected map folds over itself."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.mds.space import row_blocks
from mlpmds_cli.model.domain import Region, fade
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
    """The map's area scale at points of its chart, from triangles `step` metres wide.

    `corners` is (3, 2, n), and `fades` has the share of the correction at each.
    """

    linear: Floats
    corners: Floats
    fades: Floats
    step: float
    strength: float = 0.0

    @classmethod
    def at(cls, linear: Floats, domain: Region, points: Floats) -> "_Areas":
        step = 1e-3 * domain.cell
        corners = points + step * np.array([[0, 0], [1, 0], [0, 1]])[:, :, None]
        return cls(linear, corners, np.array([fade(domain.remoteness(c)) for c in corners]), step)

    def take(self, some: Ints | slice, strength: float = 0.0) -> "_Areas":
        return _Areas(
            self.linear, self.corners[..., some], self.fades[:, some], self.step, strength
        )

    def _sides(self, network: Network) -> tuple[list[list[Floats]], Floats, Floats]:
        """The network's signals at the triangles' corners, and the map of two sides, per metre."""
        signals = [network.signals(corner) for corner in self.corners]
        origin, east, north = (
            at[-1] * share for at, share in zip(signals, self.fades, strict=True)
        )
        east = self.linear[:, :1] + (east - origin) / self.step
        return signals, east, self.linear[:, 1:] + (north - origin) / self.step

    def of(self, network: Network) -> Floats:
        blocks = row_blocks(self.fades.shape[1], 64)
        sides = [self.take(block)._sides(network)[1:] for block in blocks]
        return np.hstack([east[0] * north[1] - east[1] * north[0] for east, north in sides])

    def residuals(self, network: Network) -> Floats:
        shortfall = (_WANTED_AREA - self.of(network)) / _SOFTNESS
        return self.strength * _SOFTNESS * np.logaddexp(0, shortfall)

    def linearised(self, network: Network) -> tuple[Floats, Floats]:
        residuals = self.residuals(network)
        slopes = self.strength * np.expm1(-residuals / (self.strength * _SOFTNESS)) / self.step
        signals, east, north = self._sides(network)
        by_east, by_north = np.array([north[1], -north[0]]), np.array([-east[1], east[0]])
        seeds = np.array([-by_east - by_north, by_east, by_north]) * (self.fades * slopes)[:, None]
        corners = np.empty((3, network.size, len(residuals)))
        for corner in range(3):
            network.weight_jacobian(signals[corner], seeds[corner], corners[corner])
        return residuals, corners.sum(axis=0)


def unfold(model: Model, network: Network, lessons: Lessons) -> Network:
    """A correction for `model` that has no fold, even where it fades, at the least cost in accuracy."""
    chart, domain = model.require_earth_map("Mending folds")
    inputs = lessons.targets.inputs
    rim = np.pi * chart.radius
    points = np.hstack([domain.lattice(0.6, rim), domain.lattice(1.7, rim, within=0.99), inputs])
    everywhere = _Areas.at(model.linear, domain, points)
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
        penalty = everywhere.take(held, np.sqrt(pressure / _HELD))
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
        if loss - goal < 2 * lessons.targets.enough or gain < lessons.targets.enough / 3:
            break
    if least == np.inf:
        # The base has no fold, so a correction that is small enough has none either.
        best = network
        while everywhere.of(best).min() < _LEAST_AREA:
            best = best.moved(0.97 * np.eye(2))
    return best
