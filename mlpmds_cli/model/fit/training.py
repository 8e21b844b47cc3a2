"""From an embedded sample to a model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import weighted_centre
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.embed import embed_points
from mlpmds_cli.mds.procrustes import fit_rigid
from mlpmds_cli.mds.search import Problem
from mlpmds_cli.mds.starts import charts_for
from mlpmds_cli.model.domain import Box, Region
from mlpmds_cli.model.fit.adam import fit_adam
from mlpmds_cli.model.fit.growth import MOST_UNITS, MOST_WEIGHTS, fit_layers, grow
from mlpmds_cli.model.fit.refinement import Candidate, Goal, Refinement, squeezed_share
from mlpmds_cli.model.fit.targets import Lessons
from mlpmds_cli.model.frames import upright
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.principal import Principal
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import MdsSettings, TrainSettings

# Levenberg-Marquardt learns from at most this many of the sample, for each input of the network.
_LESSONS_AN_INPUT = 500
_MOST_LESSONS = 3000


class Trained(NamedTuple):
    """A model and, if it was refined, its network's figures and what they should have been."""

    model: Model
    refined: tuple[Candidate, Goal] | None = None


def train_best(
    sample: Sample,
    shown: Ints,
    positions: Floats,
    mds: MdsSettings,
    settings: TrainSettings,
    seed: int,
    features: tuple[str, ...],
    altitude: str | None,
) -> Model:
    """The best model of an embedded sample, of which the network sees only the `shown` points."""
    taught, tried = Sample(*(array[..., shown] for array in sample)), []

    def attempts(layout: Floats) -> Iterator[Trained]:
        for base in base_models(sample, layout, str(mds.metric), features, altitude):
            yield train(base, taught, layout[:, shown], mds, settings, seed)

    for layout in _layouts(sample, positions, mds, seed):
        for model, refined in attempts(layout):
            if refined is None:
                return model
            tried.append((model, *refined))
            if refined[1].met_by(refined[0]):
                break
        goal = tried[0][2]
        model, best, _ = min(tried, key=lambda attempt: goal.score(attempt[1]))
        if not goal.far_from(best):
            break
    return model


def _layouts(sample: Sample, positions: Floats, mds: MdsSettings, seed: int) -> Iterator[Floats]:
    """The embedding, and then the minimum nearest to the azimuthal map at the centre.

    The lowest minimum may have clusters in an order that no map without a fold can give them.
    """
    yield positions
    centre = Azimuthal(*weighted_centre(sample.coordinates, sample.weights))
    yield embed_points(sample.coordinates, sample.weights, mds, seed=seed, start=centre).positions


def base_models(
    sample: Sample,
    positions: Floats,
    metric: str,
    features: tuple[str, ...] = (),
    altitude: str | None = None,
) -> Iterator[Model]:
    """Base maps for a sample's (dim, m) positions, with their domains; the most promising first."""
    if features:
        principal = Principal.fit(sample.coordinates, sample.weights, len(positions))
        plane = principal.forward(sample.coordinates)
        linear, offset = fit_rigid(plane, positions, sample.weights, mirror=True)
        yield Model(principal, linear, offset, Box.around(sample), metric=metric, features=features)
        return
    few, shares = _stand_ins(sample, metric, True, 1000)
    for chart in charts_for(sample.coordinates[:, few], shares, positions[:, few]):
        plane = chart.forward(sample.coordinates)
        linear, offset = fit_rigid(plane, positions, sample.weights)
        # A fade that is wide beside the correction is too gentle to fold the map.
        largest = float(np.linalg.norm(linear @ plane + offset - positions, axis=0).max())
        domain = Region.around(sample, chart, 3 * largest)
        yield Model(chart, linear, offset, domain, metric=metric, altitude=altitude)


def train(
    base: Model,
    sample: Sample,
    positions: Floats,
    mds: MdsSettings,
    settings: TrainSettings,
    seed: int,
) -> Trained:
    """`base` with a network that takes the sample to the positions that `mds` gave it."""
    if base.features and settings.inputs != "base":
        settings = replace(settings, inputs="cartesian")
    base = replace(base, inputs=settings.inputs, seed=seed)
    plane = base.chart.forward(sample.coordinates)
    inputs = base.network_inputs(plane, sample.coordinates)
    if _uses_adam(settings, len(inputs), base):
        known = (base.linear @ plane + base.offset) * (settings.inputs == "base")
        network = fit_adam(inputs, positions - known, sample.weights, settings, seed)
        return Trained(replace(base, network=network))

    size = min(_LESSONS_AN_INPUT * len(inputs), _MOST_LESSONS)
    few, shares = _stand_ins(sample, base.metric, not base.features, size)
    lessons = Lessons(base, sample.coordinates[:, few], shares, positions[:, few], mds, seed)
    targets, random = lessons.targets, np.random.default_rng(seed)
    network = Network.empty(targets.inputs, lessons.shares, base.dim, settings.activation or "isru")
    on_surface = base.dim == 2 and base.inputs == "base" and base.metric != "euclidean"
    if settings.layers:
        network = fit_layers(network, targets, settings.layers, random)
    else:
        will_do = partial(_ready_to_refine, base, lessons) if on_surface else None
        network = grow(network, targets, random, will_do)
    if not on_surface:
        return Trained(replace(base, network=network))
    refinement = Refinement(base, lessons, sample, seed)
    # A classical layout is no minimum of the objective, which would pull the map away from it.
    if mds.solver == "classical" and refinement.keeps_bound(network):
        return Trained(upright(replace(base, network=network), sample))
    best, goal = refinement.run(network, 0 if settings.layers else MOST_UNITS)
    return Trained(upright(replace(base, network=best.network), sample), (best, goal))


def _ready_to_refine(
    base: Model, lessons: Lessons, network: Network, cost: float, before: float
) -> bool:
    """Whether more units would only chase a squeeze that must be undone, or the support points."""
    targets = lessons.targets
    if squeezed_share(base, network, lessons) > 0:
        return cost < 5 * targets.enough or cost > 0.6 * before
    of_sample = replace(targets, roots=targets.roots * (lessons.shares > 0))
    return cost > (0.7 if of_sample.cost(network) < targets.enough else 0.95) * before


def _stand_ins(sample: Sample, metric: str, on_earth: bool, size: int) -> tuple[Ints, Floats]:
    shares = sample.weights / sample.weights.sum()
    return Problem.of(sample.coordinates, shares, metric, on_earth).stand_ins(size)


def _uses_adam(settings: TrainSettings, inputs: int, base: Model) -> bool:
    sizes = [inputs, *(settings.layers or [16]), base.dim]
    weights = sum((before + 1) * after for before, after in pairwise(sizes))
    if settings.optimizer == "lm" and weights > MOST_WEIGHTS:
        raise MlpmdsError(
            f"`optimizer` lm fits at most {MOST_WEIGHTS:,} weights, and these layers have "
            f"{weights:,}; use `optimizer` adam"
        )
    if settings.optimizer != "auto":
        return settings.optimizer == "adam"
    # A layout of features is rough, and a close fit of it is no truer for new rows.
    return weights > MOST_WEIGHTS or (bool(base.features) and settings.activation != "isru")
