"""A cloud from the keypoints of its views."""

import logging
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from mlpmds_cli.arrays import Bools, Floats, squared_lengths
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.orientation import fit_rigid
from mlpmds_cli.mpse.bundle import EXACT, Fit, adjust, nearest_cloud
from mlpmds_cli.mpse.cameras import Freedom, with_offsets
from mlpmds_cli.mpse.diagnostics.determinacy import Doubt, doubtful_views, find_doubts
from mlpmds_cli.mpse.diagnostics.misfit import Misfit, measure_misfit, misfits
from mlpmds_cli.mpse.diagnostics.outliers import Outliers, find_outliers, noise_of, robust_fit
from mlpmds_cli.mpse.observations import Observations, homogeneous, median
from mlpmds_cli.mpse.pinhole.embed import embed_photographs
from mlpmds_cli.mpse.refine import Solution, refine
from mlpmds_cli.mpse.result import Reconstruction, checked_projections, framed
from mlpmds_cli.mpse.settings import MpseSettings
from mlpmds_cli.mpse.start import find_cameras, linking_part
from mlpmds_cli.mpse.stress import score_image, stress_of_keypoints
from mlpmds_cli.progress import progress
from mlpmds_cli.settings import DEFAULT_SEED

log = logging.getLogger(__name__)

# A keypoint this many radii out, in few of its point's views, would drown the rest in a first fit.
_STRAY_RADII = 10
_FEW_VIEWS = 20


@progress("Embedding")
def embed_keypoints(
    view: ArrayLike,
    point: ArrayLike,
    image: ArrayLike,
    projections: ArrayLike | None = None,
    settings: MpseSettings | None = None,
    seed: int = DEFAULT_SEED,
    jobs: int | None = None,
) -> Reconstruction:
    """Embed keypoints: (O,) view and point numbers from 0, and their (q, O) image coordinates.

    `projections`, (K, q, d), are fixed; without them they are fitted too. Views get a zoom or
    pinhole cameras where these fit clearly better, unless the settings are `plain`.
    """
    settings, random = settings or MpseSettings(), np.random.default_rng(seed)
    raw = _checked(np.asarray(view), np.asarray(point), np.asarray(image, float), settings)
    given, gain = checked_projections(projections, raw.view_count, settings)
    seen, unit = _normalised(raw)
    freedom = Freedom("turn" if given is None else "roll", settings.fit_scales)
    core, outliers = _start(seen, freedom, given, settings, random)
    if settings.plain:
        result = _embed(seen, core, outliers, freedom, given, settings, random, jobs)
    else:
        # A generator of its own, so that orthographic views give what they give with `plain`.
        aside = random.spawn(1)[0]
        robust = robust_fit(Fit(linking_part(seen, aside), core.cameras), freedom)
        if given is None and _may_be_photographs(robust, settings):
            whole = replace(raw, image=raw.image / unit)
            zoomed = _uncentred(robust, whole, seen)
            if found := embed_photographs(whole, _usual(seen), zoomed, unit, settings, aside, jobs):
                return found
        if misfits(core, freedom)[0]:
            zooming = replace(freedom, zoom=True)
            again = _start(seen, zooming, given, settings, aside, adjust(robust, zooming))
            if noise_of(again[0]) < noise_of(core):
                freedom, (core, outliers) = zooming, again
        result = _embed(seen, core, outliers, freedom, given, settings, random, jobs)
        result = result.judged(_misfit(robust_fit(core, freedom)))
    result = result.in_units(unit, gain)
    if result.mirror_open:
        return result
    return replace(result, cloud=result.cloud + _origin(raw, result.projections, result.cloud))


def _may_be_photographs(robust: Fit, settings: MpseSettings) -> bool:
    """Whether to try pinhole cameras. With many views that is slow, but the residuals tell."""
    if (settings.dim, settings.view_dim) != (3, 2):
        return False
    suspect = robust.seen.view_count <= _FEW_VIEWS or _misfit(robust).inflation > 1.2
    return bool(settings.focal_length) or (robust.cost > EXACT and suspect)


