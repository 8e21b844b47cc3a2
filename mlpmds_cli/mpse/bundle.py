"""Least squares on the keypoints themselves, which is linear in their number where stress is not.

For given cameras each point is a small linear problem, so Levenberg-Marquardt moves the cameras
alone (variable projection). That finds the best minimum from far more starts than moving both.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.mpse.cameras import Freedom, with_offsets
from mlpmds_cli.mpse.observations import Observations, homogeneous

# Mean squared residual of a perfect fit, to views of radius 1.
EXACT = 1e-24
_CHUNK_POINTS = 256


class Fit:
    """Cameras (P, t), and the cloud with the least sum w |u - P x - t|^2 for (O,) weights w.

    A point's Hessian is H = sum w P'P, and `roots` has R with R'R = H^-1. Along a direction that no
    view sees, a point stays at zero.
    """

    def __init__(self, seen: Observations, cameras: Floats, weights: Floats | None = None) -> None:
        self.seen, self.cameras, self.dim = seen, cameras, cameras.shape[2] - 1
        self.weights = np.ones(len(seen.view)) if weights is None else weights
        linear = cameras[:, :, :-1]
        grams = (linear.mT @ linear).reshape(len(cameras), -1).T
        sums = [seen.sum_by_point(entry.take(seen.view) * self.weights) for entry in grams]
        self.hessians = np.reshape(sums, (linear.shape[2], linear.shape[2], -1))
        too_few = seen.sum_by_point(self.weights > 0) * linear.shape[1] < linear.shape[2]
        self.roots = inverse_roots(self.hessians, np.where(too_few, 1e-7, 1e-12))
        centred = seen.image - seen.spread(cameras[:, :, -1])
        gradient = seen.cloud_gradient(cameras, centred * self.weights)
        self.cloud = self.solve(gradient)
        # A second step takes out the bias that the ridge puts in.
        self.cloud += self.solve(gradient - np.einsum("ijn,jn->in", self.hessians, self.cloud))

    @cached_property
    def residuals(self) -> Floats:
        """(q, O) keypoints less the image of the cloud."""
        return self.seen.image - self.seen.project(self.cameras, self.cloud)

    @cached_property
    def cost(self) -> float:
        """The mean weighted squared residual."""
        return float(squared_lengths(self.residuals) @ self.weights) / max(len(self.weights), 1)

    @property
    def variances(self) -> Floats:
        """(N,) trace(H^-1): each point's variance for unit noise and known cameras."""
        return np.square(self.roots).sum(axis=(0, 1))

    def refitted(self, seen: Observations, weights: Floats | None = None) -> "Fit":
        """The fit of the same cameras to other keypoints."""
        return Fit(seen, self.cameras, weights)

    def solve(self, gradient: Floats) -> Floats:
        """(d, N) solutions of the points' normal equations."""
        return solve_points(self.roots, gradient)

    def camera_hessians(self, directions: Floats) -> Floats:
        """(K, p, p) Gauss-Newton matrix of each camera, with the points held still."""
        places = homogeneous(self.cloud).take(self.seen.point, axis=1)
        moments = self.seen.camera_gradient(self.cloud, places * self.weights)
        return np.einsum("kpij,krij->kpr", directions @ moments[:, None], directions)


