"""Which points the views determine, judged by the covariance of the fit."""

from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, squared_lengths
from mlpmds_cli.doubts import Reason
from mlpmds_cli.mpse.bundle import CameraSystem, Fit
from mlpmds_cli.mpse.cameras import Freedom, orthonormal
from mlpmds_cli.mpse.observations import Observations, homogeneous
from mlpmds_cli.mpse.start import closest_views, linking_part

# A point is undetermined when its standard error passes this share of a view's radius.
MAX_ERROR = 0.25
_LEAST_NOISE = 1e-4
_PRIOR_DEVIATION = 50
_DRAWS = 8
_MAX_ANCHORS = 24
# Squared thickness, in units of the points' own variance.
_FLAT, _SOLID = 2.0, 25.0


class Doubt(Reason):
    """Why a point's place is not determined."""

    NONE = 0
    FEW_DIRECTIONS = 1
    WEAK_LINK = 2
    DISCONNECTED = 3
    NO_DEPTH = 4
    DISPUTED = 5
    SEEN_ONCE = 6
    UNSEEN = 7
    MISFIT = 8


def find_doubts(
    fit: Fit,
    freedom: Freedom,
    oriented: bool,
    noise: float,
    random: np.random.Generator,
    times_seen: Ints,
) -> Ints:
    """(N,) each point's `Doubt`. `oriented`: the keypoints follow fixed projections as given.

    `times_seen`, (N,), counts also the views of a point that the fit leaves out.
    """
    seen, noise = fit.seen, max(noise, _LEAST_NOISE)
    gain = np.square(fit.cameras[:, :, :-1]).sum(axis=2).mean()
    standard_error = noise * np.sqrt(gain * fit.variances)
    doubts = np.where(standard_error > MAX_ERROR, Doubt.NO_DEPTH, Doubt.NONE)
    doubts[seen.times_seen * len(seen.image) < len(fit.cloud)] = Doubt.NO_DEPTH
    doubts[times_seen == 1] = Doubt.SEEN_ONCE
    doubts[times_seen == 0] = Doubt.UNSEEN
    placed = doubts == Doubt.NONE
    if not placed.any():
        return doubts
    part = seen.of_points(placed)
    # Where a sample of the points holds the views together, all of them do.
    sample = linking_part(part, random)
    if 2 * sample.point_count > part.point_count or any(
        _shared_doubts(Fit(sample, fit.cameras), freedom, oriented, noise, random)
    ):
        doubts[placed] = _shared_doubts(Fit(part, fit.cameras), freedom, oriented, noise, random)
    return doubts


def _shared_doubts(
    fit: Fit, freedom: Freedom, oriented: bool, noise: float, random: np.random.Generator
) -> Ints:
    """Draw cameras from their covariance, and see which points move against the rest.

    Groups of views that share three points can be mirrored in the plane of those points. No small
    turn shows that, but affine cameras slide all the way from the one shape to the other.
    """
    held = np.ones(fit.seen.point_count, bool)
    if not fit.seen.complete:
        linking = freedom if oriented else Freedom("affine")
        held = _largest_part(fit, _cloud_draws(fit, linking, noise, random))
        if not oriented:
            held &= ~_hinged_points(fit, noise)
        # A point near a hinge hardly moves, but is still placed only by the views that swing.
        steady = 2 * fit.seen.sum_by_view(held[fit.seen.point]) >= fit.seen.view_sizes
        held &= fit.seen.sum_by_point(steady[fit.seen.view]) > 0
    doubts = np.where(held, Doubt.NONE, Doubt.WEAK_LINK)
    if not held.all():
        doubts[~connected_points(fit.seen, held)] = Doubt.DISCONNECTED
    if held.any():
        main = fit.seen.of_points(held)
        # A view of only a few points narrows the shapes down, but to more than one.
        if not oriented:
            main = main.keep((main.view_sizes > len(fit.cloud))[main.view])
            main = main.of_points(main.times_seen > 1)
        if main.point_count == 0 or _is_ambiguous(
            Fit(main, fit.cameras), freedom, oriented, noise, random
        ):
            doubts[held] = Doubt.FEW_DIRECTIONS
    return doubts


