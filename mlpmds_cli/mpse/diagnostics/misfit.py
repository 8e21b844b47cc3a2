"""Patterns in the residuals that point to cameras outside the model."""

import math
from dataclasses import replace

import numpy as np

from mlpmds_cli.arrays import squared_lengths
from mlpmds_cli.mpse.bundle import Fit, adjust
from mlpmds_cli.mpse.cameras import Freedom, zooms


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