class ReducedSystem:
    """The Gauss-Newton equations of the cameras' (K, p) steps, with the points eliminated.

    The matrix is the Schur complement C - Z' Z: C has `own`, a block for each camera, and Z a row
    for each coordinate of the cloud. Where those rows are the fewer, as in a long video, Woodbury's
    identity solves for them. `mixed` gives (n, d, p) J_point' W J_camera of n observations.
    """

    def __init__(
        self, seen: Observations, own: Floats, roots: Floats, mixed: Callable[[Ints], Floats]
    ) -> None:
        self.own = own
        views, count = self.shape = own.shape[:2]
        self.mean_diagonal = float(np.einsum("kpp->", own)) / (views * count) + 1e-3
        self.few_points = 2 * roots[0].size < views * count
        self.matrix = np.zeros((0 if self.few_points else views * count, views * count))
        for chunk in _chunks(seen):
            near, column = np.unique(seen.view[chunk], return_inverse=True)
            points, row = np.unique(seen.point[chunk], return_inverse=True)
            blocks = np.zeros((len(points), len(roots), len(near), count))
            blocks[row, :, column] = mixed(chunk)
            rows = roots[:, :, points].transpose(2, 0, 1) @ blocks.reshape(*blocks.shape[:2], -1)
            coupling = rows.reshape(-1, len(near) * count)
            columns = (near[:, None] * count + np.arange(count)).ravel()
            if self.few_points:
                self.matrix = np.pad(self.matrix, ((0, len(coupling)), (0, 0)))
                self.matrix[-len(coupling) :, columns] = coupling
            else:
                run = slice(columns[0], columns[-1] + 1)
                block = (run, run) if near[-1] - near[0] < len(near) else np.ix_(columns, columns)
                self.matrix[block] -= coupling.T @ coupling

    def solver(self, ridge: float, reused: bool = False) -> Callable[[Floats], Floats]:
        """Solve for (K, p) or (K, p, n) right sides, with `ridge` added to the diagonal."""
        (views, count), coupling = self.shape, self.matrix
        own = self.own + ridge * np.eye(count)
        if not self.few_points:
            matrix = self.matrix.copy()
            matrix.reshape(views, count, views, count)[range(views), :, range(views)] += own
            solve = _linear_solver(matrix, reused)
            return lambda right: solve(right.reshape(len(matrix), -1)).reshape(right.shape)
        inverse = np.linalg.inv(own)
        reach = (inverse @ coupling.T.reshape(views, count, -1)).reshape(views * count, -1)
        solve = _linear_solver(np.eye(len(coupling)) - coupling @ reach, reused)

        def through_points(right: Floats) -> Floats:
            alone = (inverse @ right.reshape(views, count, -1)).reshape(len(reach), -1)
            return (alone + reach @ solve(coupling @ alone)).reshape(right.shape)

        return through_points


class CameraSystem(ReducedSystem):
    """The reduced system of affine or orthographic cameras."""

    def __init__(self, fit: Fit, freedom: Freedom) -> None:
        self.fit, self.directions = fit, freedom.directions(fit.cameras)
        lifted = fit.cameras[:, None, :, :-1].mT @ self.directions

        def mixed(chunk: Ints) -> Floats:
            places = homogeneous(fit.cloud[:, fit.seen.point[chunk]]) * fit.weights[chunk]
            return np.einsum("opij,jo->oip", lifted[fit.seen.view[chunk]], places)

        super().__init__(fit.seen, fit.camera_hessians(self.directions), fit.roots, mixed)

    def gradient(self, by_image: Floats) -> Floats:
        """(K, p) gradient by the steps, of a function whose gradient in the image is `by_image`."""
        by_camera = self.fit.seen.camera_gradient(self.fit.cloud, by_image)
        return np.einsum("kpij,kij->kp", self.directions, by_camera)

    def cloud_step(self, step: Floats) -> Floats:
        """(d, N) how the best cloud moves with a small step of the cameras."""
        fit, change = self.fit, np.einsum("kpij,kp->kij", self.directions, step)
        by_image = fit.seen.project(change, fit.cloud) * fit.weights
        return -fit.solve(fit.seen.cloud_gradient(fit.cameras, by_image))


def _linear_solver(matrix: Floats, reused: bool) -> Callable[[Floats], Floats]:
    return np.linalg.inv(matrix).dot if reused else partial(np.linalg.solve, matrix)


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


def solve_points(roots: Floats, gradient: Floats) -> Floats:
    """(d, ..., N) R'R g."""
    return np.einsum("ijn,i...n->j...n", roots, np.einsum("ijn,j...n->i...n", roots, gradient))


def adjust(fit: Fit, freedom: Freedom, tolerance: float = 1e-4, max_steps: int = 80) -> Fit:
    """Step by (J'WJ + damping I)^-1 J'W r until that gains under `tolerance` of the cost."""
    damping = 1e-5
    for _ in range(max_steps):
        if fit.cost < EXACT:
            break
        system = CameraSystem(fit, freedom)
        descent = system.gradient(fit.residuals * fit.weights)
        while True:
            step = system.solver(damping * system.mean_diagonal)(descent)
            if not np.vdot(step, descent) > 0.1 * tolerance * fit.cost * len(fit.weights):
                return fit
            cameras = freedom.move(fit.cameras, step)
            moved = Fit(fit.seen, _balanced(cameras, freedom), fit.weights)
            if moved.cost < fit.cost:
                break
            damping *= 10
        fit, gain, damping = moved, 1 - moved.cost / fit.cost, max(damping / 10, 1e-12)
        if gain < tolerance:
            break
    return fit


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