def _misfit(fit: Fit) -> Misfit:
    return measure_misfit(fit, homogeneous(fit.cloud - median(fit.cloud)[:, None]))


def _uncentred(fit: Fit, whole: Observations, centred: Observations) -> Floats:
    """The cameras for views that have not been centred, about the middle of the fit's cloud."""
    linear = fit.cameras[:, :, :-1]
    centres = whole.view_sums(whole.image - centred.image) / whole.view_sizes.clip(1)[:, None]
    return with_offsets(linear, fit.cameras[:, :, -1] + linear @ median(fit.cloud) + centres)


def _embed(
    seen: Observations,
    core: Fit,
    outliers: Outliers,
    freedom: Freedom,
    given: Floats | None,
    settings: MpseSettings,
    random: np.random.Generator,
    jobs: int | None,
) -> Reconstruction:
    kept = seen.keep(~outliers.wrong)
    oriented = given is not None and _follows(core.cameras, given)
    fit = Fit(kept, core.cameras)
    doubts = find_doubts(fit, freedom, oriented, noise_of(core), random, seen.times_seen)
    doubts[outliers.disputed] = Doubt.DISPUTED
    zoom, perspective = misfits(core, freedom)

    stress = stress_of_keypoints(kept, settings.max_pairs, random, jobs)
    solution = Solution(fit.cloud, fit.cameras, 0.0)
    if fit.cost > EXACT:
        solution = refine(stress, solution, freedom, near=True, tolerance=2e-5, max_passes=200)
        log.debug("Stress %.6g after %d passes", solution.stress, solution.passes)
    cloud = _completed(seen, kept, solution)
    cloud, linear, scales = framed(cloud, solution.cameras, given, oriented, settings.mirror)

    image = seen.project_moves(linear, cloud)
    scores = score_image(seen, outliers.wrong, image, settings.max_pairs, random, jobs, stress)
    return Reconstruction(
        cloud=cloud,
        projections=linear,
        scales=scales,
        views=seen.times_seen,
        residuals=_residuals(seen, ~outliers.wrong, image),
        doubts=doubts,
        wrong=np.array([seen.view[outliers.wrong], seen.point[outliers.wrong]]),
        doubtful_views=doubtful_views(kept, doubts),
        mirror_open=not oriented or settings.mirror,
        converged=solution.converged,
        suggests_zoom=zoom,
        suggests_perspective=perspective,
        fitted_share=stress.share,
        model="zoom" if freedom.zoom else "orthographic",
        **scores._asdict(),
    )


def _checked(
    view: np.ndarray, point: np.ndarray, image: Floats, settings: MpseSettings
) -> Observations:
    if not (view.ndim == 1 and view.shape == point.shape and view.size):
        raise MlpmdsError("give one view number and one point number for each keypoint")
    if image.shape != (settings.view_dim, len(view)) or not np.isfinite(image).all():
        raise MlpmdsError(f"the keypoints must be {(settings.view_dim, len(view))} finite numbers")
    if any(each.dtype.kind not in "iu" or each.min() < 0 for each in (view, point)):
        raise MlpmdsError("views and points must be numbered by integers from 0")
    views, points = int(view.max()) + 1, int(point.max()) + 1
    key = view.astype(np.int64) * points + point.astype(np.int64)
    order = np.argsort(key, kind="stable")
    if (repeats := order[1:][np.diff(key[order]) == 0]).size:
        raise MlpmdsError(f"view {view[repeats[0]]} has point {point[repeats[0]]} twice")
    view, point = np.divmod(key[order], points)
    return Observations(view, point, image.take(order, axis=1), views, points)


def _normalised(seen: Observations) -> tuple[Observations, float]:
    """Each view about its own middle, in a unit that makes the usual radius 1."""
    parts = [seen.image[:, span] for span in seen.spans if span.stop > span.start]
    image = np.hstack([part - median(part)[:, None] for part in parts])
    largest = np.abs(image).max()
    if largest == 0:
        raise MlpmdsError("no view has two keypoints that differ, so there is no distance to keep")
    radii = np.sqrt(squared_lengths(image / largest))
    unit = float(largest * median(radii[radii > 0]))
    return replace(seen, image=image / unit), unit


