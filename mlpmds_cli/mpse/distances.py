"""A cloud from one distance matrix a view."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.bundle import Fit, nearest_cloud
from mlpmds_cli.mpse.cameras import Freedom, random_projections, standard_projections, with_offsets
from mlpmds_cli.mpse.diagnostics.determinacy import doubtful_views, find_doubts
from mlpmds_cli.mpse.diagnostics.misfit import misfits
from mlpmds_cli.mpse.layout import as_keypoints, trilaterated_points
from mlpmds_cli.mpse.observations import Observations
from mlpmds_cli.mpse.refine import Solution, refine
from mlpmds_cli.mpse.result import Reconstruction, checked_projections, framed
from mlpmds_cli.mpse.settings import MpseSettings
from mlpmds_cli.mpse.start import find_cameras, guess_cameras
from mlpmds_cli.mpse.stress import MaskedStress, matrix_stresses
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import DEFAULT_SEED

log = logging.getLogger(__name__)

# Below this stress the matrices are views of one shape, and the start is close to it.
_CLOSE = 0.025
_RANDOM_STARTS = 8
# How many starts go on, and for how many passes. Each round has a fresh preconditioner.
_ROUNDS = ((9, 12), (9, 14), (4, 25), (2, 50))
_FINAL_ROUNDS = 20
# Random starts are cut down so that a pass of all of them visits about this many cells.
_SEARCH_CELLS = 30_000_000


@progress("Embedding")
def embed_distances(
    matrices: Sequence[ArrayLike],
    points: Sequence[ArrayLike] | None = None,
    projections: ArrayLike | None = None,
    settings: MpseSettings | None = None,
    seed: int = DEFAULT_SEED,
) -> Reconstruction:
    """Embed K symmetric (m, m) matrices, in which NaN hides a pair.

    `points` gives the (m,) point numbers of each matrix where they cover different points.
    `projections`, (K, q, d), are fixed; without them they are fitted too.
    """
    settings, random = settings or MpseSettings(), np.random.default_rng(seed)
    given, gain = checked_projections(projections, len(matrices), settings)
    if settings.focal_length is not None:
        raise MlpmdsError("`focal_length` is for keypoints, and these views are distances")
    distances, numbers, count = _visible_parts(matrices, points)
    unit = _unit(distances)
    for each in distances:
        each /= unit
    keypoints = [as_keypoints(each, settings.view_dim) for each in distances]
    view = np.repeat(np.arange(len(numbers)), [len(each) for each in numbers])
    seen = Observations(view, np.concatenate(numbers), np.hstack(keypoints), len(numbers), count)
    return _embed(seen, distances, given, settings, random).in_units(unit, gain)


def _embed(
    seen: Observations,
    distances: list[Floats],
    given: Floats | None,
    settings: MpseSettings,
    random: np.random.Generator,
) -> Reconstruction:
    freedom = Freedom("turn" if given is None else "roll", settings.fit_scales)
    pairs = matrix_stresses(distances)
    stress = MaskedStress(seen, pairs)
    core, solution = _solve(stress, freedom, given, settings.dim, random)
    log.debug("Stress %.6g after %d passes", solution.stress, solution.passes)
    cloud = nearest_cloud(seen, solution.cameras, solution.cloud)
    cloud, linear, scales = framed(cloud, solution.cameras, given, False, settings.mirror)

    cameras = with_offsets(linear)
    image = seen.project(cameras, cloud)
    sums = stress(image)[0]
    rigid = np.concatenate([trilaterated_points(each, settings.view_dim) for each in distances])
    # Most of a high stress is not noise: it says that the matrices are no views of one shape.
    noise = min(solution.stress, 2 * _CLOSE)
    fit = Fit(replace(seen, image=image).keep(rigid), cameras)
    doubts = find_doubts(fit, freedom, False, noise, random, seen.times_seen)
    squares = [
        each.by_point(image[:, span]) for each, (_, span) in zip(pairs, stress.parts, strict=True)
    ]
    partners = np.concatenate([np.isfinite(each).sum(axis=1) - 1 for each in distances])
    return Reconstruction(
        cloud=cloud,
        projections=linear,
        scales=scales,
        stress=stress.normalised(sums),
        kept_stress=stress.normalised(sums),
        view_stress=stress.by_view(sums),
        views=seen.times_seen,
        residuals=np.sqrt(
            seen.sum_by_point(np.concatenate(squares)) / seen.sum_by_point(partners).clip(1)
        ),
        doubts=doubts,
        wrong=np.zeros((2, 0), int),
        doubtful_views=doubtful_views(seen, doubts),
        mirror_open=True,
        model="zoom" if freedom.zoom else "orthographic",
        converged=solution.converged,
        suggests_zoom=core is not None and misfits(core, freedom)[0],
    )


def _visible_parts(
    matrices: Sequence[ArrayLike], points: Sequence[ArrayLike] | None
) -> tuple[list[Floats], list[Ints], int]:
    """Each matrix without the points that have no visible pair, their numbers, and the count."""
    parts, numbers, count = [], [], 0
    for index, each in enumerate(matrices):
        matrix = np.asarray(each, float)
        own = np.arange(len(matrix)) if points is None else np.asarray(points[index])
        if matrix.shape != (len(own), len(own)) or len(set(own.tolist())) < len(own):
            raise MlpmdsError(f"matrix {index} must be square, with one row for each of its points")
        if (matrix < 0).any() or np.isinf(matrix).any() or _is_asymmetric(matrix):
            raise MlpmdsError(f"matrix {index} must be symmetric, finite and not negative")
        shown = np.isfinite(matrix).sum(axis=1) > np.isfinite(matrix.diagonal())
        parts.append(matrix[np.ix_(shown, shown)])
        np.fill_diagonal(parts[-1], 0)
        numbers.append(own[shown])
        count = max(count, int(own.max(initial=-1)) + 1)
    return parts, numbers, count


def _is_asymmetric(matrix: Floats) -> bool:
    rounding = 1e-6 * np.nanmax(matrix, initial=0)
    return not np.allclose(matrix, matrix.T, rtol=0, atol=rounding, equal_nan=True)


def _unit(distances: list[Floats]) -> float:
    """The length that gives the views a radius of about 1."""
    mean = sum(np.nansum(each) for each in distances)
    if mean == 0:
        raise MlpmdsError("no visible distance is above zero, so there is no shape to find")
    return float(mean / sum(np.isfinite(each).sum() for each in distances)) / 1.3


def _solve(
    stress: MaskedStress,
    freedom: Freedom,
    given: Floats | None,
    dim: int,
    random: np.random.Generator,
) -> tuple[Fit | None, Solution]:
    """The fit to the views' keypoints, where these are true to the matrices, and the solution."""
    seen, core = stress.seen, None
    if given is None and (seen.view_count, len(seen.image), dim) == (2, 2, 3):
        # Every angle between two views gives the same stress, and a right one the plainest cloud.
        given, freedom = standard_projections("axes", 2, 2, 3), replace(freedom, motion="roll")
    if stress.normalised(stress(seen.image)[0]) < _CLOSE:
        core = find_cameras(seen, dim, freedom, given, random)
    cameras = core.cameras if core else guess_cameras(seen, dim, freedom, given, random)
    return core, _least_stress(stress, Fit(seen, cameras), freedom, given, random)


