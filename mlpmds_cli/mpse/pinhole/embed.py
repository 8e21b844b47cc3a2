"""A cloud from the keypoints of photographs."""

from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, squared_lengths
from mlpmds_cli.mpse.cameras import with_offsets
from mlpmds_cli.mpse.diagnostics.determinacy import Doubt, doubtful_views
from mlpmds_cli.mpse.diagnostics.outliers import Outliers, find_outliers
from mlpmds_cli.mpse.observations import Observations, homogeneous, median
from mlpmds_cli.mpse.pinhole.bundle import PinholeFit
from mlpmds_cli.mpse.pinhole.cameras import Pinholes
from mlpmds_cli.mpse.pinhole.determinacy import find_doubts
from mlpmds_cli.mpse.pinhole.search import Found, find_pinholes, polished, shows_perspective
from mlpmds_cli.mpse.result import Cameras, Reconstruction
from mlpmds_cli.mpse.settings import MpseSettings
from mlpmds_cli.mpse.start import linking_part
from mlpmds_cli.mpse.stress import score_image

_MAX_SHARE_BEHIND = 0.03


def embed_photographs(
    seen: Observations,
    usual: Bools,
    zoomed: Floats,
    unit: float,
    settings: MpseSettings,
    random: np.random.Generator,
    jobs: int | None,
) -> Reconstruction | None:
    """The result with pinhole cameras, or None where orthographic ones fit as well.

    `seen` is the input over `unit`, and `zoomed` are (K, 2, 4) scaled orthographic cameras for it.
    The keypoints that are not `usual`, (O,), lie far outside the image.
    """
    centre = _image_centre(seen.keep(usual))
    seen = replace(seen, image=seen.image - centre[:, None])
    zoomed = with_offsets(zoomed[:, :, :-1], zoomed[:, :, -1] - centre)
    focal_length = settings.focal_length and settings.focal_length / unit
    if (found := find_pinholes(seen.keep(usual), zoomed, focal_length, random)) is None:
        return None
    core, outliers, lost_views = _without_outliers(seen, found, random)
    if not ((perspective := shows_perspective(core, found.prior, zoomed)) or focal_length):
        return None
    kept = seen.keep(~outliers.wrong)
    fit = PinholeFit(kept, core.cameras)
    doubts = find_doubts(fit, core, found, random)
    doubts[outliers.disputed] = Doubt.DISPUTED
    doubts[(seen.sum_by_point(lost_views[seen.view]) > 0) & (kept.times_seen < 2)] = Doubt.MISFIT
    doubts[seen.times_seen == 1] = Doubt.SEEN_ONCE
    doubts[seen.times_seen == 0] = Doubt.UNSEEN

    depths, horizons = fit.horizons(core.noise)
    known = (kept.times_seen > 1) & (depths < horizons)
    known = known if known.any() else kept.times_seen > 1
    cloud, cameras = _framed(_completed(seen, fit, horizons, known), fit, known, settings.mirror)
    image = np.hstack(
        [cameras.project(k, cloud[:, seen.point[own]]) for k, own in enumerate(seen.spans)]
    )
    # A point beside or behind a camera has an image without bounds.
    image = image.clip(*np.array([-2, 2]) * np.abs(seen.image).max())
    wrong = outliers.wrong & ~lost_views[seen.view]
    counted = ~wrong | (kept.times_seen == 0)[seen.point]
    squares = seen.sum_by_point(squared_lengths(image - seen.image) * counted)
    scales = _scales(fit)
    result = Reconstruction(
        cloud=cloud,
        projections=cameras.poses[:, :2, :3] * scales[:, None, None],
        scales=scales,
        views=seen.times_seen,
        residuals=np.sqrt(squares / seen.sum_by_point(counted).clip(1)),
        doubts=doubts,
        wrong=np.array([seen.view[wrong], seen.point[wrong]]),
        doubtful_views=doubtful_views(kept, doubts) | lost_views,
        mirror_open=not perspective,
        converged=True,
        model="pinhole",
        cameras=cameras.in_units(unit, centre),
        **score_image(seen, wrong, image, settings.max_pairs, random, jobs)._asdict(),
    )
    result = result.in_units(unit, 1)
    behind = core.share_behind > _MAX_SHARE_BEHIND
    return result.unexplained() if behind else result.judged(core.misfit)


