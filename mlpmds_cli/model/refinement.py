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
from mlpmds_cli.model.bound import LEAST_SCALE, ScaleBound
from mlpmds_cli.model.domain import chords
from mlpmds_cli.model.lessons import Lessons
from mlpmds_cli.model.marquardt import Descent
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.objective import Objective
from mlpmds_cli.model.projection import Model
from mlpmds_cli.model.scale import Probes, ScaleError
from mlpmds_cli.sampling.sample import Sample

log = logging.getLogger(__name__)

# The budget, as a share of the floor's loss, which is twice its share of the RMS error. It is the
# larger one where the floor squeezes more than a few strays, so that no sound map can follow it.
_BUDGET, _SQUEEZED_BUDGET, _STRAYS = 9e-4, 7e-3, 3e-3
# A scale error under this is not worth any work.
_TRUE_ENOUGH = 2e-4
_PROBES_AT_ROWS, _PROBES_AROUND, _SHARE_AROUND = 300, 100, 0.03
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
        """Lower is better: the mean log scale error, and 3 for each budget that is overspent."""
        return candidate.log_error + 3 * max(self.excess(candidate) - 1, 0)

    def met_by(self, candidate: Candidate) -> bool:
        """Whether it is within the budget, and true in scale if the budget is large enough."""
        return self.excess(candidate) < 1 and (candidate.true_enough or self.budget < self.floor)

    def far_from(self, candidate: Candidate) -> bool:
        return candidate.loss > 1.5 * (self.floor + self.budget)


def _judged(network: Network, objective: Objective, error: ScaleError) -> Candidate:
    squares = error.squares(network)
    log_error = float(error.weights @ np.log(squares + _TRUE_ENOUGH**2)) / 2
    return Candidate(network, objective.cost(network), np.sqrt(squares), log_error)


def squeezed_share(model: Model, network: Network, lessons: Lessons) -> float:
    """The share of the weight that lies where a correction's scale is under the bound."""
    scales = Probes.on_ground(model, lessons.coordinates).least_scales(network)
    return float(lessons.shares[: len(scales)] @ (scales < LEAST_SCALE))


def refine(
    model: Model, network: Network, lessons: Lessons, sample: Sample, seed: int
) -> tuple[Candidate, Goal]:
    """The best correction for `model`, from one that follows the sample's embedding."""
    objective, bound = lessons.objective(), ScaleBound(model, sample)
    error = _scale_error(model, lessons, sample, np.random.default_rng(seed))
    floor = objective.loss(lessons.embedded)
    share = _SQUEEZED_BUDGET if squeezed_share(model, network, lessons) > _STRAYS else _BUDGET
    goal = Goal(floor, max(share * floor, lessons.negligible - floor))
    # A deep fold cannot be pushed out. The base has none, so start nearer to that.
    starts = [network.moved(share * np.eye(2)) for share in (1, 0.7, 0.5, 0.35, 0)]
    network = next((s for s in starts if bound.margins(s).min() > _DEEP_FOLD), starts[-1])
    violated = np.sum(bound.margins(network) < 0)
    bound.weight = 10 * (objective.cost(network) + goal.budget) / (10 + violated)
    sound = list(_descend(network, objective, error, bound, goal, lessons.targets.ridge))
    return min(sound or [_judged(starts[-1], objective, error)], key=goal.score), goal


def _descend(
    network: Network,
    objective: Objective,
    error: ScaleError,
    bound: ScaleBound,
    goal: Goal,
    ridge: float,
) -> Iterator[Candidate]:
    """The networks that keep the bound, of all that are met on the way down."""
    whole = Descent(ridge, 1e-3, objective.stepped)
    last_layer = Descent(ridge, 1e-12, outputs_only=True)
    mu, scores = 2 * goal.budget, [np.inf]
    for step in range(_MOST_STEPS):
        now, margin = _judged(network, objective, error), bound.margins(network).min()
        excess, scores = goal.excess(now), [*scores[-2:], goal.score(now)]
        log.debug("Refining: %.2f budgets, score %.3f, margin %.3f", excess, scores[-1], margin)
        if margin >= 0:
            yield now
            stalled = 0 < np.ptp(scores) < (0.05 + 0.01 * excess if excess > 0.6 else 0.015)
            if stalled or (excess < 1 and now.true_enough):
                return
        elif step:
            bound.weight *= 2
        if min(whole.damping, last_layer.damping) > _STUCK:
            return
        if step:
            gain = np.sqrt(0.8 / np.clip(excess, 0.8 if now.true_enough else 0.2, 3.2))
            mu = max(mu * gain, goal.budget / 8)
        tolerance = max(_TRUE_ENOUGH, float(np.sort(now.errors)[len(now.errors) // 3]))
        weighted = replace(error, weights=mu * error.weights, tolerance=tolerance)
        # Damping holds back the slopes at a small cluster, which cost little beside its place.
        slow = step > 6 or whole.damping > 1e-2 or excess < 0.1
        descent = last_layer if step % 2 and slow else whole
        network = descent.run(network, [objective, weighted], 1, bound=bound)


def _scale_error(
    model: Model, lessons: Lessons, sample: Sample, random: np.random.Generator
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
    gaps[np.arange(len(cells)), cells] = model.domain.margin
    reach = np.where(sample.radii[cells] > 0, sample.radii[cells], gaps.min(axis=1))
    steps = random.normal(size=(2, len(cells))) * reach / 3
    around = random.permutation(lessons.support, axis=1)[:, :_PROBES_AROUND]
    places = np.hstack([displaced(sample.coordinates[:, cells], steps), around])
    weights = np.full(places.shape[1], _SHARE_AROUND / _PROBES_AROUND)
    weights[: len(cells)] = (1 - _SHARE_AROUND) / len(cells)
    return ScaleError(Probes.on_ground(model, places), weights, _TRUE_ENOUGH)