def _least_stress(
    stress: MaskedStress,
    fit: Fit,
    freedom: Freedom,
    given: Floats | None,
    random: np.random.Generator,
) -> Solution:
    """Refine the geometric start; where it fits badly, try random ones too, dropping the worst."""
    seen = stress.seen
    start = Solution(fit.cloud, fit.cameras, 0.0)
    if stress.normalised(stress(seen.project(fit.cameras, fit.cloud))[0]) < 1.5 * _CLOSE:
        start = refine(stress, start, freedom, near=True, tolerance=1e-7, max_passes=300)
        if start.stress < _CLOSE:
            return start
    starts = [start]
    for _ in range(min(_RANDOM_STARTS, 1 + _SEARCH_CELLS // np.square(seen.view_sizes).sum())):
        linear = random_projections(seen.view_count, len(seen.image), len(fit.cloud), random)
        cameras = with_offsets(linear if given is None else given)
        starts.append(Solution(0.5 * random.standard_normal(fit.cloud.shape), cameras, 0.0))

    for survivors, passes in _ROUNDS:
        ends = [refine(stress, each, freedom, False, 1e-5, passes) for each in starts[:survivors]]
        starts = sorted(ends, key=lambda each: each.stress)
    best = starts[0]
    for _ in range(_FINAL_ROUNDS):
        if (best := refine(stress, best, freedom, False, 1e-5, _ROUNDS[-1][1])).converged:
            break
    return best
