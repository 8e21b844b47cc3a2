"""MDS of measured distances, of which some may be missing, weighted, or true only up to a line."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds import lbfgs
from mlpmds_cli.mds.embed import Embedding, embed_matrix
from mlpmds_cli.mds.objectives import SAMMON, STRESS, Objective
from mlpmds_cli.mds.orientation import fit_rigid, principal_frame
from mlpmds_cli.mds.pair_loss import IntervalLoss, Line, PairLoss
from mlpmds_cli.mds.pairs import Pairs
from mlpmds_cli.mds.problem import shaken
from mlpmds_cli.mds.search import Search
from mlpmds_cli.progress import progress

# A sparse table takes more steps, which are cheaper: up to this many count as one pass.
_MOST_STEPS_A_PASS = 20
_EXTRA_AXES = 2
_MOST_RESTARTED, _MOST_TRILATERATED = 1_000_000, 20_000
# In units of the mean distance: the least distance that counts, and an error that is none.
_EPSILON, _EXACT = 1e-9, 1e-9


class PairEmbedding(NamedTuple):
    """An item without pairs has NaN for its position. `line` is there if one was fitted."""

    embedding: Embedding
    doubts: Ints
    line: Line | None = None


@progress("MDS")
def embed_pairs(pairs: Pairs, search: Search, interval: bool = False) -> PairEmbedding:
    """Lay out the items of some pairs; with `interval`, so that map = alpha + beta d."""
    paired, doubts = pairs.degrees > 0, np.zeros(pairs.count, int)
    if pairs.missing:
        from mlpmds_cli.mds.rigidity import find_doubts

        doubts = find_doubts(pairs, search.settings.dim)
    pairs = pairs.among(paired)
    if not pairs.values.any() or not (interval or pairs.missing or np.ptp(pairs.weights)):
        matrix = pairs.fill(np.zeros((pairs.count,) * 2), np.arange(pairs.count))
        embedding, line = embed_matrix(matrix, search), None
    else:
        embedding, line = _embed(pairs, search, interval, doubts[paired] == 0)
    positions = np.full((search.settings.dim, len(paired)), np.nan)
    positions[:, paired] = embedding.positions
    return PairEmbedding(embedding._replace(positions=positions), doubts, line)


def figures_of(
    pairs: Pairs, positions: Floats, objective: Objective
) -> tuple[float, float, float | None]:
    """Normalised stress, RMS error and the objective's own measure."""
    true, weights, on_map = pairs.values, pairs.weights, pairs.lengths(positions)

    def loss(of: Objective, lengths: Floats) -> float:
        residuals = of.residual(lengths, true, _EPSILON * true.mean())[0]
        return float(np.average(residuals**2, weights=weights))

    rmse, measure = loss(STRESS, on_map) ** 0.5, objective.measure
    own = measure and measure.value(loss(objective, on_map), lambda: loss(objective, 0 * on_map))
    return rmse / loss(STRESS, 0 * on_map) ** 0.5, rmse, own


def _embed(
    pairs: Pairs, search: Search, interval: bool, fixed: Bools
) -> tuple[Embedding, Line | None]:
    settings, objective, unit = search.settings, search.objective, float(pairs.values.mean())
    if settings.solver != "lbfgs":
        raise MlpmdsError(
            f"`solver={settings.solver}` takes no missing pairs, weights or `interval`; "
            "use `solver=lbfgs`"
        )
    if interval and objective not in (STRESS, SAMMON):
        raise MlpmdsError("`interval` needs `objective=stress` or `objective=sammon`")
    scaled = replace(pairs, values=pairs.values / unit)
    loss = (IntervalLoss if interval else PairLoss)(scaled, objective, _EPSILON)
    steps = min(1 + pairs.missing // len(pairs), _MOST_STEPS_A_PASS)
    found = _lowest(loss, settings.dim, settings.max_passes * steps, search.seed)
    if 0 < fixed.sum() < pairs.count and found.value > _EXACT**2 and not interval:
        # A loose part that is caught in a local minimum must not bend a fixed part that fits.
        own = PairLoss(scaled.among(fixed), objective, _EPSILON)
        alone = _lowest(own, settings.dim, settings.max_passes * steps, search.seed)
        if 10 * alone.value < own(found.x[:, fixed])[0]:
            linear, offset = fit_rigid(alone.x, found.x[:, fixed], mirror=True)
            found.x[:, fixed] = linear @ alone.x + offset
    linear, offset = principal_frame(np.ones(pairs.count), unit * found.x)
    positions, line = linear @ (unit * found.x) + offset, None
    if isinstance(loss, IntervalLoss):
        alpha, beta = loss.line(found.x)
        line = Line(alpha * unit, beta)
        pairs = replace(pairs, values=np.maximum(line.alpha + beta * pairs.values, 0))
    figures = figures_of(pairs, positions, objective)
    return Embedding(positions, *figures, -(-found.passes // steps), found.converged), line


def _lowest(loss: PairLoss, dim: int, most_steps: int, seed: int) -> lbfgs.Minimum:
    """The best of several minima. Most starts are first unfolded through some extra axes.

    An item or a flap that lies mirrored is a local minimum, from which a spare axis is a way out.
    """
    from mlpmds_cli.mds.pair_starts import by_shortest_paths, by_trilateration

    pairs, random = loss.pairs, np.random.default_rng(seed)
    curvature = 2 * pairs.sum_by_item(loss.stiffness()) + 1e-300

    def descend(start: Floats, penalty: float, tolerance: float) -> lbfgs.Minimum:
        springs = penalty * curvature * (np.arange(len(start)) >= dim)[:, None]

        def evaluate(positions: Floats) -> tuple[float, Floats]:
            value, gradient = loss(positions)
            return value + np.sum(springs * positions**2) / 2, gradient + springs * positions

        scales = 1 / (curvature + springs)
        return lbfgs.minimize(evaluate, start, scales.__mul__, tolerance, most_steps, _EXACT**2)

    def unfolded(start: Floats) -> Floats:
        lifted = np.vstack([start, random.normal(0, 0.3, (_EXTRA_AXES, pairs.count))])
        for penalty in 1e-4, 1e-3, 1e-2, 1e-1:
            lifted = descend(lifted, penalty, 1e-3).x
            lifted = principal_frame(curvature, lifted)[0] @ lifted
        return lifted[:dim]

    def others() -> Iterator[Floats]:
        for other in start, *shaken(start, 2 * len(pairs), seed):
            yield unfolded(other)
            if pairs.missing > len(pairs) and pairs.count <= _MOST_TRILATERATED:
                yield by_trilateration(pairs, dim, random)

    tolerance = 1e-9 if len(pairs) < _MOST_RESTARTED / 10 else 1e-5
    start = by_shortest_paths(pairs, dim, random)
    best = descend(start, 0, tolerance)
    for other in others() if len(pairs) <= _MOST_RESTARTED else ():
        if best.value <= _EXACT**2:
            break
        found = descend(other, 0, tolerance)
        best = found if found.value < best.value * (1 - 1e-6) else best
    return best
