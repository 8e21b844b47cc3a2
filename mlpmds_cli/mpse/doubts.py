"""What low stress can hide: the points whose place the views leave open."""

from dataclasses import replace
from enum import IntEnum

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints, squared_lengths
from mlpmds_cli.mpse.affine import closest_views
from mlpmds_cli.mpse.bundle import CameraSystem, Fit
from mlpmds_cli.mpse.cameras import Freedom, orthonormal
from mlpmds_cli.mpse.hinges import hinged_points
from mlpmds_cli.mpse.observations import Observations, homogeneous
from mlpmds_cli.mpse.start import linking_part

# A point is undetermined when its standard error passes this share of a view's radius.
_OPEN = 0.25
_LEAST_NOISE = 1e-4
_FREE = 50
_DRAWS = 8
_MAX_ANCHORS = 24


class Doubt(IntEnum):
    """Why a point's place is not determined. A higher reason hides a lower."""

    NONE = 0
    FEW_DIRECTIONS = 1
    WEAK_LINK = 2
    DISCONNECTED = 3
    NO_DEPTH = 4
    DISPUTED = 5
    SEEN_ONCE = 6
    UNSEEN = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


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
    own_error = noise * np.sqrt(gain * np.square(fit.roots).sum(axis=(0, 1)))
    doubts = np.where(own_error > _OPEN, Doubt.NO_DEPTH, Doubt.NONE)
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
    """Shake the cameras as far as the noise allows, and see which points move against the rest.

    Groups of views that share three points can be mirrored in the plane of those points. No small
    turn shows that, but affine cameras slide all the way from the one shape to the other.
    """
    held = np.ones(fit.seen.point_count, bool)
    if not fit.seen.complete:
        linking = freedom if oriented else Freedom("affine")
        held = _largest_part(fit, _drifts(fit, linking, noise, random))
        if not oriented:
            held &= ~hinged_points(fit, noise)
        # A point near a hinge hardly moves, but is still placed only by the views that swing.
        steady = 2 * fit.seen.sum_by_view(held[fit.seen.point]) >= fit.seen.view_sizes
        held &= fit.seen.sum_by_point(steady[fit.seen.view]) > 0
    doubts = np.where(held, Doubt.NONE, Doubt.WEAK_LINK)
    if not held.all():
        doubts[~_connected(fit.seen, held)] = Doubt.DISCONNECTED
    if held.any():
        main = fit.seen.of_points(held)
        # A view of only a few points narrows the shapes down, but to more than one.
        if not oriented:
            main = main.keep((main.view_sizes > len(fit.cloud))[main.view])
            main = main.of_points(main.times_seen > 1)
        if main.point_count == 0 or _is_loose(
            Fit(main, fit.cameras), freedom, oriented, noise, random
        ):
            doubts[held] = Doubt.FEW_DIRECTIONS
    return doubts


def _drifts(fit: Fit, freedom: Freedom, noise: float, random: np.random.Generator) -> Floats:
    """(draws, d, N) moves of the cloud when the cameras are fitted to fresh noise."""
    seen, system = fit.seen, CameraSystem(fit, freedom)
    # As if each parameter were known to within _FREE beforehand. Rounding limits how faint that
    # knowledge can be, so exact keypoints are taken to have a little noise.
    ridge = max(1e-12 * system.stiffness, (noise / _FREE) ** 2)
    noise = _FREE * np.sqrt(ridge)
    pulls = np.sqrt(ridge) * random.standard_normal((*system.shape, _DRAWS))
    for draw in range(_DRAWS):
        shake = random.standard_normal(seen.image.shape)
        shake -= seen.project_moves(fit.cameras, fit.solve(seen.cloud_gradient(fit.cameras, shake)))
        pulls[:, :, draw] += system.gradient(shake)
    steps = noise * system.solver(ridge)(pulls)
    return np.array([system.drift(steps[:, :, draw]) for draw in range(_DRAWS)])


