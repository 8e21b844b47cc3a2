"""Generated views of a cloud."""

from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.cameras import random_projections
from mlpmds_cli.mpse.settings import SimulationSettings
from mlpmds_cli.quality.cloud import diameter
from mlpmds_cli.settings import DEFAULT_SEED


class Simulation(NamedTuple):
    """(O,) view and point numbers, (q, O) keypoints, (O,) wrong matches, (K, q, d) projections."""

    view: Ints
    point: Ints
    image: Floats
    wrong: Bools
    projections: Floats


def simulate_views(
    cloud: Floats,
    settings: SimulationSettings | None = None,
    projections: Floats | None = None,
    seed: int = DEFAULT_SEED,
) -> Simulation:
    """Views of a (d, N) cloud, from random directions unless `projections` are given.

    A wrong match shows another point of the cloud in the place of the right one.
    """
    settings, random = settings or SimulationSettings(), np.random.default_rng(seed)
    dim, count = cloud.shape
    if settings.view_dim >= dim:
        raise MlpmdsError(f"a cloud of {dim} dimensions has no views of {settings.view_dim}")
    if projections is None:
        projections = random_projections(settings.views, settings.view_dim, dim, random)
    views = len(projections)
    projections = projections * (1 + settings.zoom * random.uniform(-1, 1, (views, 1, 1)))
    view, point = np.nonzero(_visibility(views, count, settings, random))
    wrong = random.random(len(point)) < settings.wrong
    shown = np.where(wrong, (point + random.integers(1, max(count, 2), len(point))) % count, point)
    parts = np.split(shown, np.searchsorted(view, np.arange(1, views)))
    image = np.hstack([each @ cloud[:, own] for each, own in zip(projections, parts, strict=True)])
    if settings.distance:
        image = _in_perspective(image, cloud, projections[view], shown, settings.distance)
    if settings.noise:
        image += random.normal(0, settings.noise * diameter(cloud), image.shape)
    return Simulation(view, point, image, wrong, projections)


def _in_perspective(
    image: Floats, cloud: Floats, projections: Floats, shown: Ints, distance: float
) -> Floats:
    """P x / (1 + depth / distance), about the cloud's centre, for each keypoint's projection."""
    if projections.shape[1:] != (2, 3):
        raise MlpmdsError("`distance` is for 2D views of a 3D cloud")
    centre, axes = cloud.mean(axis=1), np.cross(projections[:, 0], projections[:, 1])
    depths = np.vecdot(axes, cloud.T[shown] - centre) / np.linalg.norm(axes, axis=1)
    return (image - (projections @ centre).T) / (1 + depths / (distance * diameter(cloud)))


def _visibility(
    views: int, count: int, settings: SimulationSettings, random: np.random.Generator
) -> Bools:
    if settings.seen_by is None:
        return np.array([random.random(count) < settings.visible for _ in range(views)])
    if settings.seen_by > views:
        raise MlpmdsError(f"a point cannot be seen by {settings.seen_by} of {views} views")
    return random.permuted(np.tile(np.arange(views)[:, None] < settings.seen_by, count), axis=0)
