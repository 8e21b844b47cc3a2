"""Initial cameras: affine ones, which are much easier to find, and then their metric upgrade."""

import itertools
from collections.abc import Iterator

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mpse.bundle import EXACT, Fit, adjust
from mlpmds_cli.mpse.cameras import Freedom, orthonormal, random_projections, with_offsets
from mlpmds_cli.mpse.observations import Observations, homogeneous

_MAX_STARTS = 16
_CORE_PER_LINK = 1000
_FEW_PER_LINK = 16
_FEWEST_POINTS = 250
_SAME = 1.01
# A metric fit whose cost is within this factor of an affine fit's has little left to find.
_NEAR_AFFINE = 2.0
_MAPS_TRIED = 24


def find_cameras(
    seen: Observations,
    dim: int,
    freedom: Freedom,
    given: Floats | None,
    random: np.random.Generator,
    previous: Fit | None = None,
) -> Fit:
    """The cameras that best fit the points that link the views, or a `previous` fit no worse.

    With `given` (K, q, d) projections, each camera is its own, turned or mirrored in the image.
    """
    core = linking_part(seen, random)
    few = search_part(core, random)
    rough = _search(few, dim, freedom, given, random)
    fit = rough
    if few.point_count < core.point_count:
        fit = adjust(Fit(core, rough.cameras), freedom)
    if fit.cost > 4 * rough.cost + 1e-16:
        again = _search(core, dim, freedom, given, random)  # the few were not like the rest
        fit = min(fit, again, key=lambda each: each.cost)
    return previous if previous and previous.cost < fit.cost / _SAME else fit


def guess_cameras(
    seen: Observations,
    dim: int,
    freedom: Freedom,
    given: Floats | None,
    random: np.random.Generator,
) -> Floats:
    """The first start alone, for keypoints that only stand in for the data."""
    return next(_starts(linking_part(seen, random), dim, freedom, given, random))[0]


def linking_part(
    seen: Observations, random: np.random.Generator, per_link: int = _CORE_PER_LINK
) -> Observations:
    """The observations of enough points to fit the cameras by; all that are shared, if few."""
    part = seen.of_points(seen.linking_points(per_link, random))
    if part.point_count == 0:
        raise MlpmdsError("no point is in two views; give a point the same id in every view")
    return part


