"""Least squares on the keypoints themselves, which is linear in their number where stress is not.

For given cameras each point is a small linear problem, so Levenberg-Marquardt moves the cameras
alone (variable projection). That finds the best minimum from far more starts than moving both.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.mpse.cameras import Freedom, with_offsets
from mlpmds_cli.mpse.observations import Observations, homogeneous, squared_lengths

# Mean squared residual of a perfect fit, to views of radius 1.
EXACT = 1e-24
_CHUNK_POINTS = 256


class Fit:
    """Cameras, and the cloud that suits them best under (O,) weights.

    Along a direction that no view sees, a point stays at zero.
    """

    def __init__(self, seen: Observations, cameras: Floats, weights: Floats | None = None) -> None:
        self.seen, self.cameras = seen, cameras
        self.weights = np.ones(len(seen.view)) if weights is None else weights
        linear = cameras[:, :, :-1]
        grams = (linear.mT @ linear).reshape(len(cameras), -1).T
        sums = [seen.sum_by_point(entry.take(seen.view) * self.weights) for entry in grams]
        self.normals = np.reshape(sums, (linear.shape[2], linear.shape[2], -1))
        too_few = seen.sum_by_point(self.weights > 0) * linear.shape[1] < linear.shape[2]
        self.roots = inverse_roots(self.normals, np.where(too_few, 1e-7, 1e-12))
        centred = seen.image - cameras[:, :, -1].T.take(seen.view, axis=1)
        pulls = seen.cloud_gradient(cameras, centred * self.weights)
        self.cloud = self.solve(pulls)
        # A second step takes out the bias that the ridge puts in.
        self.cloud += self.solve(pulls - np.einsum("ijn,jn->in", self.normals, self.cloud))

    @cached_property
    def residuals(self) -> Floats:
        """(q, O) keypoints less the image of the cloud."""
        return self.seen.image - self.seen.project(self.cameras, self.cloud)

    @cached_property
    def cost(self) -> float:
        """The mean weighted squared residual."""
        return float(squared_lengths(self.residuals) @ self.weights) / max(len(self.weights), 1)

    def solve(self, pulls: Floats) -> Floats:
        """(d, N) solutions of the points' normal equations."""
        return np.einsum("ijn,in->jn", self.roots, np.einsum("ijn,jn->in", self.roots, pulls))

    def drift(self, change: Floats) -> Floats:
        """(d, N) how the best cloud moves with a small change of the cameras."""
        pulls = self.seen.project(change, self.cloud) * self.weights
        return -self.solve(self.seen.cloud_gradient(self.cameras, pulls))

    def camera_hessian(self, directions: Floats) -> Floats:
        """(K p, K p) Gauss-Newton matrix of the cameras, with the points eliminated."""
        seen, (views, count) = self.seen, directions.shape[:2]
        hessian = np.zeros((views, count, views, count))
        places = homogeneous(self.cloud).take(seen.point, axis=1)
        for view, span in enumerate(seen.spans):
            moments = (places[:, span] * self.weights[span]) @ places[:, span].T
            flat = directions[view].reshape(count, -1)
            hessian[view, :, view] = (directions[view] @ moments).reshape(count, -1) @ flat.T
        hessian = hessian.reshape(views * count, -1)
        lifted = self.cameras[:, None, :, :-1].mT @ directions
        for chunk in _chunks(seen):
            near, coupling = self._coupling(chunk, lifted, places)
            rows = (near[:, None] * count + np.arange(count)).ravel()
            block = (slice(None),) if len(near) == views else np.ix_(rows, rows)
            hessian[block] -= coupling.T @ coupling
        return hessian

    def _coupling(self, chunk: Ints, lifted: Floats, places: Floats) -> tuple[Ints, Floats]:
        """The views of some points, and how their parameters pull on those points, whitened."""
        view, point = self.seen.view[chunk], self.seen.point[chunk]
        near, column = np.unique(view, return_inverse=True)
        own, row = np.unique(point, return_inverse=True)
        count, dim = lifted.shape[1:3]
        pulls = np.einsum("opij,jo->oip", lifted[view], places[:, chunk] * self.weights[chunk])
        coupling = np.zeros((len(own), dim, len(near), count))
        coupling[row, :, column] = pulls
        whitened = self.roots[:, :, own].transpose(2, 0, 1) @ coupling.reshape(len(own), dim, -1)
        return near, whitened.reshape(len(own) * dim, -1)


