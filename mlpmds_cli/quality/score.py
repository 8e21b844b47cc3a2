"""Score a map: every figure that `eval` reports about its distances."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.quality.figures import (
    Bands,
    best_scale,
    error_figures,
    percentiles,
    rms,
    rmse_interval,
)
from mlpmds_cli.quality.lottery import Lottery
from mlpmds_cli.quality.pairs import Pairs, choose_pairs, row_errors
from mlpmds_cli.quality.rivals import fit_rivals, rival_distances
from mlpmds_cli.quality.spaces import OTHER_METRICS, Space
from mlpmds_cli.threads import ordered_map

THIS_MAP = "this map"
REFERENCE = "reference"
_NEIGHBOUR_ROWS = 10_000
# In many dimensions a tree is no better than looking at every number for every row asked about.
_NEIGHBOUR_WORK = 4e9
_WORST_PAIRS = 5
_SHOWN_PAIRS = 4000


@dataclass(frozen=True)
class MappedRows:
    """Rows to score: where they truly are, and their (dim, n) positions on the map.

    `numbers` name the rows in results. `reference` is another map, to score on the same pairs.
    `metric` is what a map of places was made for.
    """

    space: Space
    positions: Floats
    weights: Floats
    in_domain: Bools
    numbers: Ints
    reference: Floats | None = None
    metric: str | None = None

    def distances(self, first: Ints, second: Ints) -> Floats:
        """Distances on the map between these rows."""
        return Space(self.positions, self.space.jobs).distances(first, second)


class Score(NamedTuple):
    """The figures; and for a Shepard diagram, a few true distances and each method's for them."""

    summary: dict[str, Any]
    true: Floats
    mapped: dict[str, Floats]


def score_map(rows: MappedRows, count: int | None, seed: int) -> Score:
    """Score on `count` pairs, or on all if they are no more. Two rows must have a weight.

    The main figures are of the rows in the domain, or of all rows if fewer than two are in it.
    """
    weighty = rows.weights > 0
    outside_rows = int(np.count_nonzero(weighty & ~rows.in_domain))
    apart = np.count_nonzero(weighty) - outside_rows >= 2
    every = Lottery(rows.weights)
    main = Lottery(rows.weights * rows.in_domain) if apart and outside_rows else every
    for_pairs, for_neighbours, random = np.random.default_rng(seed).spawn(3)
    searches = (
        lambda: _pairs_inside_and_outside(rows, main, every, count, for_pairs),
        lambda: _neighbour_pairs(rows.space, main, for_neighbours),
    )
    found: list[Any] = list(ordered_map(lambda search: search(), searches, rows.space.jobs))
    (pairs, outside), neighbours = found

    distances = _distances_by_method(rows, main, pairs, neighbours, random)
    methods, mapped = _method_figures(distances, pairs, neighbours, rows.space.jobs)
    ours, scale = methods.pop(THIS_MAP), best_scale(pairs, mapped[THIS_MAP])
    summary = {
        "rmse_m": ours["rmse_m"],
        "rmse_interval_m": rmse_interval(pairs, mapped[THIS_MAP]),
        **ours,
        "all_pairs": pairs.complete,
        "scored_rows": main.size,
        "outside_rows": outside_rows,
        "scored": "in_domain" if apart else "all",
        "best_scale": scale,
        "rmse_at_best_scale_m": rms(scale * mapped[THIS_MAP] - pairs.true, pairs.weights),
        "own_metric": _own_metric(rows, pairs, mapped[THIS_MAP]),
        "worst_pairs": _worst_pairs(rows, pairs, mapped[THIS_MAP]),
        "overlap": _overlap(rows, main, scale, random),
        **_outside_figures(rows, main, every, outside, ours["rmse_m"]),
        "rivals": [{"name": name, **figures} for name, figures in methods.items()],
    }
    shown: Ints = np.arange(len(pairs.true))
    if len(shown) > _SHOWN_PAIRS:
        shown = Lottery(pairs.weights).draw(_SHOWN_PAIRS, random)
    return Score(summary, pairs.true[shown], {name: each[shown] for name, each in mapped.items()})


def _pairs_inside_and_outside(
    rows: MappedRows, main: Lottery, every: Lottery, count: int | None, random: np.random.Generator
) -> tuple[Pairs, Pairs | None]:
    """Pairs of the `main` rows, and pairs of any other row with any row at all."""
    errors = row_errors(rows.space, rows.positions, main, random)
    inside = choose_pairs(rows.space, main, errors, count, random)
    if main is every:
        return inside, None
    others = every.weights > main.weights
    return inside, choose_pairs(rows.space, every, errors, count, random, focus=others)


