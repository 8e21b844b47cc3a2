"""Score a map: every figure that `eval` reports. The fields are the keys of its summary."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, sum_by
from mlpmds_cli.model.projection import tissot
from mlpmds_cli.progress import progress
from mlpmds_cli.quality.drawing import draw_by_error
from mlpmds_cli.quality.figures import (
    Errors,
    best_scale,
    measure_errors,
    percentiles,
    rms,
    rmse_interval,
    worst_relative_error,
)
from mlpmds_cli.quality.groups import GroupErrors
from mlpmds_cli.quality.neighbours import NeighbourSearch, false_neighbours
from mlpmds_cli.quality.pairs import Anchors, PairSample, choose_pairs
from mlpmds_cli.quality.reference import MapComparison
from mlpmds_cli.quality.rivals import THIS_MAP, MethodScore, fit_alternatives, score_methods
from mlpmds_cli.quality.rows import ScoredRows, WeightedRows
from mlpmds_cli.quality.truth import pair_distances
from mlpmds_cli.results import inline, optional
from mlpmds_cli.threads import ordered_map

if TYPE_CHECKING:
    from mlpmds_cli.model.model import Model

_WORST_PAIRS = 5
_SHOWN_PAIRS = 4000
_TISSOT_ROWS = 50_000
_TISSOT_LEVELS = {"min": 0.0, "p5": 0.05, "p50": 0.5, "p95": 0.95, "max": 1.0}


class PairError(NamedTuple):
    rows: list[int]
    coordinates: list[list[float]]
    true_m: float
    map_m: float
    error_m: float


class Overlap(NamedTuple):
    share: float
    worst_pair: PairError | None


class OwnMetricError(NamedTuple):
    name: str
    rmse_m: float


@dataclass(frozen=True)
class OutsideErrors:
    """Of the pairs that have a row outside the domain."""

    rmse_interval_m: list[float]
    worst_pairs: list[PairError]
    worst_relative_error: float
    errors: Errors = inline()


@dataclass(frozen=True)
class Rival:
    name: str
    score: MethodScore = inline()


@dataclass(frozen=True)
class DistortionSummary:
    """Weighted percentiles of each of Tissot's measures, and how many rows are on a fold."""

    rows: int
    folded_rows: int
    measures: dict[str, dict[str, float]] = inline()


@dataclass(frozen=True, kw_only=True)
class Score:
    """How true a map's distances are. All but `outside` and `rmse_all_rows_m` are of main rows."""

    ours: MethodScore = inline()
    rmse_interval_m: list[float]
    all_pairs: bool
    scored_rows: int
    outside_rows: int
    scored: Literal["in_domain", "all"]
    best_scale: float
    rmse_at_best_scale_m: float
    own_metric: OwnMetricError | None
    worst_pairs: list[PairError]
    overlap: Overlap
    outside: OutsideErrors | None
    rmse_all_rows_m: float
    rivals: list[Rival]
    distortion: DistortionSummary | None = optional()

    @property
    def methods(self) -> dict[str, MethodScore]:
        return {THIS_MAP: self.ours} | {rival.name: rival.score for rival in self.rivals}


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What was read, its score if it has a ground truth, and its distance from any reference."""

    score: Score | None = inline()
    unit: str
    metres_per_unit: float | None
    coordinate_columns: list[str]
    dim: int
    weight_column: str | None
    rows: int
    not_scored: dict[str, int]
    seed: int
    reference: MapComparison | None = optional()
    of_shapes: bool | None = optional()
    by: str | None = optional()
    groups: list[GroupErrors] | None = optional()


class Report(NamedTuple):
    """What is drawn of a score: each method's figures, and its distances of a few pairs."""

    unit: str
    methods: dict[str, MethodScore]
    true: Floats
    mapped: dict[str, Floats]