def _chunks(seen: Observations) -> list[Ints]:
    """The observations of a few points at a time, points with nearby views together."""
    if seen.point_count <= _CHUNK_POINTS:
        return [np.arange(len(seen.view))] if len(seen.view) else []
    middle = seen.sum_by_point(seen.view.astype(float)) / np.maximum(seen.times_seen, 1)
    chunk = (np.argsort(np.argsort(middle)) // _CHUNK_POINTS)[seen.point]
    chunks = np.split(np.argsort(chunk, kind="stable"), np.bincount(chunk).cumsum()[:-1])
    return [each for each in chunks if len(each)]


def inverse_roots(matrices: Floats, ridge: Floats | float) -> Floats:
    """Inverse Cholesky factors of (d, d, N) matrices, each with `ridge` of its trace added."""
    dim = len(matrices)
    identity = np.eye(dim)[:, :, None]
    rest = matrices + identity * (ridge * np.trace(matrices) + 1e-100)
    roots = identity + np.zeros_like(matrices)
    for axis in range(dim):
        factors = rest[axis + 1 :, axis, None] / rest[axis, axis]
        rest[axis + 1 :] -= factors * rest[axis]
        roots[axis + 1 :] -= factors * roots[axis]
        roots[axis] /= np.sqrt(rest[axis, axis])
    return roots


def adjust(fit: Fit, freedom: Freedom, tolerance: float = 1e-4, max_steps: int = 80) -> Fit:
    """Move the cameras until a step gains less than `tolerance` of the cost."""
    damping = 1e-4
    for _ in range(max_steps):
        if fit.cost < EXACT:
            break
        directions = freedom.directions(fit.cameras)
        hessian = fit.camera_hessian(directions)
        pulls = fit.seen.camera_gradient(fit.cloud, fit.residuals * fit.weights)
        downhill = np.einsum("kpij,kij->kp", directions, pulls)
        while True:
            step = np.linalg.solve(damped(hessian, damping), downhill.ravel())
            if not step @ downhill.ravel() > 0.1 * tolerance * fit.cost * len(fit.weights):
                return fit
            cameras = freedom.move(fit.cameras, step.reshape(downhill.shape))
            moved = Fit(fit.seen, _balanced(cameras, freedom), fit.weights)
            if moved.cost < fit.cost:
                break
            damping *= 10
        fit, gain, damping = moved, 1 - moved.cost / fit.cost, max(damping / 10, 1e-11)
        if gain < tolerance:
            break
    return fit


def damped(hessian: Floats, share: float) -> Floats:
    """The matrix with a share of its mean diagonal added to the diagonal."""
    result = hessian.copy()
    result.flat[:: len(result) + 1] += share * (abs(hessian.trace()) / len(hessian) + 1e-3)
    return result


def _balanced(cameras: Floats, freedom: Freedom) -> Floats:
    """Affine cameras may shear the cloud at no cost, and converge best when kept from it."""
    views, view_dim, width = cameras.shape
    if freedom.motion != "affine" or views * view_dim < width:
        return cameras
    stacked = np.linalg.qr(cameras[:, :, :-1].reshape(-1, width - 1)).Q * np.sqrt(views)
    return with_offsets(stacked.reshape(views, view_dim, -1), cameras[:, :, -1])


def nearest_cloud(seen: Observations, cameras: Floats, cloud: Floats) -> Floats:
    """The cloud with the same image, and with every point at zero along what no view sees."""
    return Fit(replace(seen, image=seen.project(cameras, cloud)), cameras).cloud
