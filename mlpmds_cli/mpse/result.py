"""The result of an embedding, and the one frame in which it is given."""

from dataclasses import dataclass

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.cameras import orthonormal, with_offsets, zooms
from mlpmds_cli.mpse.doubts import Doubt
from mlpmds_cli.mpse.observations import Observations
from mlpmds_cli.mpse.settings import MAX_DIM, MAX_VIEWS, MpseSettings


@dataclass(frozen=True)
class Reconstruction:
    """A cloud of N points and its K views, in the units of the input.

    cloud: (d, N). projections: (K, q, d), each times its entry of `scales`, (K,).
    stress, view_stress: over every visible pair; kept_stress: without the wrong matches.
    views, residuals, doubts: (N,) how many views see a point, its RMS error, and its `Doubt`.
    wrong: (2, W) view and point of each wrong match.
    doubtful_views: (K,) the views that are disconnected from the rest, or weakly linked.
    fitted_share, scored_share: how much of the pairs the fit and the stress figures visited.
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

    @property
    def determined(self) -> Bools:
        """(N,) whether the views fix each point's place."""
        return self.doubts == Doubt.NONE


def check_dimensions(settings: MpseSettings) -> None:
    if not 1 <= settings.view_dim < settings.dim <= MAX_DIM:
        raise MlpmdsError(
            f"views of {settings.view_dim} dimensions cannot give a cloud of {settings.dim}; "
            f"the cloud needs more dimensions than a view, and at most {MAX_DIM}"
        )


def check_request(views: int, given: Floats | None, settings: MpseSettings) -> None:
    """Refuse dimensions, views and fixed projections that do not go together."""
    check_dimensions(settings)
    dim, view_dim = settings.dim, settings.view_dim
    if not 2 <= views <= MAX_VIEWS:
        raise MlpmdsError(f"a cloud needs 2 to {MAX_VIEWS} views, and the input has {views:,}")
    if given is None:
        return
    if given.shape != (views, view_dim, dim):
        raise MlpmdsError(f"the projections must be {(views, view_dim, dim)}, not {given.shape}")
    if not np.isfinite(given).all() or (np.linalg.matrix_rank(given) < view_dim).any():
        raise MlpmdsError("each projection needs finite rows that are independent of each other")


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


def doubtful_views(seen: Observations, doubts: Ints) -> Bools:
    """(K,) the views most of whose points are only loosely tied to the main part."""
    apart = np.isin(doubts, (Doubt.WEAK_LINK, Doubt.DISCONNECTED))[seen.point]
    main = np.isin(doubts, (Doubt.NONE, Doubt.FEW_DIRECTIONS))[seen.point]
    return seen.sum_by_view(apart) > seen.sum_by_view(main)