def search_part(seen: Observations, random: np.random.Generator) -> Observations:
    """The observations of a few points, on which to try many starts."""
    # With many views the time goes to the cameras' equations, and fewer points would save none.
    per_link = max(_FEW_PER_LINK, _FEWEST_POINTS // seen.view_count, seen.view_count // 2)
    return linking_part(seen, random, per_link)


def _search(
    seen: Observations,
    dim: int,
    freedom: Freedom,
    given: Floats | None,
    random: np.random.Generator,
) -> Fit:
    """Stop at a perfect fit, or when the best has been reached often enough."""
    fits = [] if given is None else [adjust(Fit(seen, with_offsets(given)), freedom)]
    bound = np.inf
    starts = _starts(seen, dim, freedom, given, random)
    # A start costs the cube of the views, so many views get fewer.
    allowed = max(2, min(_MAX_STARTS, _MAX_STARTS * 60**2 // seen.view_count**2))
    for cameras, affine_cost in itertools.islice(starts, allowed):
        bound = min(bound, affine_cost)
        fits.append(adjust(Fit(seen, cameras), freedom))
        least = min(fit.cost for fit in fits)
        repeats = sum(fit.cost <= _SAME * least for fit in fits)
        # A metric fit below the affine one shows that the affine one was a false minimum.
        near_bound = bound / _SAME <= least <= _NEAR_AFFINE * bound
        needed = (1 if seen.complete else 2) if near_bound else 5
        if least < EXACT or repeats >= needed:
            break
    if given is not None and fits[0].cost <= _SAME * least + EXACT:
        return fits[0]  # it takes the images as they are, and so can settle the handedness
    return min(fits, key=lambda fit: fit.cost)


def _starts(
    seen: Observations,
    dim: int,
    freedom: Freedom,
    given: Floats | None,
    random: np.random.Generator,
) -> Iterator[tuple[Floats, float]]:
    """Metric cameras, each with the cost of the affine fit that they came from."""
    shape = seen.view_count, len(seen.image), dim
    for affine in _affine_fits(seen, dim, random):
        whitened, offsets = _whitened(affine)
        if given is not None:
            yield with_offsets(_rolled(whitened, given, freedom.zoom, random), offsets), affine.cost
            continue
        flat = _is_flat(whitened, affine.cost)
        if flat and shape[1:] == (2, 3):
            yield with_offsets(_tilted(whitened[:, :, 1:]), offsets), affine.cost
        yield with_offsets(_upgraded(whitened, freedom.zoom), offsets), affine.cost
        if flat:
            yield with_offsets(random_projections(*shape, random)), affine.cost
    while True:  # no point is hidden, so another affine fit would tell nothing new
        if given is None:
            yield with_offsets(random_projections(*shape, random)), affine.cost
        else:
            yield with_offsets(_rolled(whitened, given, freedom.zoom, random), offsets), affine.cost


def _whitened(fit: Fit) -> tuple[Floats, Floats]:
    """Projections and offsets for the same image of a cloud that is centred and round."""
    centre = fit.cloud.mean(axis=1)
    centred = fit.cloud - centre[:, None]
    spreads, axes = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    projections = fit.cameras[:, :, :-1]
    whitened = projections @ (axes * np.sqrt(spreads.clip(1e-14 * spreads[-1])))
    return whitened, fit.cameras[:, :, -1] + projections @ centre


def _is_flat(whitened: Floats, cost: float) -> bool:
    """Whether the last axis is lost in the noise, so that the affine fit says nothing of it."""
    return bool(np.square(whitened[:, :, 0]).sum(axis=1).mean() < 10 * cost + 1e-10)


def _upgraded(affine: Floats, zoom: bool) -> Floats:
    """Orthonormal projections A H, from the symmetric G = H H' that best gives A G A' = I."""
    views, view_dim, dim = affine.shape
    scale = np.sqrt(np.square(affine).sum(axis=(1, 2), keepdims=True) / view_dim + 1e-30)
    affine = affine / (scale if zoom else scale.mean())
    terms = np.einsum("kai,kbj->kabij", affine, affine)
    terms = (terms + terms.swapaxes(3, 4)).reshape(views, view_dim**2, dim**2) / 2
    identity = np.eye(view_dim).ravel()
    rows, wanted = terms.reshape(-1, dim**2), np.tile(identity, views)
    if zoom:  # each A G A' may be any multiple of I, and their mean is I
        traces = identity @ terms / view_dim
        shapes = terms - identity[:, None] * traces[:, None]
        rows = np.vstack([shapes.reshape(-1, dim**2), traces.mean(axis=0)])
        wanted = np.append(0 * wanted, 1)
    # Where the views leave G open, take the G nearest I: the roundest cloud.
    roundest = np.eye(dim).ravel()
    gram = roundest + np.linalg.lstsq(rows, wanted - rows @ roundest, rcond=1e-9)[0]
    stretched = affine @ _root(gram.reshape(dim, dim))
    if not zoom:
        return orthonormal(stretched)
    lengths = np.sqrt(np.square(stretched).sum(axis=(1, 2), keepdims=True) / view_dim)
    return orthonormal(stretched) * (lengths * scale / scale.mean()).clip(1e-3)


def _tilted(affine: Floats) -> Floats:
    """(K, 2, 3) orthonormal projections of a plane, from its (K, 2, 2) affine images.

    A view shortens a plane along one direction only, so A G A' has an eigenvalue of 1:
    trace(A G A') - det(A)^2 det(G) = 1, which is linear in G and its determinant.
    """
    rows = np.column_stack([(affine.mT @ affine).reshape(-1, 4), -(np.linalg.det(affine) ** 2)])
    gram = np.linalg.lstsq(rows, np.ones(len(rows)))[0][:4].reshape(2, 2)
    in_plane = affine @ _root(gram)
    left, lengths, _ = np.linalg.svd(in_plane)
    tilt = left[:, :, 1:] * np.sqrt((1 - lengths[:, 1] ** 2).clip(0))[:, None, None]
    return orthonormal(np.concatenate([in_plane, tilt], axis=2))


def _root(gram: Floats) -> Floats:
    """H with H H' = G, or near it where noise has made G indefinite."""
    values, vectors = np.linalg.eigh(gram)
    return vectors * np.sqrt(np.abs(values) + 1e-12)


def _rolled(affine: Floats, given: Floats, zoom: bool, random: np.random.Generator) -> Floats:
    """Q P for each given P, with the orthogonal Q and the one map H that best give Q P H = A.

    Whether a view is mirrored is a choice that no later step can undo, so many maps are tried.
    """
    dim = given.shape[2]
    maps = random.standard_normal((_MAPS_TRIED, 1, dim, dim))
    sizes = np.linalg.norm(affine, axis=(1, 2), keepdims=True) + 1e-30
    wanted = affine / sizes if zoom else affine
    inverse = np.linalg.pinv(given.reshape(-1, dim))
    for _ in range(25):
        rolls = orthonormal(wanted @ (given @ maps).mT)
        maps = (inverse @ (rolls.mT @ wanted).reshape(_MAPS_TRIED, -1, dim))[:, None]
    best = np.square(rolls @ given @ maps - wanted).sum(axis=(1, 2, 3)).argmin()
    return rolls[best] @ given * (sizes / sizes.mean() if zoom else 1)


def _affine_fits(seen: Observations, dim: int, random: np.random.Generator) -> Iterator[Fit]:
    """Fits from ever new starts. Where no point is hidden there is only one, and it is the best."""
    if seen.complete:
        yield Fit(seen, _factorised(seen, dim, random))
        return
    for start in itertools.count():
        if start % 4 < 2:
            cameras = _grown(seen, dim, random)
        elif start == 2:
            cameras = _factorised(seen, dim, random)
        else:
            shape = seen.view_count, len(seen.image), dim
            cameras = with_offsets(random_projections(*shape, random))
        # A view that the start leaves at zero would stay there.
        idle = np.linalg.svd(cameras[:, :, :-1], compute_uv=False)[:, -1] < 1e-3
        cameras[idle] += 0.1 * random.standard_normal(cameras[idle].shape)
        yield adjust(Fit(seen, cameras), Freedom("affine"), tolerance=1e-3)


def _factorised(seen: Observations, dim: int, random: np.random.Generator) -> Floats:
    """Tomasi and Kanade's A in W = A X of rank d, for centred keypoints W, with 0 where hidden."""
    views, view_dim = seen.view_count, len(seen.image)
    means = np.array([seen.sum_by_view(axis) for axis in seen.image]).T
    means /= np.maximum(seen.view_sizes, 1)[:, None]
    # The table may be mostly empty, so its leading vectors come from products with it.
    centred = seen.image - seen.spread(means)
    basis = with_offsets(random.standard_normal((views, view_dim, dim)))
    for _ in range(10):
        product = seen.camera_gradient(seen.cloud_gradient(basis, centred), centred)[:, :, :-1]
        basis = with_offsets(orthonormal(product.reshape(-1, dim)).reshape(product.shape))
    return with_offsets(basis[:, :, :-1] * np.sqrt(np.count_nonzero(seen.view_sizes)), means)


def _grown(seen: Observations, dim: int, random: np.random.Generator) -> Floats:
    """Solve a few close views, then add the views that see most of the points known so far.

    A long chain of views has many false minima, and this walks past them all.
    """
    needed = -(-dim // len(seen.image))
    first = int(seen.view[random.integers(len(seen.view))])
    placed, shared = closest_views(seen, first, needed)
    if not shared.any():
        return _factorised(seen, dim, random)
    cameras = _factorised(seen.keep(placed[seen.view] & shared[seen.point]), dim, random)
    while not placed.all():
        fit = Fit(seen, cameras, 1.0 * placed[seen.view])
        known = seen.sum_by_point(placed[seen.view]) >= needed
        support = np.where(placed, -1, seen.sum_by_view(known[seen.point]))
        placed = placed | (support >= 0.7 * support.max())
        # Weights are inverse variances of the points, or the noise would flatten the cloud.
        weights = (known / fit.variances)[seen.point]
        moments = seen.camera_gradient(fit.cloud, homogeneous(fit.cloud)[:, seen.point] * weights)
        wanted = seen.camera_gradient(fit.cloud, seen.image * weights)[placed]
        cameras[placed] = wanted @ np.linalg.pinv(moments[placed], rcond=1e-13, hermitian=True)
    return cameras


def closest_views(seen: Observations, first: int, count: int) -> tuple[Bools, Bools]:
    """(K,) a view and the partners that share most with it, and (N,) the points they all see."""
    views, shared = np.zeros(seen.view_count, bool), np.ones(seen.point_count, bool)
    for _ in range(count):
        views[first] = True
        shared &= seen.sum_by_point(seen.view == first) > 0
        first = int(np.where(views, -1, seen.sum_by_view(shared[seen.point])).argmax())
    return views, shared