def _largest_part(fit: Fit, drifts: Floats) -> Bools:
    """(N,) the most points that drift as one affine body."""
    places, flat = homogeneous(fit.cloud), drifts.reshape(-1, drifts.shape[2])

    def following(anchor: Bools) -> Bools:
        if anchor.any():
            motion = np.linalg.lstsq(places[:, anchor].T, flat[:, anchor].T, rcond=1e-9)[0]
            return squared_lengths(flat - motion.T @ places) < _DRAWS * _OPEN**2
        return anchor

    best = following(np.ones(places.shape[1], bool))
    seen = fit.seen
    for view in np.argsort(-seen.view_sizes, kind="stable")[:: seen.view_count // _MAX_ANCHORS + 1]:
        if best.all():
            break
        body = closest_views(seen, view, -(-len(fit.cloud) // len(seen.image)))[1]
        best = max(best, following(following(body)), key=np.count_nonzero)
    return best


def _connected(seen: Observations, reached: Bools) -> Bools:
    """(N,) the points that a chain of views leads to from these."""
    while True:
        views = seen.sum_by_view(reached[seen.point]) > 0
        wider = seen.sum_by_point(views[seen.view]) > 0
        if not (wider & ~reached).any():
            return reached | ~reached.any()
        reached = reached | wider


def _is_loose(
    fit: Fit, freedom: Freedom, oriented: bool, noise: float, random: np.random.Generator
) -> bool:
    """Whether the views of one body leave its shape open."""
    if _has_flat_twin(fit, freedom, noise):
        return True
    # Distances do not say whether a view is mirrored, so a fixed angle between two views could as
    # well be its supplement. Only at right angles is that the same shape.
    if not oriented and not (freedom.motion == "roll" and _at_right_angles(fit)):
        freedom = replace(freedom, motion="turn")
    return _bends(fit, freedom, noise, random)


def _at_right_angles(fit: Fit) -> bool:
    linear = orthonormal(fit.cameras[fit.seen.view_sizes > 0, :, :-1])
    planes = linear.mT @ linear
    products = planes[:, None] @ planes
    return bool(np.abs(products - products.mT).max() < 1e-3)


def _bends(fit: Fit, freedom: Freedom, noise: float, random: np.random.Generator) -> bool:
    """Whether the cloud can be stretched or sheared as a whole, as it can between two views."""
    cloud = fit.cloud - fit.cloud.mean(axis=1, keepdims=True)
    values, axes = np.linalg.eigh(cloud @ cloud.T / cloud.shape[1])
    spread = values.clip(1e-12 * values[-1] + 1e-300)
    drifts = axes.T @ _drifts(fit, freedom, noise, random)
    moments = drifts @ (axes.T @ cloud).T / cloud.shape[1]
    # In the cloud's own axes: the part of each linear drift that no rotation explains.
    linear = moments / spread
    strain = (linear + linear.mT) ** 2 * (np.outer(spread, spread) / np.add.outer(spread, spread))
    squares = strain.sum(axis=(1, 2)) / 2
    if freedom.zoom:
        squares -= np.einsum("sii->s", moments) ** 2 / spread.sum()
    return bool(squares.mean() > _OPEN**2)


def _has_flat_twin(fit: Fit, freedom: Freedom, noise: float) -> bool:
    """Whether the cloud is so flat that another shape fits too: a line, or a plane in few views."""
    dim, view_dim = len(fit.cloud), len(fit.seen.image)
    if freedom.motion != "turn":
        return False
    extent = np.count_nonzero(np.linalg.eigvalsh(np.cov(fit.cloud, bias=True)) > (2 * noise) ** 2)
    # Each view of a plane gives one equation, and its shape and a square term are the unknowns.
    enough = np.count_nonzero(fit.seen.view_sizes) > 3 and not freedom.zoom
    return bool(extent < view_dim or (extent == view_dim == dim - 1 == 2 and not enough))
