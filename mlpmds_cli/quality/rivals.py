"""A map and its rivals, each scored on the same pairs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, row_blocks
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.quality.figures import (
    Band,
    Bands,
    Errors,
    best_scale,
    measure_errors,
    percentiles,
    worst_relative_error,
)
from mlpmds_cli.quality.pairs import PairSample
from mlpmds_cli.quality.rows import ScoredRows
from mlpmds_cli.quality.truth import Forward, GroundTruth, pair_distances
from mlpmds_cli.results import inline, optional
from mlpmds_cli.threads import ordered_map

if TYPE_CHECKING:
    from mlpmds_cli.design.tuning import Tuned

THIS_MAP, YOUR_CRS = "this map", "your CRS"
_FITTED_ROWS = 100_000


@dataclass(frozen=True)
class NeighbourErrors:
    median_distance_m: float
    errors: Errors = inline()


@dataclass(frozen=True, kw_only=True)
class MethodScore:
    """The figures of one way to map the rows, after its distances are multiplied by `scale`.

    The worst error is of the pairs and the neighbours. A tuned projection has its `proj` string.
    """

    errors: Errors = inline()
    scale: float
    bands: list[Band]
    neighbours: NeighbourErrors
    worst_relative_error: float = np.nan
    proj: str | None = optional()


class Alternatives(NamedTuple):
    """By name, what a user would pick instead of the map, and the PROJ string of a tuned one."""

    forwards: dict[str, Forward]
    strings: dict[str, str]


def fit_alternatives(rows: ScoredRows, random: np.random.Generator) -> Alternatives:
    truth, (drawn, weights) = rows.truth, rows.main.choose(_FITTED_ROWS, random)
    rivals = truth.rivals(truth.coordinates.take(drawn, axis=1), weights, len(rows.positions))
    tuned = _tuned(truth, drawn, weights)
    rivals |= {each.name: each.forward for each in tuned}
    return Alternatives(rivals, {each.name: f"{each.definition} +datum=WGS84" for each in tuned})


def score_methods(
    rows: ScoredRows, pairs: PairSample, neighbours: PairSample, alternatives: Alternatives
) -> tuple[dict[str, MethodScore], dict[str, Floats]]:
    """Each method's figures and its distances of the pairs.

    Rivals get their best scale. The user's own CRS is taken as it is, if the map is in metres.
    """
    truth, ends = rows.truth, np.hstack([pairs[:2], neighbours[:2]])
    distances = {THIS_MAP: rows.distances(*ends)}
    if len(reference := rows.batch.reference):
        distances["reference"] = pair_distances(reference, ends[0], ends[1], truth.jobs)
    rivals, strings = alternatives
    theirs = {} if rows.rival is None else {YOUR_CRS: rows.rival}
    rescaled = {*rivals, *(() if truth.unit == "m" else theirs)}
    distances |= _rival_distances(truth, rivals | theirs, ends)
    if theirs.keys() - distances:
        raise MlpmdsError("`rival` cannot place all of the rows; leave it out, or give another")
    bands, count = Bands(pairs), len(pairs.true)
    true = np.append(pairs.true, neighbours.true)
    spacing = percentiles(neighbours.true, neighbours.weights)["p50"]

    def score(name: str) -> MethodScore:
        scale = best_scale(pairs, distances[name][:count]) if name in rescaled else 1.0
        distances[name] *= scale
        far, near = np.split(distances[name], [count])
        return MethodScore(
            errors=measure_errors(pairs, far, free_scale=name in rescaled),
            scale=scale,
            bands=bands.figures(far),
            neighbours=NeighbourErrors(spacing, measure_errors(neighbours, near)),
            worst_relative_error=worst_relative_error(true, distances[name]),
            proj=strings.get(name),
        )

    scores = dict(zip(distances, ordered_map(score, distances, truth.jobs), strict=True))
    return scores, {name: values[:count] for name, values in distances.items()}


def _tuned(truth: GroundTruth, rows: Ints, weights: Floats) -> list["Tuned"]:
    """The best standard projection of the rows, if they are places."""
    if truth.places is None:
        return []
    from mlpmds_cli.design.tuning import tune_to_places

    tuned = tune_to_places(truth.places.take(rows, axis=1), weights)
    return [tuned] if tuned else []


def _rival_distances(
    truth: GroundTruth, rivals: dict[str, Forward], ends: Ints
) -> dict[str, Floats]:
    """Each rival's distances of (2, m) pairs. One that cannot place them all is left out."""
    used = np.zeros(truth.coordinates.shape[1], dtype=bool)
    used[ends] = True
    first, second = (np.cumsum(used, dtype=np.int32) - 1)[ends]
    coordinates = truth.coordinates.compress(used, axis=1)
    pieces = [coordinates[:, block] for block in row_blocks(coordinates.shape[1])]
    distances = {}
    for name, project in rivals.items():
        positions = np.hstack(list(ordered_map(project, pieces, truth.jobs)))
        if np.isfinite(positions).all():
            distances[name] = pair_distances(positions, first, second, truth.jobs)
    return distances
