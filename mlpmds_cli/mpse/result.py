"""The result of an embedding, and the one frame in which it is given."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mlpmds_cli.arrays import Bools, Floats, Ints, squared_lengths
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.cameras import orthonormal, with_offsets, zooms
from mlpmds_cli.mpse.diagnostics.determinacy import Doubt
from mlpmds_cli.mpse.diagnostics.misfit import Misfit
from mlpmds_cli.mpse.settings import MAX_DIM, MAX_VIEWS, MpseSettings


class Cameras(NamedTuple):
    """Pinhole cameras: u = c + f v (1 + k1 |v|^2), where (v, 1) is a multiple of R x + t.

    poses: (K, 3, 4) [R t]. focal_lengths: (K,) f. principal_points: (K, 2) c. radial: (K,) k1.
    """

    poses: Floats
    focal_lengths: Floats
    principal_points: Floats
    radial: Floats

    def project(self, view: int, cloud: Floats) -> Floats:
        """The (2, n) image of (3, n) points in one view."""
        rays = self.poses[view, :, :3] @ cloud + self.poses[view, :, 3:]
        ideal = rays[:2] / np.where(rays[2] == 0, 1e-30, rays[2])
        scale = self.focal_lengths[view] * (1 + self.radial[view] * squared_lengths(ideal))
        return self.principal_points[view, :, None] + ideal * scale

    def in_units(self, unit: float, origin: Floats) -> "Cameras":
        """The cameras for a cloud x `unit`, and an image (u + `origin`) `unit`."""
        poses, centres = self.poses * [1, 1, 1, unit], (self.principal_points + origin) * unit
        return Cameras(poses, self.focal_lengths * unit, centres, self.radial)


@dataclass(frozen=True)
class Reconstruction:
    """A cloud of N points and its K views, in the units of the input.

    cloud: (d, N). projections: (K, q, d), each times its entry of `scales`, (K,).
    stress, view_stress: over every visible pair; kept_stress: without the wrong matches.
    views, residuals, doubts: (N,) how many views see a point, its RMS error, and its `Doubt`.
    wrong: (2, W) view and point of each wrong match.
    doubtful_views: (K,) the views that are disconnected from the rest, or weakly linked.
    fitted_share, scored_share: how much of the pairs the fit and the stress figures visited.
    model: that of the cameras. A pinhole's are in `cameras`, and `projections` only resemble them.
    """

    cloud: Floats
    projections: Floats
    scales: Floats
    stress: float
    kept_stress: float
    view_stress: Floats
    views: Ints
    residuals: Floats
    doubts: Ints
    wrong: Ints
    doubtful_views: Bools
    mirror_open: bool
    converged: bool
    suggests_zoom: bool = False
    suggests_perspective: bool = False
    fitted_share: float = 1.0
    scored_share: float = 1.0
    model: Literal["orthographic", "zoom", "pinhole"] = "orthographic"
    cameras: Cameras | None = None

    @property
    def determined(self) -> Bools:
        """(N,) whether the views fix each point's place."""
        return self.doubts == Doubt.NONE

    def judged(self, misfit: Misfit) -> "Reconstruction":
        """The result, or `unexplained` if its residuals show that the cameras are wrong."""
        outliers = self.wrong.shape[1] / self.views.sum()
        # Without third views to confirm them, outliers look the same as cameras in a false minimum.
        unconfirmed = len(self.scales) > 2 and np.mean(self.views[self.views > 1] > 2) < 0.1
        poor = misfit.is_unexplained(outliers) or (unconfirmed and outliers > 0.02)
        return self.unexplained() if poor else self

    def unexplained(self) -> "Reconstruction":
        """Where no cameras explain the keypoints, no point is sure and no match is to blame."""
        doubts = np.where(self.views > 1, Doubt.MISFIT, self.doubts)
        return replace(self, doubts=doubts, wrong=self.wrong[:, :0], kept_stress=self.stress)

    def in_units(self, unit: float, gain: float) -> "Reconstruction":
        """The result for views `unit` times as large, through projections `gain` times as large."""
        cloud, linear = self.cloud * unit / gain, self.projections * gain
        return replace(self, cloud=cloud, projections=linear, residuals=self.residuals * unit)


def check_dimensions(settings: MpseSettings) -> None:
    if not 1 <= settings.view_dim < settings.dim <= MAX_DIM:
        raise MlpmdsError(
            f"views of {settings.view_dim} dimensions cannot give a cloud of {settings.dim}; "
            f"the cloud needs more dimensions than a view, and at most {MAX_DIM}"
        )


def checked_projections(
    projections: ArrayLike | None, views: int, settings: MpseSettings
) -> tuple[Floats | None, float]:
    """Fixed projections over their gain, which is their rows' RMS length, and that gain."""
    check_dimensions(settings)
    if not 2 <= views <= MAX_VIEWS:
        raise MlpmdsError(f"a cloud needs 2 to {MAX_VIEWS} views, and the input has {views:,}")
    if settings.focal_length is not None:
        if not 0 < settings.focal_length < np.inf:
            raise MlpmdsError(f"`focal_length` is {settings.focal_length}; it must be above 0")
        if settings.plain or projections is not None or (settings.dim, settings.view_dim) != (3, 2):
            raise MlpmdsError(
                "`focal_length` is for photographs, so it does not go with `plain`, `projections`, "
                "`dim` or `view_dim`"
            )
    if projections is None:
        return None, 1.0
    given, shape = np.asarray(projections, float), (views, settings.view_dim, settings.dim)
    if given.shape != shape:
        raise MlpmdsError(f"the projections must be {shape}, not {given.shape}")
    if not np.isfinite(given).all() or (np.linalg.matrix_rank(given) < settings.view_dim).any():
        raise MlpmdsError("each projection needs finite rows that are independent of each other")
    gain = float(np.sqrt(np.square(given).sum(axis=2).mean()))
    return given / gain, gain


def framed(
    cloud: Floats, cameras: Floats, given: Floats | None, oriented: bool, mirror: bool
) -> tuple[Floats, Floats, Floats]:
    """The centred cloud in its stated frame, its projections and their scales.

    Variable projections: the first view is (x, y), and along each further axis the cloud's longer
    tail is positive. Fixed projections keep their own frame.
    """
    linear = cameras[:, :, :-1]
    unzoomed = orthonormal(linear) if given is None else given
    scales = zooms(cameras, with_offsets(unzoomed))
    size = np.linalg.norm(linear[0]) / np.linalg.norm(unzoomed[0]) / scales[0]
    cloud = (cloud - cloud.mean(axis=1, keepdims=True)) * size
    if given is None:
        frame = _first_view_frame(cloud, unzoomed[0], mirror)
        return frame @ cloud, unzoomed @ frame.T * scales[:, None, None], scales
    backwards = not oriented and np.sum(cloud[-1] ** 3) < 0
    return (-cloud if backwards != mirror else cloud), given * scales[:, None, None], scales


def _first_view_frame(cloud: Floats, projection: Floats, mirror: bool) -> Floats:
    unseen = np.linalg.svd(projection).Vh[len(projection) :]
    depths = unseen @ cloud
    unseen = np.linalg.eigh(depths @ depths.T).eigenvectors.T[::-1] @ unseen
    unseen[((unseen @ cloud) ** 3).sum(axis=1) < 0] *= -1
    unseen[-1] *= -1 if mirror else 1
    return np.vstack([projection, unseen])
