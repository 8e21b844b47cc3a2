"""From an embedded sample to a model."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.procrustes import fit_rigid
from mlpmds_cli.mds.search import Problem
from mlpmds_cli.mds.starts import closest_azimuthal
from mlpmds_cli.model.adam import fit_adam
from mlpmds_cli.model.domain import Box, Region
from mlpmds_cli.model.frames import upright
from mlpmds_cli.model.growth import MOST_WEIGHTS, fit_layers, grow
from mlpmds_cli.model.lessons import Lessons
from mlpmds_cli.model.mending import unfold
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.principal import Principal
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import MdsSettings, TrainSettings

# Levenberg-Marquardt learns from at most this many of the sample, for each input of the network.
_LESSONS_AN_INPUT = 500
_MOST_LESSONS = 3000


def base_model(
    sample: Sample,
    positions: Floats,
    metric: str,
    features: tuple[str, ...] = (),
    altitude: str | None = None,
) -> Model:
    """The base map nearest a sample's (dim, m) positions, and the domain; no correction yet."""
    chart: Azimuthal | Principal
    if features:
        chart = Principal.fit(sample.coordinates, sample.weights, len(positions))
    else:
        few, shares = _stand_ins(sample, metric, True, 1000)
        chart = closest_azimuthal(sample.coordinates[:, few], shares, positions[:, few])
    plane = chart.forward(sample.coordinates)
    linear, offset = fit_rigid(plane, positions, sample.weights, mirror=bool(features))
    if isinstance(chart, Principal):
        return Model(chart, linear, offset, Box.around(sample), metric=metric, features=features)
    # A fade that is wide beside the correction is too gentle to fold the map.
    largest = float(np.linalg.norm(linear @ plane + offset - positions, axis=0).max())
    domain = Region.around(sample, chart, 3 * largest)
    return Model(chart, linear, offset, domain, metric=metric, altitude=altitude)


def train(
    base: Model,
    sample: Sample,
    positions: Floats,
    mds: MdsSettings,
    settings: TrainSettings,
    seed: int,
) -> Model:
    """`base` with a network that takes the sample to the positions that `mds` gave it."""
    if base.features and settings.inputs != "base":
        settings = replace(settings, inputs="cartesian")
    base = replace(base, inputs=settings.inputs, seed=seed)
    plane = base.chart.forward(sample.coordinates)
    inputs = base.network_inputs(plane, sample.coordinates)
    if _uses_adam(settings, len(inputs), base):
        known = (base.linear @ plane + base.offset) * (settings.inputs == "base")
        network = fit_adam(inputs, positions - known, sample.weights, settings, seed)
        return replace(base, network=network)

    size = min(_LESSONS_AN_INPUT * len(inputs), _MOST_LESSONS)
    few, shares = _stand_ins(sample, base.metric, not base.features, size)
    lessons = Lessons(base, sample.coordinates[:, few], shares, positions[:, few], mds, seed)
    targets, random = lessons.targets, np.random.default_rng(seed)
    network = Network.empty(targets.inputs, lessons.shares, base.dim, settings.activation or "isru")
    if settings.layers:
        network = fit_layers(network, targets, settings.layers, random)
    else:
        network = grow(network, targets, random)
    if not (base.dim == 2 and base.inputs == "base" and base.metric != "euclidean"):
        return replace(base, network=network)
    return upright(replace(base, network=unfold(base, network, lessons)), sample)


def _stand_ins(sample: Sample, metric: str, on_earth: bool, size: int) -> tuple[Ints, Floats]:
    shares = sample.weights / sample.weights.sum()
    return Problem.of(sample.coordinates, shares, metric, on_earth).stand_ins(size)


def _uses_adam(settings: TrainSettings, inputs: int, base: Model) -> bool:
    sizes = [inputs, *(settings.layers or [16]), base.dim]
    weights = sum((before + 1) * after for before, after in pairwise(sizes))
    if settings.optimizer == "lm" and weights > MOST_WEIGHTS:
        raise MlpmdsError(
            f"--optimizer lm fits at most {MOST_WEIGHTS:,} weights, and these layers have "
            f"{weights:,}; use --optimizer adam"
        )
    if settings.optimizer != "auto":
        return settings.optimizer == "adam"
    # A layout of features is rough, and a close fit of it is no truer for new rows.
    return weights > MOST_WEIGHTS or (bool(base.features) and settings.activation != "isru")
