"""Training as the commands and the estimator do it: with a held-out share, and facts for `info`."""

import logging
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.orientation import frame_chart
from mlpmds_cli.model.domain import Region
from mlpmds_cli.model.fit.training import train_best
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.settings import MdsSettings, TrainSettings

log = logging.getLogger(__name__)

# A domain that comes within this share of the rim's distance surrounds the tear.
_NEAR_THE_RIM = 0.7


def resolve_metric(settings: MdsSettings, on_earth: bool) -> MdsSettings:
    """The settings with their metric spelled out."""
    if not on_earth and settings.metric not in (None, "euclidean"):
        raise MlpmdsError(f"`metric` {settings.metric} is for places; features are Euclidean")
    return replace(settings, metric=settings.metric or ("geodesic" if on_earth else "euclidean"))


def learn(
    sample: Sample,
    positions: Floats,
    mds: MdsSettings,
    settings: TrainSettings,
    seed: int,
    features: tuple[str, ...] = (),
    altitude: str | None = None,
) -> tuple[Model, Ints]:
    """A model of a sample's (dim, m) positions, and the indices of the points it was not shown."""
    mds = resolve_metric(mds, not features)
    # The layout in memory decides the order of sums, and so the last bits of the model.
    sample, positions = Sample(*map(np.ascontiguousarray, sample)), np.ascontiguousarray(positions)
    if not features and (mds.metric != "euclidean" or len(sample.coordinates) == 2):
        if altitude:
            log.info("Only `metric` euclidean uses altitude; this map is of the surface.")
        sample, altitude = sample._replace(coordinates=sample.coordinates[:2]), None
    order = np.random.default_rng(seed).permutation(len(sample.weights))
    held_out, shown = map(np.sort, np.split(order, [round(settings.holdout * len(order))]))
    if not sample.weights[shown].any():
        raise MlpmdsError(f"`holdout` {settings.holdout:g} leaves no point to learn from")
    model = train_best(sample, shown, positions, mds, settings, seed, features, altitude)
    recorded = {"mds": asdict(mds), "train": asdict(settings)}
    return replace(model, settings=recorded, facts=describe(model, sample)), held_out


def describe(model: Model, sample: Sample) -> dict[str, Any]:
    """What `info` says of a model beyond its parts: its size, its origin, and any tear."""
    positions, _ = model.project(sample.coordinates)
    facts = {"points": len(sample.weights), "width": float(np.ptp(positions, axis=1).max())}
    chart, domain = model.chart, model.domain
    if not (isinstance(chart, Azimuthal) and isinstance(domain, Region)):
        return facts
    centre, _ = frame_chart(sample.coordinates, sample.weights, positions)
    rim = np.pi * chart.radius
    reach = np.hypot(*domain.lattice(1, rim)).max(initial=0) / rim
    tear = None
    if reach > _NEAR_THE_RIM and model.inputs == "base" and model.landmarks is None:
        latitude, longitude = chart.inverse(np.array([[0.0], [rim]]))[:, 0].tolist()
        tear = {"latitude": latitude, "longitude": longitude, "in_domain": bool(reach > 0.999)}
    return facts | {"centre": asdict(centre), "tear": tear}
