"""L-BFGS on the masked stress itself, over the cloud and the cameras together."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mds.lbfgs import minimize
from mlpmds_cli.mpse.bundle import EXACT, Fit, damped, inverse_roots
from mlpmds_cli.mpse.cameras import Freedom
from mlpmds_cli.mpse.stress import Stress


class Solution(NamedTuple):
    """`stress` is normalised. Not `converged` means that the passes ran out."""

    cloud: Floats
    cameras: Floats
    stress: float
    passes: int = 0
    converged: bool = True


Preconditioner = Callable[[Floats, Floats], tuple[Floats, Floats]]


def refine(
    stress: Stress,
    start: Solution,
    freedom: Freedom,
    near: bool,
    tolerance: float,
    max_passes: int,
) -> Solution:
    """Lower the stress. `near` says that the start already fits the views closely."""
    seen, split = stress.seen, start.cloud.size
    no_step = np.zeros(freedom.directions(start.cameras).shape[:2])
    precondition = (_coupled if near else _diagonal)(stress, start, freedom)

    def unpack(x: Floats) -> tuple[Floats, Floats]:
        return x[:split].reshape(start.cloud.shape), x[split:].reshape(no_step.shape)

    def evaluate(x: Floats) -> tuple[float, Floats]:
        cloud, step = unpack(x)
        cameras = freedom.move(start.cameras, step)
        sums, pulls = stress(seen.project(cameras, cloud))
        by_step = freedom.stress_gradient(cameras, step, seen.camera_gradient(cloud, pulls))
        return sums.sum() / 2, _pack(seen.cloud_gradient(cameras, pulls), by_step)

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


def _stiffness(stress: Stress) -> Floats:
    """(O,) each of a keypoint's pairs resists its motion along one of the view's axes."""
    seen = stress.seen
    return np.maximum(seen.view_sizes - 1, 1e-6)[seen.view] / len(seen.image)


def _coupled(stress: Stress, start: Solution, freedom: Freedom) -> Preconditioner:
    """Solve the keypoints' own normal equations, which near a close fit resemble those of stress.

    Without their coupling of points and cameras, a long chain of views takes hundreds of passes.
    """
    seen = replace(stress.seen, image=stress.seen.project(start.cameras, start.cloud))
    fit = Fit(seen, start.cameras, _stiffness(stress))
    fit.roots = inverse_roots(fit.normals, np.where(seen.times_seen > 1, 1e-5, 1e-2))
    directions = freedom.directions(start.cameras)
    inverse = np.linalg.inv(damped(fit.camera_hessian(directions), 1e-6))

    def solve(by_cloud: Floats, by_step: Floats) -> tuple[Floats, Floats]:
        alone = fit.solve(by_cloud)
        image = seen.project(fit.cameras, alone) - fit.cameras[:, :, -1].T.take(seen.view, axis=1)
        pulls = seen.camera_gradient(fit.cloud, image * fit.weights)
        rest = by_step - np.einsum("kpij,kij->kp", directions, pulls)
        step = (inverse @ rest.ravel()).reshape(rest.shape)
        return alone + fit.drift(np.einsum("kpij,kp->kij", directions, step)), step

    return solve


def _diagonal(stress: Stress, start: Solution, _: Freedom) -> Preconditioner:
    seen, stiffness = stress.seen, _stiffness(stress)
    gain = np.square(start.cameras[:, :, :-1]).sum(axis=(1, 2)) / len(start.cloud)
    of_points = seen.sum_by_point(stiffness * gain[seen.view]) + 1e-6
    of_views = seen.sum_by_view(stiffness)[:, None] / len(seen.image) + 1e-6
    return lambda by_cloud, by_step: (by_cloud / of_points, by_step / of_views)