def _cloud_draws(fit: Fit, freedom: Freedom, noise: float, random: np.random.Generator) -> Floats:
    """(draws, d, N) moves of the cloud for camera steps drawn from N(0, noise^2 Hessian^-1)."""
    seen, system = fit.seen, CameraSystem(fit, freedom)
    # The ridge is a prior. Rounding limits how weak it can be, so exact keypoints get some noise.
    ridge = max(1e-12 * system.mean_diagonal, (noise / _PRIOR_DEVIATION) ** 2)
    noise = _PRIOR_DEVIATION * np.sqrt(ridge)
    gradients = np.sqrt(ridge) * random.standard_normal((*system.shape, _DRAWS))
    for draw in range(_DRAWS):
        errors = random.standard_normal(seen.image.shape)
        errors -= seen.project_moves(
            fit.cameras, fit.solve(seen.cloud_gradient(fit.cameras, errors))
        )
        gradients[:, :, draw] += system.gradient(errors)
    steps = noise * system.solver(ridge)(gradients)
    return np.array([system.cloud_step(steps[:, :, draw]) for draw in range(_DRAWS)])


def _largest_part(fit: Fit, draws: Floats) -> Bools:
    """(N,) the most points that move as one affine body."""
    places, flat = homogeneous(fit.cloud), draws.reshape(-1, draws.shape[2])

    def following(anchor: Bools) -> Bools:
        if anchor.any():
            motion = np.linalg.lstsq(places[:, anchor].T, flat[:, anchor].T, rcond=1e-9)[0]
            return squared_lengths(flat - motion.T @ places) < _DRAWS * MAX_ERROR**2
        return anchor

    best = following(np.ones(places.shape[1], bool))
    seen = fit.seen
    for view in np.argsort(-seen.view_sizes, kind="stable")[:: seen.view_count // _MAX_ANCHORS + 1]:
        if best.all():
            break
        body = closest_views(seen, view, -(-len(fit.cloud) // len(seen.image)))[1]
        best = max(best, following(following(body)), key=np.count_nonzero)
    return best


def connected_points(seen: Observations, reached: Bools) -> Bools:
    """(N,) the points that a chain of views leads to from these."""
    while True:
        views = seen.sum_by_view(reached[seen.point]) > 0
        wider = seen.sum_by_point(views[seen.view]) > 0
        if not (wider & ~reached).any():
            return reached | ~reached.any()
        reached = reached | wider


def _is_ambiguous(
    fit: Fit, freedom: Freedom, oriented: bool, noise: float, random: np.random.Generator
) -> bool:
    """Whether the views of one body leave its shape open."""
    if _has_flat_twin(fit, freedom, noise):
        return True
    # Distances do not say whether a view is mirrored, so a fixed angle between two views could as
    # well be its supplement. Only at right angles is that the same shape.
    if not oriented and not (freedom.motion == "roll" and _at_right_angles(fit)):
        freedom = replace(freedom, motion="turn")
    return _shears(fit, freedom, noise, random)


def _at_right_angles(fit: Fit) -> bool:
    linear = orthonormal(fit.cameras[fit.seen.view_sizes > 0, :, :-1])
    planes = linear.mT @ linear
    products = planes[:, None] @ planes
    return bool(np.abs(products - products.mT).max() < 1e-3)


def _shears(fit: Fit, freedom: Freedom, noise: float, random: np.random.Generator) -> bool:
    """Whether the cloud can be stretched or sheared as a whole, as it can between two views."""
    cloud = fit.cloud - fit.cloud.mean(axis=1, keepdims=True)
    values, axes = np.linalg.eigh(cloud @ cloud.T / cloud.shape[1])
    spread = values.clip(1e-12 * values[-1] + 1e-300)
    draws = axes.T @ _cloud_draws(fit, freedom, noise, random)
    moments = draws @ (axes.T @ cloud).T / cloud.shape[1]
    # In the cloud's own axes: the part of each linear move that no rotation explains.
    linear = moments / spread
    strain = (linear + linear.mT) ** 2 * (np.outer(spread, spread) / np.add.outer(spread, spread))
    squares = strain.sum(axis=(1, 2)) / 2
    if freedom.zoom:
        squares -= np.einsum("sii->s", moments) ** 2 / spread.sum()
    return bool(squares.mean() > MAX_ERROR**2)


def _has_flat_twin(fit: Fit, freedom: Freedom, noise: float) -> bool:
    """Whether the cloud is so flat that another shape fits too: a line, or a plane in few views."""
    dim, view_dim = len(fit.cloud), len(fit.seen.image)
    if freedom.motion != "turn":
        return False
    extent = np.count_nonzero(np.linalg.eigvalsh(np.cov(fit.cloud, bias=True)) > (2 * noise) ** 2)
    # Each view of a plane gives one equation, and its shape and a square term are the unknowns.
    enough = np.count_nonzero(fit.seen.view_sizes) > 3 and not freedom.zoom
    return bool(extent < view_dim or (extent == view_dim == dim - 1 == 2 and not enough))


def _hinged_points(fit: Fit, noise: float) -> Bools:
    """(N,) the points on the smaller side of each link whose points lie in one plane.

    Either side can be mirrored in it. Noise lifts the points off it, which hides that from the
    cameras' covariance.
    """
    seen = fit.seen
    variances = noise**2 * fit.variances
    groups = _solid_groups(fit, variances)
    hinged = np.zeros(seen.point_count, bool)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        own = (groups == group)[seen.view]
        inside, outside = seen.sum_by_point(own) > 0, seen.sum_by_point(~own) > 0
        if np.count_nonzero(inside & outside) <= 2 * len(fit.cloud):
            continue
        part, point = np.argwhere([inside & outside, inside, outside]).T
        link, *sides = _thickness(fit.cloud[:, point], variances[point], part)
        if link < _FLAT and min(sides) > _SOLID:
            hinged |= min(~outside, ~inside, key=np.count_nonzero)
    return hinged


def _solid_groups(fit: Fit, variances: Floats) -> Ints:
    """(K,) a number for each group of views that links with some thickness hold together."""
    point, link = fit.seen.links()
    links, part = np.unique(link, return_inverse=True)
    solid = links[_thickness(fit.cloud[:, point], variances[point], part) > _FLAT]
    groups = np.arange(fit.seen.view_count)
    for first, second in zip(*np.divmod(solid, len(groups)), strict=True):
        groups[groups == groups[second]] = groups[first]
    return groups


def _thickness(points: Floats, variances: Floats, part: Ints) -> Floats:
    """For each part of the points, their variance off their best plane over that of their noise."""
    places = homogeneous(points)
    sums = np.array([[np.bincount(part, one * other) for one in places] for other in places]).T
    moments = sums / sums[:, -1:, -1:]
    covariances = moments[:, :-1, :-1] - moments[:, :-1, -1:] * moments[:, -1:, :-1]
    return np.linalg.eigvalsh(covariances)[:, 0] * sums[:, -1, -1] / np.bincount(part, variances)


def doubtful_views(seen: Observations, doubts: Ints) -> Bools:
    """(K,) the views most of whose points are only loosely tied to the main part."""
    apart = np.isin(doubts, (Doubt.WEAK_LINK, Doubt.DISCONNECTED))[seen.point]
    main = np.isin(doubts, (Doubt.NONE, Doubt.FEW_DIRECTIONS))[seen.point]
    return seen.sum_by_view(apart) > seen.sum_by_view(main)
