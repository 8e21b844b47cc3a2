"""Bundle adjustment of pinhole cameras, by variable projection under Cauchy's loss."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, squared_lengths
from mlpmds_cli.mpse.bundle import ReducedSystem, inverse_roots, solve_points
from mlpmds_cli.mpse.diagnostics.misfit import Misfit, measure_misfit
from mlpmds_cli.mpse.diagnostics.outliers import cauchy_loss, cauchy_weights, noise_of
from mlpmds_cli.mpse.observations import Observations
from mlpmds_cli.mpse.pinhole.cameras import POSE, Pinholes, Reprojection

LEAST_NOISE = 1e-9


class Prior(NamedTuple):
    """(4,) mean and standard deviation of the shared intrinsics, and deviation of a view's own.

    A deviation of 0 holds a parameter. Without `own`, all views are taken with one lens.
    """

    mean: Floats
    shared: Floats
    own: Floats | None = None

    def scores(self, cameras: Pinholes) -> tuple[Floats, Floats]:
        """(4,) and (K, 4) intrinsics less their means, in standard deviations."""
        shared = (cameras.shared - self.mean) / np.where(self.shared > 0, self.shared, np.inf)
        own = np.inf if self.own is None else np.where(self.own > 0, self.own, np.inf)
        return shared, cameras.own / own

    def tightened(self, inflation: float) -> "Prior":
        """The prior to use with keypoints whose variance is taken `inflation` times too low."""
        own = None if self.own is None else self.own / np.sqrt(inflation)
        return Prior(self.mean, self.shared / np.sqrt(inflation), own)


class PinholeFit:
    """Cameras, and the (4, N) unit points with the least sum w |r|^2 for (O,) weights w."""

    dim = 3

    def __init__(self, seen: Observations, cameras: Pinholes, weights: Floats | None = None):
        self.seen, self.cameras = seen, cameras
        self.weights = np.ones(len(seen.view)) if weights is None else weights
        self.points = self._triangulated()
        self.reprojection = Reprojection(seen, cameras, self.points)
        # One Gauss-Newton step, for the points that it helps, turns algebraic error into r.
        by_point, roots = self.point_system()
        residuals = seen.image - self.reprojection.image
        gradient = seen.point_sums(np.einsum("ijo,io->jo", by_point, residuals * self.weights))
        moved = _unit(self.points + solve_points(roots, gradient))
        after = seen.image - Reprojection(seen, cameras, moved).image
        gains = (squared_lengths(residuals) - squared_lengths(after)) * self.weights
        self.points = np.where(seen.sum_by_point(gains) > 0, moved, self.points)
        self.reprojection = Reprojection(seen, cameras, self.points)
        self.residuals = seen.image - self.reprojection.image

    def _triangulated(self) -> Floats:
        """The X with the least sum w |(P_xy - v P_z) X / depth|^2 for a given sum w P_z X."""
        seen, matrices = self.seen, self.seen.spread(self.cameras.matrices)
        rows = matrices[:2] - self.cameras.undistorted(seen)[:, None] * matrices[2]
        products, weights = np.einsum("ijo,iko->jko", rows, rows), self.weights + 1e-14
        total = seen.point_sums(matrices[2] * weights)
        for _ in range(2):
            roots = inverse_roots(seen.point_sums(products * weights), 1e-13)
            points = _unit(solve_points(roots, total))
            squares = np.einsum("jo,jo->o", matrices[2], points.take(seen.point, axis=1)) ** 2
            usual = seen.sum_by_point(squares) / seen.times_seen.clip(1)
            weights = (self.weights + 1e-14) / (squares + 0.01 * usual[seen.point] + 1e-30)
        return points

    def point_system(self) -> tuple[Floats, Floats]:
        """(2, 4, O) Jacobians J by the points, and R with R'R = (J'WJ)^-1 across each point."""
        by_point = self.reprojection.by_point()
        hessians = self.seen.point_sums(
            np.einsum("ijo,iko->jko", by_point * self.weights, by_point)
        )
        hessians += (np.trace(hessians) + 1e-30) * self.points * self.points[:, None]
        return by_point, inverse_roots(hessians, 1e-12)

    def refitted(self, seen: Observations, weights: Floats | None = None) -> "PinholeFit":
        """The fit of the same cameras to other keypoints."""
        return PinholeFit(seen, self.cameras, weights)

    @property
    def cloud(self) -> Floats:
        """(3, N) x / w."""
        return self.points[:3] / self._scales

    def cloud_moves(self, moves: Floats) -> Floats:
        """(3, n, N) moves of the cloud for small (4, n, N) ones of the homogeneous points."""
        return (moves[:3] - self.cloud[:, None] * moves[3]) / self._scales

    @property
    def _scales(self) -> Floats:
        return np.copysign(np.abs(self.points[3]) + 1e-30, self.points[3])

    @cached_property
    def depths(self) -> Floats:
        """(O,) k z + m of the cloud: the distance along each view's axis, over the focal length."""
        return self.reprojection.depths / self._scales[self.seen.point]

    @cached_property
    def forward(self) -> float:
        """The sign of most depths. The fit leaves it open."""
        return -1.0 if np.sign(self.depths).sum() < 0 else 1.0

    @cached_property
    def in_front(self) -> Bools:
        """(N,) whether a point is in front of all its views."""
        return self.seen.sum_by_point(self.depths * self.forward < 0) == 0

    @cached_property
    def deviations(self) -> Floats:
        """(N,) sqrt(trace(D H^-1 D')), D = d(x / w) / dX: standard errors for a noise of 1."""
        moves = self.cloud_moves(self.point_system()[1].swapaxes(0, 1))
        return np.sqrt(np.square(moves).sum(axis=(0, 1)))

    def horizons(self, noise: float) -> tuple[Floats, Floats]:
        """(N,) each point's depth, and the depth beyond which it cannot be told from infinity.

        That is where 1 / depth is three times its standard error, which is error / depth^2.
        """
        depths = self.seen.sum_by_point(np.abs(self.depths)) / self.seen.times_seen.clip(1)
        errors = noise * self.deviations * np.abs(self.cameras.shared[0])
        return depths, depths**2 / (3 * errors + 1e-300)

    @cached_property
    def share_behind(self) -> float:
        """The share of the points that are surely behind a camera, and not just very far away."""
        depths, horizons = self.horizons(self.noise)
        return float(np.mean(~self.in_front & (4 * depths < horizons)))

    @cached_property
    def redundancy(self) -> int:
        """How many more coordinates there are than unknowns, with one lens and 7 of the gauge."""
        spare = (2 * self.seen.times_seen - 3).clip(0).sum()
        return int(spare - np.minimum(2 * self.seen.view_sizes, POSE).sum() - 4 + 7)

    @cached_property
    def noise(self) -> float:
        """The noise along one axis, of which the cameras too have taken up a part."""
        taken = np.sqrt(1 + POSE * self.seen.view_count / max(self.redundancy, 1))
        return max(noise_of(self) * float(taken), LEAST_NOISE)

    @cached_property
    def misfit(self) -> Misfit:
        return measure_misfit(self, self.points)

    def loss(self, noise: float, prior: Prior) -> float:
        """-2 log posterior, but for a constant."""
        scores = sum(np.square(each).sum() for each in prior.scores(self.cameras))
        return cauchy_loss(self.residuals, noise) + float(scores)


