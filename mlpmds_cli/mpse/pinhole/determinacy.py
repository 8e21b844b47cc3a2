"""Which points pinhole cameras determine, judged by the covariance of the fit."""

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.mpse.bundle import solve_points
from mlpmds_cli.mpse.diagnostics.determinacy import MAX_ERROR, Doubt, connected_points
from mlpmds_cli.mpse.observations import homogeneous, median
from mlpmds_cli.mpse.pinhole.bundle import PinholeFit, PinholeSystem, Prior
from mlpmds_cli.mpse.pinhole.cameras import POSE
from mlpmds_cli.mpse.pinhole.search import Found
from mlpmds_cli.quality.cloud import align, transformed
from mlpmds_cli.quality.truth import euclidean

# The standard error of the shape as a whole, over its radius, past which no point is determined.
_MAX_SHAPE_ERROR = 0.1
_LEAST_NOISE = 1e-4
_DAMPING = 1e-12
# Fewer draws for a large cloud, whose every point holds each of them.
_DRAWS, _FEWEST_DRAWS, _MOST_DRAWN = 48, 12, 1_000_000
_MOST_ALIGNED = 2000


def find_doubts(
    fit: PinholeFit, core: PinholeFit, found: Found, random: np.random.Generator
) -> Ints:
    """(N,) each point's `Doubt`. `core` has the points that the cameras were fitted to."""
    errors = fit.deviations * max(core.noise, _LEAST_NOISE) * np.sqrt(core.misfit.serial)
    placed = fit.in_front & (fit.seen.times_seen > 1) & found.parallax
    if placed.any():
        placed &= errors < MAX_ERROR * _radius(fit.cloud[:, placed])
    doubts = np.where(placed, Doubt.NONE, Doubt.NO_DEPTH)
    if np.count_nonzero(placed) < 4 or _lens_is_open(
        core, found.prior, fit.cloud[:, placed], errors[placed]
    ):
        return np.where(placed, Doubt.FEW_DIRECTIONS, doubts)
    draws = int(np.clip(_MOST_DRAWN // len(placed), _FEWEST_DRAWS, _DRAWS))
    moves = fit.cloud_moves(_point_draws(fit, _camera_draws(core, found.prior, draws, random)))
    cloud = fit.cloud[:, placed]
    variances = _shape_variances(cloud - median(cloud)[:, None], moves[:, :, placed])
    radius = _radius(cloud)
    held = variances + errors[placed] ** 2 < (MAX_ERROR * radius) ** 2
    doubts[placed] = np.where(held, Doubt.NONE, Doubt.NO_DEPTH)
    if not held.any() or variances[held].mean() > _MAX_SHAPE_ERROR**2 * cloud[:, held].var(1).sum():
        doubts[placed] = Doubt.FEW_DIRECTIONS
        return doubts
    sure, seen = doubts == Doubt.NONE, fit.seen
    steady = 2 * seen.sum_by_view(sure[seen.point]) >= seen.sum_by_view(placed[seen.point])
    doubts[placed & (seen.sum_by_point(steady[seen.view]) < 2)] = Doubt.WEAK_LINK
    doubts[placed & ~connected_points(seen, doubts == Doubt.NONE)] = Doubt.DISCONNECTED
    if np.count_nonzero(sure := doubts == Doubt.NONE):
        sample = seen.of_points(sure & (sure.cumsum() % (1 + sure.sum() // _MOST_ALIGNED) == 0))
        if any(
            _shapes_differ(fit.refitted(sample), each.refitted(sample)) for each in found.rivals
        ):
            doubts[sure] = Doubt.FEW_DIRECTIONS
    return doubts


def _lens_is_open(core: PinholeFit, prior: Prior, cloud: Floats, errors: Floats) -> bool:
    """Whether the views are too few to give the focal length: two, or three of a plane.

    Two views fit any two focal lengths, and cannot show that theirs are the same.
    """
    flat = np.linalg.eigvalsh(np.cov(cloud))[0] < 4 * np.mean(errors**2)
    too_few = np.count_nonzero(core.seen.view_sizes) < 3 + flat
    return core.redundancy < 1 or bool(too_few and prior.shared[0] > 0)


def _shapes_differ(fit: PinholeFit, rival: PinholeFit) -> bool:
    """Whether a rival fit of the same keypoints gives another shape, and one that can be seen."""
    aligned = transformed(align(rival.cloud, fit.cloud, "similarity"), rival.cloud)
    gap = median(euclidean(aligned, fit.cloud))
    return rival.share_behind < 0.1 and bool(gap > MAX_ERROR * _radius(fit.cloud))


def _radius(cloud: Floats) -> float:
    return float(median(euclidean(cloud, median(cloud)[:, None])))


def _camera_draws(
    core: PinholeFit, prior: Prior, draws: int, random: np.random.Generator
) -> Floats:
    """(K, 10, draws) steps of the poses and intrinsics, drawn from N(0, noise^2 Hessian^-1)."""
    inflation = core.misfit.inflation
    noise, prior = max(core.noise, _LEAST_NOISE), prior.tightened(inflation)
    system = PinholeSystem(core, prior, noise)
    errors = random.standard_normal((2, draws, len(core.weights))) / np.sqrt(core.weights)
    by_camera, by_shared = system.gradients(errors)
    ridges = np.where(np.arange(system.shape[1]) < POSE, _DAMPING * system.mean_diagonal, noise**2)
    by_camera += np.sqrt(ridges)[:, None] * random.standard_normal(by_camera.shape)
    by_shared += noise * random.standard_normal(by_shared.shape)
    own, shared = system.steps(by_camera, by_shared, _DAMPING)
    steps = np.zeros((len(own), POSE + 4, draws))
    steps[:, : own.shape[1]] = own * system.units[:, None]
    steps[:, POSE:] += shared * prior.shared[:, None]
    return steps * noise * np.sqrt(inflation)


def _point_draws(fit: PinholeFit, steps: Floats) -> Floats:
    """(4, draws, N) moves of the best points: -H^-1 J_point' W J_camera step."""
    (by_point, roots), by_camera = fit.point_system(), fit.reprojection.by_camera()
    gradients = np.zeros((4, steps.shape[2], fit.seen.point_count))
    for step, span in zip(steps, fit.seen.spans, strict=True):
        changes = step.T @ by_camera[:, :, span] * fit.weights[span]
        gradients[:, :, fit.seen.point[span]] -= np.einsum(
            "ijo,ino->jno", by_point[..., span], changes
        )
    return solve_points(roots, gradients)


def _shape_variances(cloud: Floats, moves: Floats) -> Floats:
    """(N,) mean squares of (3, draws, N) moves, less the similarity that most points follow."""
    x, y, z, one = homogeneous(cloud)
    zero = 0 * one
    basis = np.array(
        [
            [one, zero, zero, x, zero, z, -y],
            [zero, one, zero, y, -z, zero, x],
            [zero, zero, one, z, y, -x, zero],
        ]
    ).transpose(2, 0, 1)
    moves, some = moves.transpose(2, 0, 1), slice(None, None, 1 + len(x) // _MOST_ALIGNED)
    floor, roots = (_MAX_SHAPE_ERROR * _radius(cloud)) ** 2, np.ones((len(x[some]), 1, 1))
    for _ in range(30):
        rows, wanted = (
            (basis[some] * roots).reshape(-1, 7),
            (moves[some] * roots).reshape(-1, moves.shape[2]),
        )
        motion = np.linalg.lstsq(rows, wanted)[0]
        squares = np.square(moves[some] - basis[some] @ motion).sum(axis=1).mean(axis=1)
        roots = 1 / np.sqrt(squares + floor)[:, None, None]
    return np.square(moves - basis @ motion).sum(axis=1).mean(axis=1)