def _neighbour_pairs(space: Space, main: Lottery, random: np.random.Generator) -> Pairs:
    from mlpmds_cli.quality.neighbours import nearest_neighbours

    count = _NEIGHBOUR_ROWS
    if len(space.points) > 8:
        count = int(np.clip(_NEIGHBOUR_WORK / space.points.size, 100, count))
    first, shares = main.choose(count, random)
    second = nearest_neighbours(space.points, first)
    found = second >= 0
    first, second, shares = first[found], second[found], shares[found]
    true = space.distances(first, second)
    return Pairs(first, second, true, shares, main.size <= count, np.ones(len(true)))


def _distances_by_method(
    rows: MappedRows, main: Lottery, pairs: Pairs, neighbours: Pairs, random: np.random.Generator
) -> dict[str, Floats]:
    """The distances of the pairs, then of the neighbours, on this map and on each rival."""
    first = np.append(pairs.first, neighbours.first)
    second = np.append(pairs.second, neighbours.second)
    distances = {THIS_MAP: rows.distances(first, second)}
    if rows.reference is not None:
        distances[REFERENCE] = Space(rows.reference, rows.space.jobs).distances(first, second)
    rivals = fit_rivals(rows.space, main, len(rows.positions), random)
    return distances | rival_distances(rows.space, rivals, first, second)


def _method_figures(
    distances: dict[str, Floats], pairs: Pairs, neighbours: Pairs, jobs: int | None
) -> tuple[dict[str, dict[str, Any]], dict[str, Floats]]:
    """Each method's figures and its distances of the pairs. Rivals get their best scale."""
    bands, count = Bands(pairs), len(pairs.true)
    spacing = percentiles(neighbours.true, neighbours.weights)["p50"]

    def figures(name: str) -> dict[str, Any]:
        rival = name not in (THIS_MAP, REFERENCE)
        scale = best_scale(pairs, distances[name][:count]) if rival else 1.0
        distances[name] *= scale
        far, near = np.split(distances[name], [count])
        return {
            **error_figures(pairs, far, free_scale=rival),
            "scale": scale,
            "bands": bands.figures(far),
            "neighbours": {**error_figures(neighbours, near), "median_distance_m": spacing},
        }

    methods = dict(zip(distances, ordered_map(figures, distances, jobs), strict=True))
    return methods, {name: values[:count] for name, values in distances.items()}


def _outside_figures(
    rows: MappedRows, main: Lottery, every: Lottery, outside: Pairs | None, rmse_inside: float
) -> dict[str, Any]:
    if outside is None:
        return {"outside": None, "rmse_all_rows_m": rmse_inside}
    mapped = rows.distances(outside.first, outside.second)
    figures = error_figures(outside, mapped)
    share = main.weight_of_pairs() / every.weight_of_pairs()
    overall = np.sqrt(share * rmse_inside**2 + (1 - share) * figures["rmse_m"] ** 2)
    figures["rmse_interval_m"] = rmse_interval(outside, mapped)
    figures["worst_pairs"] = _worst_pairs(rows, outside, mapped)
    return {"outside": figures, "rmse_all_rows_m": float(overall)}


def _own_metric(rows: MappedRows, pairs: Pairs, mapped: Floats) -> dict[str, Any] | None:
    if rows.metric not in OTHER_METRICS:
        return None
    ends = (rows.space.coordinates.take(end, axis=1) for end in (pairs.first, pairs.second))
    true = OTHER_METRICS[rows.metric](*ends)
    return {"name": rows.metric, "rmse_m": rms(mapped - true, pairs.weights)}


def _overlap(
    rows: MappedRows, main: Lottery, scale: float, random: np.random.Generator
) -> dict[str, Any]:
    from mlpmds_cli.quality.overlap import overlap

    share, pair = overlap(rows.space, rows.positions, main, scale, random)
    return {"share": share, "worst_pair": pair and _describe_pair(rows, pair)}


def _worst_pairs(rows: MappedRows, pairs: Pairs, mapped: Floats) -> list[dict[str, Any]]:
    errors = np.abs(mapped - pairs.true)
    worst: list[tuple[int, int]] = []
    while len(worst) < _WORST_PAIRS and errors.max() >= 0:
        index = np.argmax(errors)
        first, second = sorted((pairs.first[index], pairs.second[index]))
        worst.append((first, second))
        errors[errors == errors[index]] = -1  # a pair may have been drawn many times
    return [_describe_pair(rows, pair) for pair in worst]


def _describe_pair(rows: MappedRows, pair: tuple[int, int]) -> dict[str, Any]:
    ends = np.array(pair)
    true, mapped = rows.space.distances(*ends[:, None]), rows.distances(*ends[:, None])
    return {
        "rows": rows.numbers[ends].tolist(),
        "coordinates": rows.space.coordinates[:, ends].T.tolist(),
        "true_m": float(true[0]),
        "map_m": float(mapped[0]),
        "error_m": float(mapped[0] - true[0]),
    }