def _unit(points: Floats) -> Floats:
    return points / (np.sqrt(squared_lengths(points)) + 1e-300)


class PinholeSystem(ReducedSystem):
    """The reduced system, bordered by the shared intrinsics. These step in standard deviations."""

    def __init__(self, fit: PinholeFit, prior: Prior, noise: float) -> None:
        self.fit, self.prior, self.noise = fit, prior, noise
        self.by_point, self.roots = fit.point_system()
        columns = fit.reprojection.by_camera()
        self.by_shared = columns[:, POSE:] * prior.shared[:, None]
        self.units = np.append(np.ones(POSE), [] if prior.own is None else prior.own)
        self.by_camera = columns[:, : len(self.units)] * self.units[:, None]
        weighted = self.by_camera * fit.weights
        own = fit.seen.view_sums(np.einsum("ipo,iqo->pqo", weighted, self.by_camera))
        own[:, POSE:, POSE:] += noise**2 * np.eye(len(self.units) - POSE)
        mixed = np.einsum("ijo,ipo->ojp", self.by_point, weighted)
        super().__init__(fit.seen, own, self.roots, mixed.__getitem__)
        self.border, self.corner = self.gradients(self.by_shared)

    def point_steps(self, changes: Floats) -> Floats:
        """(4, n, N) moves of the points that best give (2, n, O) changes of the image."""
        terms = np.einsum("ijo,ino->jno", self.by_point * self.fit.weights, changes)
        return solve_points(self.roots, self.fit.seen.point_sums(terms))

    def gradients(self, changes: Floats) -> tuple[Floats, Floats]:
        """(K, p, n) and (4, n) J'W e, for the part e of (2, n, O) changes that the points leave."""
        moves = self.point_steps(changes).take(self.fit.seen.point, axis=2)
        rest = (changes - np.einsum("ijo,jno->ino", self.by_point, moves)) * self.fit.weights
        by_camera = self.fit.seen.view_sums(np.einsum("ipo,ino->pno", self.by_camera, rest))
        return by_camera, (self.by_shared @ rest.mT).sum(axis=0)

    def steps(self, by_camera: Floats, by_shared: Floats, damping: float) -> tuple[Floats, Floats]:
        """The (K, p, n) and (4, n) solutions for these gradients."""
        right = np.concatenate([self.border, by_camera], axis=2)
        solved = self.solver(damping * self.mean_diagonal)(right)
        taken = np.einsum("kps,kpn->sn", self.border, solved)
        ridge = self.noise**2 + damping * np.square(self.by_shared).sum(axis=0) @ self.fit.weights
        matrix = self.corner - taken[:, :4] + np.diag(ridge)
        shared = np.linalg.solve(matrix, by_shared - taken[:, 4:])
        return solved[:, :, 4:] - solved[:, :, :4] @ shared, shared


