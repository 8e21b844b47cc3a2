"""Refit a correction on the objective itself, for a sound and true local scale.

    minimise   loss  +  mu x ScaleError  +  ScaleBound

The bound's weight doubles until the least scale holds everywhere. mu rises until the loss has used
its budget, the little by which it may exceed the floor, and falls if it has used more.
"""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import cartesian, displaced
from mlpmds_cli.model.bases import AzimuthalBase
from mlpmds_cli.model.domain import chords
from mlpmds_cli.model.fit.bound import LEAST_SCALE, ScaleBound
from mlpmds_cli.model.fit.marquardt import Descent
from mlpmds_cli.model.fit.scale import Probes, ScaleError
from mlpmds_cli.model.fit.targets import NEGLIGIBLE, TrainingSet
from mlpmds_cli.model.network import Network
from mlpmds_cli.sampling.cells import Sample

log = logging.getLogger(__name__)

# The budget, as a share of the floor's loss, which is twice its share of the RMS error. It is the
# larger one where the floor squeezes more than a few strays, so that no sound map can follow it.
_BUDGET, _SQUEEZED_BUDGET, _STRAYS = 9e-4, 7e-3, 3e-3
# A scale error under this is not worth any work.
_TRUE_ENOUGH = 2e-4
_PROBES_AT_ROWS, _PROBES_AROUND, _SHARE_AROUND = 300, 100, 0.03
# An error of this share of the longest distance is worth the shape of a cluster.
_UNNOTICED = 1e-4
_DEEP_FOLD = -0.9
_MOST_STEPS, _STUCK = 60, 100


class Candidate(NamedTuple):
    """A network with its loss, its scale error at each probe, and the mean log of those."""

    network: Network
    loss: float
    errors: Floats
    log_error: float

    @property
    def true_enough(self) -> bool:
        return bool(np.mean(self.errors[:_PROBES_AT_ROWS] > 2 * _TRUE_ENOUGH) < 0.01)


class Goal(NamedTuple):
    """The loss of the embedding, and how much more a map may have."""

    floor: float
    budget: float

    def excess(self, candidate: Candidate) -> float:
        """The loss above the floor, in budgets."""
        return (candidate.loss - self.floor) / self.budget

    def score(self, candidate: Candidate) -> float:
        """Lower is better: the mean log scale error, and 3 for each budget that is overspent.

        The loss settles near ties, as among maps whose scale is true enough.
        """
        error = np.log(_TRUE_ENOUGH) if candidate.true_enough else candidate.log_error
        overspent = max(self.excess(candidate) - 1, 0)
        return float(error + 3 * overspent + np.log(candidate.loss + 1e-6 * self.budget) / 20)

    def met_by(self, candidate: Candidate) -> bool:
        """Whether it is within the budget, and true in scale if the budget is large enough."""
        return self.excess(candidate) < 1 and (candidate.true_enough or self.budget < self.floor)

    def far_from(self, candidate: Candidate) -> bool:
        return candidate.loss > 1.5 * (self.floor + self.budget)


def squeezed_share(base: AzimuthalBase, network: Network, points: TrainingSet) -> float:
    """The share of the weight that lies where a correction's scale is under the bound."""
    scales = Probes.on_ground(base, points.coordinates).least_scales(network)
    return float(points.weights[: len(scales)] @ (scales < LEAST_SCALE))


