"""Find and mend the places where a corrected map folds over itself."""

import logging
from dataclasses import dataclass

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
_DEEP = -0.5
_ROUNDS, _PATIENT_ROUNDS, _STEPS = 10, 30, 2
# Shares of the embedding's loss: an excess that ends the search, a gain that does, an excess that
# calls for a second search, and what it is worth to have no fold outside the domain either.
_CLOSE, _STALLED, _GOOD, _FADING_FOLD = 1e-3, 1e-4, 0.015, 2e-3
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


def unfold(model: Model, network: Network, lessons: Lessons) -> Network:
    """The best correction for `model` with no fold in the domain and, if cheap, none beyond."""
    chart, domain = model.require_earth_map("Mending folds")
    rim = np.pi * chart.radius
    lattices = domain.lattice(0.6, rim), domain.lattice(1.7, rim, within=0.99)
    everywhere = _Areas.at(model.linear, domain, np.hstack([*lattices, lessons.targets.inputs]))
    areas = everywhere.of(network)
    if areas.min() >= _LEAST_AREA:
        return network
    mender = _Mender(everywhere, lessons)
    mender.consider(network, areas)
    if not mender.mend(network, areas):
        # A deep fold cannot be pushed out. The base has none, so walk downhill from there.
        base = network.moved(np.zeros((2, 2)))
        mender.consider(base, np.ones(len(areas)))
        mender.mend(base, np.ones(len(areas)), patient=True)
    return mender.best


class _Mender:
    """Refits a network on the objective and a penalty, and remembers the best without a fold."""

    def __init__(self, everywhere: _Areas, lessons: Lessons) -> None:
        self._everywhere, self._inside = everywhere, everywhere.fades[0] == 1
        self._objective, self._ridge = lessons.objective(), lessons.targets.ridge
        self._goal = max(self._objective.loss(lessons.targets.outputs), lessons.loss / 2)
        self._least = np.inf
        self.best: Network

    def consider(self, network: Network, areas: Floats) -> float:
        """Keep the network if it is the best yet. Gives its loss over the embedding's."""
        loss = self._objective.cost(network) / self._goal
        score = loss + _FADING_FOLD * (areas.min() < _LEAST_AREA)
        if areas[self._inside].min() >= _LEAST_AREA and score < self._least:
            self.best, self._least = network, score
        log.debug("Mending folds: least area %.3f, loss %.5f", areas.min(), loss)
        return loss

    def mend(self, network: Network, areas: Floats, patient: bool = False) -> bool:
        """Whether it ends well. A patient search takes back each round that folds deeply."""
        if np.mean(areas[self._inside] < 0) > 0.4:  # doubled over
            return False
        held, pressure, last = np.empty(0, np.intp), self._goal, np.inf
        for attempt in range(_PATIENT_ROUNDS if patient else _ROUNDS):
            held = np.union1d(held[areas[held] < 1 + patient], _lowest(areas))
            terms = self._objective, self._everywhere.take(held, np.sqrt(pressure / _HELD))
            tried = descend(network, terms, self._ridge, _STEPS)
            areas = self._everywhere.of(tried)
            loss, least = self.consider(tried, areas), areas[self._inside].min()
            if least < _DEEP and attempt and not patient:
                break
            if least < _DEEP and patient:
                continue
            network = tried
            if least < _LEAST_AREA:
                pressure *= 2
            elif self._least < 1 + _CLOSE or abs(last - loss) < _STALLED * loss:
                break
            last = loss
        return self._least < 1 + _GOOD


def _lowest(areas: Floats) -> Ints:
    """Some of the points of small area: all of the very smallest, and ever fewer of the rest."""
    low = np.flatnonzero(areas <= max(3 * _WANTED_AREA, areas.min()))
    ranks = np.linspace(0, 1, _HELD, endpoint=False) ** 2 * len(low)
    return low[np.argsort(areas[low], kind="stable")][ranks.astype(int)]