def adjust_pinholes(
    fit: PinholeFit, prior: Prior, max_steps: int, tolerance: float = 1e-3
) -> PinholeFit:
    """Levenberg-Marquardt, with new weights and noise at each step.

    It ends when a step gains under `tolerance` of the loss.
    """
    damping, noise = 1e-4, np.inf
    for _ in range(max_steps):
        noise = min(noise, fit.noise)
        fit.weights = cauchy_weights(fit.residuals, noise)
        system, loss = PinholeSystem(fit, prior, noise), fit.loss(noise, prior)
        by_camera, by_shared = system.gradients(fit.residuals[:, None])
        shared_scores, own_scores = prior.scores(fit.cameras)
        by_shared[:, 0] -= noise**2 * shared_scores
        by_camera[:, POSE:, 0] -= noise**2 * own_scores[:, : by_camera.shape[1] - POSE]
        while True:
            step, shared = system.steps(by_camera, by_shared, damping)
            cameras = fit.cameras.moved(step[..., 0] * system.units, shared[:, 0] * prior.shared)
            moved = PinholeFit(fit.seen, cameras, fit.weights)
            if (gain := loss - moved.loss(noise, prior)) > 0:
                break
            if (damping := max(10 * damping, 1e-8)) > 1:
                return fit
        fit = moved
        if (gain < tolerance * loss and damping < 1e-5) or noise == LEAST_NOISE:
            break
        damping = max(damping / 10, 1e-11)
    return fit
