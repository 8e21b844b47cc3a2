"""L-BFGS on the masked stress itself, over the cloud and the cameras together."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.lbfgs import minimize
from mlpmds_cli.mpse.bundle import EXACT, CameraSystem, Fit, inverse_roots
from mlpmds_cli.mpse.cameras import Freedom
from mlpmds_cli.mpse.stress import MaskedStress


class Solution(NamedTuple):
    """`stress` is normalised. Not `converged` means that the passes ran out."""

    cloud: Floats
    cameras: Floats
    stress: float
    passes: int = 0
    converged: bool = True


Preconditioner = Callable[[Floats, Floats], tuple[Floats, Floats]]


def refine(
    stress: MaskedStress,
    start: Solution,
    freedom: Freedom,
    near: bool,
    tolerance: float,
    max_passes: int,
) -> Solution:
    """Lower sum (D_kij - |P_k (x_i - x_j)|)^2. `near`: the start already fits the views closely."""
    seen, split = stress.seen, start.cloud.size
    no_step: Floats = np.zeros(freedom.directions(start.cameras).shape[:2])
    held = freedom == Freedom("roll")  # then no step of the cameras changes the stress
    precondition = (_coupled if near else _diagonal)(stress, start, freedom)

    def unpack(x: Floats) -> tuple[Floats, Floats]:
        return x[:split].reshape(start.cloud.shape), x[split:].reshape(no_step.shape)

    def evaluate(x: Floats) -> tuple[float, Floats]:
        cloud, step = unpack(x)
        cameras = start.cameras if held else freedom.move(start.cameras, step)
        sums, by_image = stress(seen.project_moves(cameras, cloud))
        by_step = no_step
        if not held:
            by_step = freedom.stress_gradient(cameras, step, seen.camera_gradient(cloud, by_image))
        return float(sums.sum()) / 2, _pack(seen.cloud_gradient(cameras, by_image), by_step)

    least = minimize(
        evaluate,
        _pack(start.cloud, no_step),
        lambda gradient: _pack(*precondition(*unpack(gradient))),
        tolerance,
        max_passes,
        enough=EXACT * stress.totals.sum(),
    )
    cloud, step = unpack(least.x)
    cameras, value = freedom.move(start.cameras, step), stress.normalised(np.array(2 * least.value))
    return Solution(cloud, cameras, value, start.passes + least.passes, least.converged)


def _pack(cloud: Floats, step: Floats) -> Floats:
    return np.concatenate([cloud.ravel(), step.ravel()])


def _own_fit(stress: MaskedStress, start: Solution, ridge: float) -> Fit:
    """Least squares on the start's own image, each keypoint weighted by its number of pairs."""
    seen = replace(stress.seen, image=stress.seen.project(start.cameras, start.cloud))
    weights = np.maximum(seen.view_sizes - 1, 1e-6)[seen.view] / len(seen.image)
    fit = Fit(seen, start.cameras, weights)
    fit.roots = inverse_roots(fit.hessians, np.where(seen.times_seen > 1, ridge, 1e-2))
    return fit


def _coupled(stress: MaskedStress, start: Solution, freedom: Freedom) -> Preconditioner:
    """Solve the keypoints' own normal equations, which near a close fit resemble those of stress.

    Without their coupling of points and cameras, a long chain of views takes hundreds of passes.
    """
    seen, fit = stress.seen, _own_fit(stress, start, 1e-5)
    system = CameraSystem(fit, freedom)
    solve_cameras = system.solver(1e-6 * system.mean_diagonal, reused=True)

    def solve(by_cloud: Floats, by_step: Floats) -> tuple[Floats, Floats]:
        alone = fit.solve(by_cloud)
        by_image = seen.project_moves(fit.cameras, alone) * fit.weights
        step = solve_cameras(by_step - system.gradient(by_image))
        return alone + system.cloud_step(step), step

    return solve


def _diagonal(stress: MaskedStress, start: Solution, freedom: Freedom) -> Preconditioner:
    """Each point and each camera on its own, which is cheaper and safer far from a fit."""
    fit = _own_fit(stress, start, 1e-3)
    own = fit.camera_hessians(freedom.directions(start.cameras))
    ridges = 2e-4 * np.einsum("kpp->k", own) + 1e-6
    inverses = np.linalg.inv(own + ridges[:, None, None] * np.eye(own.shape[1]))
    return lambda by_cloud, by_step: (
        fit.solve(by_cloud),
        np.einsum("kpr,kr->kp", inverses, by_step),
    )