def _image_centre(seen: Observations) -> Floats:
    """(2,) the middle of the box round all but the outermost keypoints."""
    ordered, outer = np.sort(seen.image), len(seen.view) // 100
    return (ordered[:, outer] + ordered[:, -1 - outer]) / 2


def _without_outliers(
    seen: Observations, found: Found, random: np.random.Generator
) -> tuple[PinholeFit, Outliers, Bools]:
    """The fit without the outliers, these, and (K,) the views that most of their keypoints miss.

    Such a view's camera is as likely at fault as its matches, and none of them is used.
    """
    core = found.fit
    for _ in range(2):
        wrong, disputed = find_outliers(seen, core, random)
        shared = (seen.times_seen > 1)[seen.point]
        lost = 2 * seen.sum_by_view(wrong) > seen.sum_by_view(shared)
        kept = seen.keep(~(wrong := wrong | lost[seen.view]))
        if kept.times_seen.max() < 2:
            return core, Outliers(wrong & False, disputed | True), lost
        if not wrong.any():
            break
        core = polished(core.refitted(linking_part(kept, random)), found.prior)
    return core, Outliers(wrong, disputed), lost


def _completed(seen: Observations, fit: PinholeFit, horizons: Floats, known: Bools) -> Floats:
    """The cloud, with each point whose depth is not `known` on the ray of one of its keypoints.

    It gets the median depth if it has no second view, and else the least that its views allow.
    """
    kept, cloud = fit.seen, fit.cloud
    usual = median(np.abs(fit.depths[known[kept.point]]))
    depths = fit.forward * np.where(kept.times_seen > 1, np.maximum(horizons, usual), usual)
    cloud[:, seen.times_seen == 0] = median(cloud[:, known])[:, None]
    for source in (seen.keep((kept.times_seen == 0)[seen.point]), kept.keep(~known[kept.point])):
        rays = homogeneous(fit.cameras.undistorted(source)) * depths[source.point]
        matrices = fit.cameras.matrices[source.view]
        places = np.linalg.solve(matrices[:, :, :3], rays.T[:, :, None] - matrices[:, :, 3:])
        cloud[:, source.point] = places[:, :, 0].T
    return cloud


def _scales(fit: PinholeFit) -> Floats:
    """(K,) each view's magnification at its median depth, with a median of 1."""
    depths = np.abs(fit.depths)
    scales = np.array(
        [1 / median(depths[span] if span.stop > span.start else depths) for span in fit.seen.spans]
    )
    return scales / median(scales)


def _framed(cloud: Floats, fit: PinholeFit, known: Bools, mirror: bool) -> tuple[Floats, Cameras]:
    """The centred cloud along the first camera's axes, at the size of its image at median depth."""
    found: Pinholes = fit.cameras
    centre = cloud[:, known].mean(axis=1)
    size = fit.forward / median(np.abs(fit.depths[known[fit.seen.point]]))
    inverse_focal = np.abs(found.intrinsics[:, 0])
    poses = found.matrices.copy()
    poses[:, 2] /= inverse_focal[:, None]
    frame = poses[0, :, :3] * [[1], [1], [-1 if mirror else 1]]
    poses[:, :, 3] = (poses[:, :, 3] + poses[:, :, :3] @ centre) * size
    poses[:, :, :3] = poses[:, :, :3] @ frame.T
    radial = found.intrinsics[:, 3] / inverse_focal**2
    cameras = Cameras(poses, 1 / inverse_focal, found.intrinsics[:, 1:3], radial)
    return frame @ (cloud - centre[:, None]) * size, cameras
