"""A Landmark MDS model: choose the landmarks, solve them, and put the map in its frame."""

from collections.abc import Callable
from dataclasses import asdict, replace

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.earth.coordinates import canonical, cartesian
from mlpmds_cli.mds.landmarks import fit_landmarks
from mlpmds_cli.mds.orientation import earth_frame, principal_frame
from mlpmds_cli.model.fit.training import base_models
from mlpmds_cli.model.learning import describe, resolve_metric
from mlpmds_cli.model.projection import Model
from mlpmds_cli.sampling.maxmin import spread_out
from mlpmds_cli.sampling.sample import Sample
from mlpmds_cli.sampling.samplers import Drawn
from mlpmds_cli.settings import LandmarkSettings, MdsSettings, SampleSettings


def learn_landmarks(
    draw: Callable[[SampleSettings], Drawn],
    settings: LandmarkSettings,
    seed: int,
    features: tuple[str, ...] = (),
    altitude: str | None = None,
    jobs: int | None = None,
) -> tuple[Model, Floats, Drawn]:
    """A model, its eigenvalues, and a draw to judge it on. `draw` makes a pass over the rows."""
    on_earth, count = not features, settings.landmarks
    metric = str(resolve_metric(MdsSettings(settings.metric), on_earth).metric)
    altitude = altitude if on_earth and metric == "euclidean" else None
    drawn = draw(SampleSettings(size=max(count, SampleSettings.size)))
    # Max-min chooses among one row of each small cell. For a random choice, shuffled rows come
    # before those, which then only make up for repeats.
    draws = [drawn.evidence]
    if settings.choice == "random" or features:
        draws.insert(0, draw(SampleSettings(size=count, method="uniform")).evidence)
    candidates = np.hstack([each.coordinates[:, each.weights > 0] for each in draws])
    if on_earth and not altitude:
        candidates = candidates[:2]
    chosen = choose_landmarks(candidates, count, settings.choice, on_earth, seed)
    model, eigenvalues = _landmark_model(
        chosen, drawn.sample, metric, settings.dim, features, altitude, jobs
    )
    recorded = {"lmds": asdict(replace(settings, metric=metric))}
    return replace(model, seed=seed, settings=recorded), eigenvalues, drawn


def choose_landmarks(
    candidates: Floats, count: int, choice: str, on_earth: bool, seed: int
) -> Floats:
    """At most `count` distinct ones of (P, n) candidates.

    "random" takes the first, as they come shuffled; "maxmin" spreads out from a random one.
    """
    if on_earth:
        candidates = canonical(candidates)
    if choice == "maxmin":
        first = int(np.random.default_rng(seed).integers(candidates.shape[1]))
        vectors = cartesian(candidates) if on_earth else candidates
        return candidates[:, spread_out(vectors, count, [first])[0]]
    # Nearly always, a short head holds enough distinct points.
    for head in candidates[:, : 2 * count], candidates:
        firsts = np.sort(np.unique(head, axis=1, return_index=True)[1])
        if len(firsts) >= count:
            break
    return candidates[:, firsts[:count]]


def _landmark_model(
    coordinates: Floats,
    sample: Sample,
    metric: str,
    dim: int,
    features: tuple[str, ...],
    altitude: str | None,
    jobs: int | None,
) -> tuple[Model, Floats]:
    """The model of (P, k) landmarks, and their eigenvalues. `sample` sets its frame and domain."""
    landmarks, eigenvalues = fit_landmarks(coordinates, metric, not features, dim, jobs)
    sample = sample._replace(coordinates=sample.coordinates[: len(coordinates)])
    positions = landmarks.place(sample.coordinates)
    if features:
        linear, offset = principal_frame(sample.weights, positions)
    else:
        linear, offset = earth_frame(sample.coordinates, sample.weights, positions)
    base = next(base_models(sample, linear @ positions + offset, metric, features, altitude))
    model = replace(base, landmarks=landmarks.moved(linear, offset))
    return replace(model, facts=describe(model, sample)), eigenvalues