class Refinement:
    """The search for the best correction of one base."""

    def __init__(self, base: AzimuthalBase, points: TrainingSet, sample: Sample, seed: int) -> None:
        self._base, self._points, self._random = base, points, np.random.default_rng(seed)
        (self._loss, self._floor), self._bound = points.loss(), ScaleBound(base, sample)
        self._error = _scale_error(base, points, sample, self._random)

    def keeps_bound(self, network: Network) -> bool:
        return bool(self._bound.margins(network).min() >= 0)

    def run(self, network: Network, most_units: int, stay: bool) -> tuple[Candidate, Goal]:
        """From a network that follows the embedding. It may grow to `most_units`, or `stay`."""
        points, bound = self._points, self._bound
        goal = self._goal(network)
        if stay:
            return self._judged(network), goal
        # A deep fold cannot be pushed out. The base has none, so a smoother correction has less.
        for smoothing in goal.budget * 10.0 ** np.arange(-1, 16):
            if bound.margins(network).min() > _DEEP_FOLD:
                break
            network = points.targets.with_best_outputs(network, smoothing)
        violated = np.sum(bound.margins(network) < 0)
        bound.weight = 10 * (self._loss.cost(network) + goal.budget) / (10 + violated)
        sound = list(self._descend(network, goal, most_units))
        best = min(sound or [self._judged(network.moved(np.zeros((2, 2))))], key=goal.score)
        return min([best, *self._polished(best, goal)], key=goal.score), goal

    def _goal(self, network: Network) -> Goal:
        """The budget, which is larger where a network that follows the floor is badly distorted."""
        points, floor = self._points, self._floor
        squeezed = squeezed_share(self._base, network, points) > _STRAYS
        # The floor shears a few small clusters to gain metres, which nobody would notice...
        errors = np.sort(self._judged(network).errors[:_PROBES_AT_ROWS])
        allowed = points.loss_of_error(min(_UNNOTICED, errors[-_PROBES_AT_ROWS // 4] / 1000))
        if allowed > floor:  # ...unless a standard projection came near enough to win by them.
            allowed = min(allowed, self._loss.of_scaled_base() / 100)
        allowed = max(allowed, points.loss_of_error(NEGLIGIBLE))
        return Goal(
            floor, max((_SQUEEZED_BUDGET if squeezed else _BUDGET) * floor, allowed - floor)
        )

    def _descend(self, network: Network, goal: Goal, most_units: int) -> Iterator[Candidate]:
        """The networks that keep the bound, of all that are met on the way down."""
        ridge, bound = self._points.targets.ridge, self._bound
        whole = Descent(ridge, 1e-3, self._loss.stepped)
        last_layer = Descent(ridge, 1e-12, outputs_only=True)
        mu, scores = 2 * goal.budget, [np.inf]
        for step in range(_MOST_STEPS):
            now = self._judged(network)
            excess, scores = goal.excess(now), [*scores[-2:], goal.score(now)]
            log.debug("Refining: %.2f budgets above the floor, score %.3f", excess, scores[-1])
            if self.keeps_bound(network):
                yield now
                # Little is left to gain once the budget is spent, and more while mu is rising.
                least_gain = 0.015 if excess < 0.5 else 0.1 if excess < 1 else 0.05 + excess / 100
                stalled = 0 < np.ptp(scores) < least_gain
                if stalled or (excess < 1 and now.true_enough):
                    return
            elif step:
                bound.weight *= 2
            if min(whole.damping, last_layer.damping) > _STUCK:
                return
            if step:
                gain = np.sqrt(0.8 / np.clip(excess, 0.8 if now.true_enough else 0.2, 3.2))
                mu = max(mu * gain, goal.budget / 8)
            # Damping holds back the slopes at a small cluster, which cost little beside its place.
            slow = step > 6 or whole.damping > 1e-2 or excess < 0.1
            descent = last_layer if step % 2 and slow else whole
            if step > 6 and step % 4 == 3 and len(network.layers[0]) + 4 <= most_units:
                network = self._widened(now, for_scale=excess < 1 or step % 8 == 3)
                last_layer.damping = min(last_layer.damping, 1e-9)
            descent.smoothing = 0.01 * goal.budget * (1 + max(excess, 0))
            tolerance = max(_TRUE_ENOUGH, float(np.sort(now.errors)[len(now.errors) // 3]))
            error = replace(self._error, weights=mu * self._error.weights, tolerance=tolerance)
            network = descent.run(network, [self._loss, error], 1, bound=bound)

    def _polished(self, now: Candidate, goal: Goal) -> Iterator[Candidate]:
        """Networks with less loss, if this one has a negligible loss but not the least."""
        descent = Descent(self._points.targets.ridge / 1000, 1e-12, outputs_only=True)
        for _ in range(6 * (goal.budget > _SQUEEZED_BUDGET * goal.floor)):
            # A scale that the floor would shear must be held as firmly as that pulls.
            mu = max(_BUDGET * now.loss, goal.floor / 3 * (now.loss > 1.1 * goal.floor))
            error = replace(self._error, weights=self._error.weights * mu)
            self._bound.weight = min(self._bound.weight, now.loss)
            before, network = (
                now,
                descent.run(now.network, [self._loss, error], 1, bound=self._bound),
            )
            now = self._judged(network)
            if self.keeps_bound(network):
                yield now
            if now.loss > 0.98 * before.loss and now.log_error > before.log_error - 0.3:
                return

    def _judged(self, network: Network) -> Candidate:
        squares = self._error.squares(network)
        log_error = float(self._error.weights @ np.log(squares + _TRUE_ENOUGH**2)) / 2
        return Candidate(network, self._loss.cost(network), np.sqrt(squares), log_error)

    def _widened(self, now: Candidate, for_scale: bool) -> Network:
        """With four units that can set the slopes where the bound is tightest, or scale is bad."""
        network, spot = now.network, self._bound.tightest_point(now.network)
        if for_scale and not now.true_enough and self.keeps_bound(network):
            worst = np.argsort(now.errors[:_PROBES_AT_ROWS])[-_PROBES_AT_ROWS // 5 :]
            spot = self._error.probes.corners[0][:, self._random.choice(worst)]
        domain = self._base.domain
        angles = np.radians(self._random.uniform(0, 90) + np.array([0, 90, 45, 135]))
        slopes = np.array([np.cos(angles), np.sin(angles)]) / (
            domain.cell * np.array([3, 3, 12, 12])
        )
        biases = (network.shift[:, 0] - spot) @ slopes
        return network.with_units(np.vstack([slopes * network.scale, biases]).T)


def _scale_error(
    base: AzimuthalBase, points: TrainingSet, sample: Sample, random: np.random.Generator
) -> ScaleError:
    """Probes drawn by weight, each somewhere in its cell, and a few in the rest of the domain.

    A cell of one place reaches towards its neighbour: a scale that is true only at the place
    itself would be true for no distance.
    """
    shares = 0.75 * sample.weights / sample.weights.sum() + 0.25 / len(sample.weights)
    marks = (np.arange(_PROBES_AT_ROWS) + 0.5) / _PROBES_AT_ROWS
    cells = np.searchsorted(np.cumsum(shares), marks)
    vectors = cartesian(sample.coordinates)
    gaps = chords(vectors[:, cells], vectors)
    gaps[np.arange(len(cells)), cells] = base.domain.margin
    reach = np.where(sample.radii[cells] > 0, sample.radii[cells], gaps.min(axis=1))
    steps = random.normal(size=(2, len(cells))) * reach / 3
    around = random.permutation(points.support, axis=1)[:, :_PROBES_AROUND]
    places = np.hstack([displaced(sample.coordinates[:, cells], steps), around])
    weights = np.full(places.shape[1], _SHARE_AROUND / _PROBES_AROUND)
    weights[: len(cells)] = (1 - _SHARE_AROUND) / len(cells)
    return ScaleError(Probes.on_ground(base, places), weights, _TRUE_ENOUGH)
