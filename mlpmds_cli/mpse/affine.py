"""Affine cameras, which may stretch and shear, and so are much easier to find than legal ones."""

import itertools
from collections.abc import Iterator

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.mpse.bundle import Fit, adjust
from mlpmds_cli.mpse.cameras import Freedom, orthonormal, random_projections, with_offsets
from mlpmds_cli.mpse.observations import Observations, homogeneous


def affine_fits(seen: Observations, dim: int, random: np.random.Generator) -> Iterator[Fit]:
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
    """Tomasi and Kanade's cameras, with zeros for hidden points. Exact where none is hidden."""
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
        # A point counts as much as its depth is sure, or the noise would flatten the cloud.
        weights = (known / np.square(fit.roots).sum(axis=(0, 1)))[seen.point]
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
