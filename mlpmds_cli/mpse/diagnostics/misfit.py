"""Patterns in the residuals that point to cameras outside the model."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.mpse.bundle import Fit, adjust
from mlpmds_cli.mpse.cameras import Freedom, zooms
from mlpmds_cli.mpse.diagnostics.outliers import Triangulation, cauchy_weights, noise_of
from mlpmds_cli.mpse.observations import Observations

# Cameras do not explain keypoints whose errors pass these shares of a view's radius.
_MAX_SYSTEMATIC, _MAX_NOISE = 0.01, 0.25
_SHORTEST_TRACK = 8


class Misfit(NamedTuple):
    """How far residuals are from independent noise, whose size along one axis is `noise`.

    `serial` and `spatial` are the factors by which the variance of a fit grows, for errors that
    persist along a track and for errors that vary smoothly over the cloud. `systematic` is the
    latter's size.
    """

    noise: float
    serial: float
    spatial: float
    systematic: float

    @property
    def inflation(self) -> float:
        return max(self.serial, self.spatial)

    def is_unexplained(self, outlier_share: float) -> bool:
        """Whether the errors are large, or their pattern so large that outliers may be its tail."""
        limit = _MAX_SYSTEMATIC * (0.25 if outlier_share > 0.01 else 1)
        return self.systematic > limit or self.noise > _MAX_NOISE


def measure_misfit(fit: Triangulation, points: Floats) -> Misfit:
    """The misfit of a fit whose homogeneous points are (d + 1, N)."""
    noise = max(noise_of(fit), 1e-12)
    residuals = fit.residuals * np.sqrt(cauchy_weights(fit.residuals, noise))
    serial = _serial_factor(fit.seen, residuals)
    ratio, terms, share = _lack_of_fit(fit.seen, residuals, points)
    if ratio < 1 + 4 * math.sqrt(2 / terms):
        return Misfit(noise, serial, 1.0, 0.0)
    return Misfit(noise, serial, ratio, noise * math.sqrt(share))


def _serial_factor(seen: Observations, residuals: Floats) -> float:
    """(1 + rho) / (1 - rho), for the correlation rho of a point's residuals in successive views."""
    order = np.argsort(seen.point, kind="stable")
    order = order[seen.times_seen[seen.point[order]] >= _SHORTEST_TRACK]
    tracks, same = residuals[:, order], np.diff(seen.point[order]) == 0
    if not tracks.any():
        return 1.0
    rho = (tracks[:, 1:] * tracks[:, :-1] * same).sum() / np.square(tracks).sum()
    return float(np.clip((1 + rho) / (1 - rho), 1, len(order) / (len(order) - same.sum())))


def _lack_of_fit(seen: Observations, residuals: Floats, points: Floats) -> tuple[float, int, float]:
    """Regress each view's residuals on a quadratic of the points.

    Gives F = (explained / terms) / (rest / their degrees of freedom), the number of terms, and the
    share of the squares that is explained beyond chance.
    """
    first, second = np.triu_indices(len(points))
    points = points / np.sqrt(squared_lengths(points))
    sums = np.full(4, 1e-300)
    for span in seen.spans:
        if span.stop - span.start > len(first):
            own, errors = points[:, seen.point[span]], residuals[:, span].T
            basis = (own[first] * own[second]).T
            solution, _, rank, _ = np.linalg.lstsq(basis, errors, rcond=1e-6)
            fitted = np.square(basis @ solution).sum()
            sums += fitted, rank * len(residuals), np.square(errors).sum(), errors.size
    explained, terms, total, count = sums.tolist()
    if terms < 1:
        return 1.0, 1, 0.0
    chance = max(total - explained, 1e-300) / (count - terms) * terms
    return explained / chance, int(terms), max(explained - chance, 0) / total


def misfits(fit: Fit, freedom: Freedom) -> tuple[bool, bool]:
    """Whether the residuals show views at different zoom, and whether they show perspective."""
    if fit.cost < 1e-12:
        return False, False
    zoomed = fit if freedom.zoom else adjust(fit, replace(freedom, zoom=True), tolerance=0.1)
    differ = np.ptp(zooms(zoomed.cameras, fit.cameras)) > 0.01
    return bool(differ and _is_significant(fit, 1 - zoomed.cost / fit.cost)), _shows_perspective(
        zoomed
    )


def _shows_perspective(fit: Fit) -> bool:
    """Whether the residuals are c_k depth (P_k x), the first-order term of a pinhole camera."""
    seen = fit.seen
    if len(fit.cloud) != len(seen.image) + 1 or fit.cost < 1e-12:
        return False
    rays = np.linalg.svd(fit.cameras[:, :, :-1]).Vh[:, -1]
    centred = fit.cloud - fit.cloud.mean(axis=1, keepdims=True)
    depths = np.einsum("oi,io->o", rays[seen.view], centred[:, seen.point])
    pattern = depths * seen.project_moves(fit.cameras, centred)
    sizes = seen.sum_by_view(squared_lengths(pattern)) + 1e-30
    coefficients = np.zeros(seen.view_count)
    residuals = fit.residuals
    for _ in range(8):  # the points soak up part of the pattern, so fit the two in turn
        coefficients += seen.sum_by_view(np.einsum("io,io->o", pattern, residuals)) / sizes
        flattened = Fit(
            replace(seen, image=seen.image - coefficients[seen.view] * pattern), fit.cameras
        )
        residuals = flattened.residuals
    return _is_significant(fit, 1 - flattened.cost / fit.cost)


def _is_significant(fit: Fit, gain: float) -> bool:
    """Whether one more parameter a view, which removes this share of the cost, is called for."""
    views = fit.seen.view_count
    redundancy = fit.seen.image.size - fit.cloud.size - fit.cameras.size
    return redundancy > 0 and gain > max(0.1, (2 * views + 6 * math.sqrt(views)) / redundancy)