def _usual(seen: Observations) -> Bools:
    """(O,) all but the strays, such as a marker for no value."""
    far = squared_lengths(seen.image) > _STRAY_RADII**2
    usual = ~far | (2 * seen.sum_by_point(far) > seen.times_seen)[seen.point]
    return usual | (seen.view_sizes[seen.view] < 20)


def _start(
    seen: Observations,
    freedom: Freedom,
    given: Floats | None,
    settings: MpseSettings,
    random: np.random.Generator,
    previous: Fit | None = None,
) -> tuple[Fit, Outliers]:
    """The cameras, fitted to the points that link the views, and the outliers left out."""
    outliers = Outliers(np.zeros(len(seen.view), bool), np.zeros(seen.point_count, bool))
    usual = _usual(seen)
    core = find_cameras(seen.keep(usual), settings.dim, freedom, given, random, previous)
    for _ in range(0 if settings.plain else 2):
        robust = robust_fit(Fit(linking_part(seen, random), core.cameras), freedom)
        last, outliers = outliers, find_outliers(seen, robust, random)
        if np.count_nonzero(outliers.wrong != last.wrong) == 0:
            break
        kept = seen.keep(~outliers.wrong)
        core = adjust(Fit(linking_part(kept, random), core.cameras), freedom)
        # Outliers can have led the search astray only where they are more than a few.
        if outliers.wrong.mean() > 0.01 or core.cost > 100 * noise_of(core) ** 2:
            core = find_cameras(kept, settings.dim, freedom, given, random, core)
    if not (usual | outliers.wrong).all():
        core = adjust(Fit(linking_part(seen.keep(~outliers.wrong), random), core.cameras), freedom)
    return core, outliers


def _follows(cameras: Floats, given: Floats) -> bool:
    """Whether each view shows the cloud as its projection does, and not turned or mirrored."""
    linear = cameras[:, :, :-1]
    lengths = np.linalg.norm(linear, axis=(1, 2)) * np.linalg.norm(given, axis=(1, 2))
    return bool((np.einsum("kij,kij->k", linear, given) > 0.95 * lengths).all())


def _completed(seen: Observations, kept: Observations, solution: Solution) -> Floats:
    """Give what the stress leaves free a place: middling depth, or the mean of disputed views."""
    cloud, cameras = solution.cloud, solution.cameras.copy()
    centre = cloud[:, kept.times_seen > 1].mean(axis=1)
    cameras[:, :, -1] += cameras[:, :, :-1] @ centre
    cloud = nearest_cloud(kept, cameras, cloud - centre[:, None])
    if (lost := kept.times_seen == 0).any():
        cloud[:, lost] = Fit(seen.of_points(lost), cameras).cloud
    return cloud


def _residuals(seen: Observations, right: Bools, image: Floats) -> Floats:
    """(N,) RMS distance from a point's right keypoints to its image, each view laid on its own."""
    squares = np.zeros(len(right))
    for span in seen.spans:
        if right[span].any():
            turn, shift = fit_rigid(image[:, span], seen.image[:, span], 1.0 * right[span], True)
            squares[span] = squared_lengths(turn @ image[:, span] + shift - seen.image[:, span])
    counted = right | (seen.sum_by_point(right) == 0)[seen.point]
    return np.sqrt(seen.sum_by_point(squares * counted) / seen.sum_by_point(counted).clip(1))


def _origin(seen: Observations, projections: Floats, cloud: Floats) -> Floats:
    """(d, 1) shift with which fixed projections give the keypoints themselves, if any does."""
    gaps = seen.image - seen.project_moves(projections, cloud)
    used = np.flatnonzero(seen.view_sizes)
    offsets = np.ravel([median(gaps[:, seen.spans[view]]) for view in used])
    return np.linalg.lstsq(projections[used].reshape(len(offsets), -1), offsets)[0][:, None]