@progress("Scoring")
def score_map(
    rows: ScoredRows, count: int | None, seed: int, model: "Model | None" = None
) -> tuple[Score, Report]:
    """Score on `count` pairs, or on all if they are no more. Two rows must have a weight."""
    for_pairs, for_neighbours, random, for_rows = np.random.default_rng(seed).spawn(4)
    search = NeighbourSearch(rows, for_neighbours)
    rows, neighbours = search.pairs(draw_by_error(rows, for_rows, search))
    steps = (
        lambda: _pairs_inside_and_outside(rows, count, for_pairs),
        lambda: fit_alternatives(rows, random),
    )
    found: list[Any] = list(ordered_map(lambda step: step(), steps, rows.truth.jobs))
    (pairs, outside), alternatives = found
    outside_rows = int(rows.counts[0])

    methods, distances = score_methods(rows, pairs, neighbours, alternatives)
    ours, mapped = methods[THIS_MAP], distances[THIS_MAP]
    scale = best_scale(pairs, mapped)
    overlap, worst = false_neighbours(rows, scale, random)
    score = Score(
        ours=ours,
        rmse_interval_m=rmse_interval(pairs, mapped),
        all_pairs=pairs.complete,
        scored_rows=rows.main.count,
        outside_rows=outside_rows,
        scored="all" if outside_rows and not outside else "in_domain",
        best_scale=scale,
        rmse_at_best_scale_m=rms(scale * mapped - pairs.true, pairs.weights),
        own_metric=_own_metric_error(rows, pairs, mapped),
        worst_pairs=_worst_pairs(rows, pairs, mapped),
        overlap=Overlap(overlap, worst and _pair_error(rows, *worst)),
        outside=outside,
        rmse_all_rows_m=_rmse_of_all(rows, ours.errors.rmse_m, outside),
        rivals=[Rival(name, each) for name, each in methods.items() if name != THIS_MAP],
        distortion=None if model is None else _distortion(rows, model, seed),
    )
    shown: Ints = np.arange(len(mapped))
    if len(shown) > _SHOWN_PAIRS:
        shown = WeightedRows(pairs.weights).draw(_SHOWN_PAIRS, random)
    distances = {name: each[shown] for name, each in distances.items()}
    return score, Report(rows.truth.unit, methods, pairs.true[shown], distances)


def _pairs_inside_and_outside(
    rows: ScoredRows, count: int | None, random: np.random.Generator
) -> tuple[PairSample, OutsideErrors | None]:
    """Pairs of the main rows, and the errors of pairs of any other row with any row at all."""
    errors = Anchors(rows, random).own_errors
    inside = choose_pairs(rows.truth, rows.main, errors, count, random)
    if rows.main is rows.every:
        return inside, None
    pairs = choose_pairs(rows.truth, rows.every, errors, count, random, apart_from=rows.main)
    mapped = rows.distances(pairs.first, pairs.second)
    worst = _worst_pairs(rows, pairs, mapped)
    relative, interval = worst_relative_error(pairs.true, mapped), rmse_interval(pairs, mapped)
    return inside, OutsideErrors(interval, worst, relative, measure_errors(pairs, mapped))


def _rmse_of_all(rows: ScoredRows, inside: float, outside: OutsideErrors | None) -> float:
    if outside is None:
        return inside
    share = rows.main.weight_of_pairs() / rows.every.weight_of_pairs()
    return float(np.sqrt(share * inside**2 + (1 - share) * outside.errors.rmse_m**2))


def _own_metric_error(rows: ScoredRows, pairs: PairSample, mapped: Floats) -> OwnMetricError | None:
    if (metric := rows.truth.made_for) is None:
        return None
    true = pair_distances(rows.truth.coordinates, *pairs[:2], rows.truth.jobs, metric.formula)
    return OwnMetricError(metric.name, rms(mapped - true, pairs.weights))


def _worst_pairs(rows: ScoredRows, pairs: PairSample, mapped: Floats) -> list[PairError]:
    errors, worst = np.abs(mapped - pairs.true), list[PairError]()
    while len(worst) < _WORST_PAIRS and errors[index := errors.argmax()] >= 0:
        worst.append(_pair_error(rows, *sorted((pairs.first[index], pairs.second[index]))))
        errors[errors == errors[index]] = -1  # a pair may have been drawn many times
    return worst


def _pair_error(rows: ScoredRows, first: int, second: int) -> PairError:
    ends = np.array([first, second])
    true, mapped = (each.distances(*ends[:, None]).item() for each in (rows.truth, rows))
    coordinates = rows.truth.coordinates[:, ends].T.tolist()
    return PairError(rows.batch.numbers[ends].tolist(), coordinates, true, mapped, mapped - true)


def _distortion(rows: ScoredRows, model: "Model", seed: int) -> DistortionSummary:
    drawn, weights = rows.main.choose(_TISSOT_ROWS, np.random.default_rng(seed))
    drawn, draws = np.unique(drawn, return_inverse=True)  # a row drawn twice is one row
    measures, weights = (
        tissot(model.projection, rows.truth.coordinates[:2, drawn]),
        sum_by(draws, weights),
    )
    levels = {
        name: percentiles(each, weights, _TISSOT_LEVELS)
        for name, each in measures._asdict().items()
    }
    return DistortionSummary(len(drawn), int(np.count_nonzero(measures.scale_area <= 0)), levels)
