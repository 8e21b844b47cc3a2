"""Grow a network where its residuals are largest, until it is good enough.

Random units waste most of a fit on finding their places, and never find those of a small cluster
far from the rest. So each new unit is the best of many that are drawn at the largest residuals, at
every scale from the gap between points to the whole map.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.model.fit.marquardt import Targets
from mlpmds_cli.model.network import Network

log = logging.getLogger(__name__)

# A step's cost grows with the square of the weights. A layer stops growing at the first; past the
# second a fit would take minutes.
_QUICK_WEIGHTS, MOST_WEIGHTS = 500, 2000
_FIRST_UNITS, _MORE_UNITS, MOST_UNITS = 16, 8, 64
_CANDIDATES = 160
_STEPS_A_ROUND, _LAST_STEPS = 4, 40
WillDo = Callable[[Network, float, float], bool]


def grow(
    empty: Network,
    targets: Targets,
    random: np.random.Generator,
    will_do: WillDo | None = None,
) -> Network:
    """One hidden layer, as narrow as will do. `empty` has that layer with no units yet.

    `will_do` may end it early. It is given the network, its cost, and the cost before it last grew.
    """
    weights_a_unit = len(targets.inputs) + 1 + len(targets.outputs)
    most = np.clip(_QUICK_WEIGHTS // weights_a_unit, _FIRST_UNITS, MOST_UNITS)
    network, cost = empty, np.inf
    for width in range(_FIRST_UNITS, most + 1, _MORE_UNITS):
        network = _widened(network, targets, width - network.widths[0], random)
        network = targets.fit(network, _STEPS_A_ROUND)
        cost, last = targets.cost(network), cost
        log.debug("Network of %d units: cost %.3g of enough", width, cost / targets.enough)
        if cost <= targets.enough or (will_do and will_do(network, cost, last)):
            return network
    return replace(targets, enough=2 * targets.enough).fit(network, _LAST_STEPS)


def fit_layers(
    empty: Network, targets: Targets, sizes: Sequence[int], random: np.random.Generator
) -> Network:
    """Hidden layers of given sizes. The deeper ones start by passing the first one on."""
    first = _widened(empty, targets, sizes[0], random).layers[0]
    deeper = [
        np.eye(after, before + 1) + random.normal(0, 0.3 / np.sqrt(before), (after, before + 1))
        for before, after in pairwise(sizes)
    ]
    last = np.zeros((len(targets.outputs), sizes[-1] + 1))
    network = targets.with_best_outputs(replace(empty, layers=(first, *deeper, last)))
    return targets.fit(network, _LAST_STEPS)


def _widened(
    network: Network, targets: Targets, units: int, random: np.random.Generator
) -> Network:
    """With more hidden units, chosen one by one for how much of the residuals each explains."""
    signals = network.signals(targets.inputs)
    importance = np.sqrt(np.sum(targets.roots**2, axis=(0, 1)))
    gaps = signals[-1] - targets.outputs
    residuals, least_reach = (
        gaps * importance,
        np.linalg.norm(gaps, axis=0) * targets.gentleness / network.scale,
    )
    candidates = _candidates(
        signals[0][:-1], residuals, least_reach, max(_CANDIDATES, 2 * units), random
    )
    pool = replace(network, layers=(candidates, np.zeros((1, len(candidates) + 1))))
    shapes = pool.signals(targets.inputs)[1][:-1] * importance
    least = 1e-9 * np.sum(shapes**2, axis=1) + 1e-300
    known = np.linalg.qr((signals[1] * importance).T)[0]
    chosen: list[int] = []
    shapes -= (shapes @ known) @ known.T
    for _ in range(units):
        novelty = np.einsum("cn,cn->c", shapes, shapes) + least
        gains = np.sum((shapes @ residuals.T) ** 2, axis=1) / novelty
        gains[chosen] = -1
        chosen.append(best := int(np.argmax(gains)))
        shapes -= np.outer(shapes @ shapes[best] / novelty[best], shapes[best])
    return targets.with_best_outputs(network.with_units(candidates[chosen]))


def _candidates(
    points: Floats, residuals: Floats, least_reach: Floats, count: int, random: np.random.Generator
) -> Floats:
    """(count, P + 1) units, each turning on near one of (P, n) points over the way to another."""
    chances = np.linalg.norm(residuals, axis=0) + 1e-300
    chosen = random.choice(len(chances), count, p=chances / chances.sum())
    centres = points[:, chosen]
    gaps = points[:, None, :: 1 + len(chances) // 400] - centres[:, :, None]
    lengths = np.linalg.norm(gaps, axis=0)
    ranks = np.ceil(10 ** random.uniform(-1.7, 0, count) * (lengths.shape[1] - 1)).astype(int)
    partners = np.arange(count), np.argsort(lengths, axis=1)[np.arange(count), ranks]
    reach = np.where(lengths[partners] > 1e-6, lengths[partners], 1.0)
    directions = random.normal(size=centres.shape) * 2 / np.sqrt(len(points))
    directions += gaps[:, *partners] / reach
    reach = np.maximum(reach, least_reach[chosen] * 10 ** random.uniform(0, 0.7, count))
    slopes = directions / (np.linalg.norm(directions, axis=0) * reach)
    biases = random.normal(0, 0.5, count) - np.sum(slopes * centres, axis=0)
    return np.vstack([slopes, biases]).T
