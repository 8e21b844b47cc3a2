"""Outliers, or wrong matches: keypoints that the other views of their point contradict."""

import itertools
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, squared_lengths
from mlpmds_cli.mpse.bundle import EXACT, Fit, adjust
from mlpmds_cli.mpse.cameras import Freedom
from mlpmds_cli.mpse.observations import Observations, median, places_in_runs

# A clear outlier is this many times the noise away, and this share of a view's radius.
_NOISE_LIMIT = 6.0
_LEAST_LIMIT = 0.05
_CAUCHY_WIDTH = 2.5
_MAX_HYPOTHESES = 21


class Outliers(NamedTuple):
    """(O,) the wrong keypoints, and (N,) the points whose right ones cannot be told for sure."""

    wrong: Bools
    disputed: Bools


class Triangulation(Protocol):
    """Points of `dim` dimensions fitted to keypoints, for cameras of any model."""

    seen: Observations
    dim: int

    @property
    def residuals(self) -> Floats: ...

    def refitted(self, seen: Observations, weights: Floats | None = None) -> "Triangulation": ...


def noise_of(fit: Triangulation) -> float:
    """The noise s along one axis: s^2 = median(|r|^2 / (1 - leverage)) / median(chi^2_q)."""
    seen, dim = fit.seen, fit.dim
    view_dim = len(seen.image)
    redundancy = 1 - dim / (view_dim * seen.times_seen[seen.point])
    squares = squared_lengths(fit.residuals)[redundancy > 0] / redundancy[redundancy > 0]
    median_chi_square = view_dim * (1 - 2 / (9 * view_dim)) ** 3
    return float(np.sqrt(median(squares) / median_chi_square)) if len(squares) else 0.0


def cauchy_weights(residuals: Floats, noise: float) -> Floats:
    """(O,) w = 1 / (1 + |r|^2 / (2.5 s)^2)."""
    return 1 / (1 + squared_lengths(residuals) / (_CAUCHY_WIDTH * noise) ** 2)


def cauchy_loss(residuals: Floats, noise: float) -> float:
    """-2.5^2 sum log w, which for small residuals is chi^2."""
    return -(_CAUCHY_WIDTH**2) * float(np.log(cauchy_weights(residuals, noise)).sum())


def robust_fit(fit: Fit, freedom: Freedom) -> Fit:
    """The fit under Cauchy weights. Each view may zoom, so that no zoom is taken for an outlier."""
    if fit.cost < EXACT:
        return fit
    noise = np.inf
    for _ in range(30):
        last, noise = noise, max(noise_of(fit), _LEAST_LIMIT / _NOISE_LIMIT)
        for _ in range(2):
            fit = Fit(fit.seen, fit.cameras, cauchy_weights(fit.residuals, noise))
        fit = adjust(fit, replace(freedom, zoom=True), max_steps=1)
        if noise > 0.98 * last:
            break
    return fit


def find_outliers(
    seen: Observations, robust: Triangulation, random: np.random.Generator
) -> Outliers:
    """Judge every keypoint by the cameras and the noise of a robust fit."""
    limit = max(_NOISE_LIMIT * noise_of(robust), _LEAST_LIMIT)
    far = squared_lengths(robust.refitted(seen).residuals) > limit**2
    suspect = seen.sum_by_point(far) > 0
    wrong, disputed = np.zeros(len(far), bool), np.zeros(seen.point_count, bool)
    if suspect.any():
        votes = _consensus(seen.of_points(suspect), robust, limit, random)
        wrong[suspect[seen.point]], disputed[suspect] = votes
    return Outliers(wrong, disputed)


def _consensus(
    seen: Observations, fit: Triangulation, limit: float, random: np.random.Generator
) -> Outliers:
    """RANSAC for each point: place it from minimal sets, and keep the least sum min(r, limit)^2."""
    needed = -(-fit.dim // len(seen.image))
    order = np.argsort(seen.point + random.random(len(seen.point)) / 2)
    turn = np.empty_like(order)
    turn[order] = places_in_runs(seen.point[order])
    choices = itertools.combinations(range(min(seen.times_seen.max(), needed + 5)), needed)
    hypotheses = [
        _hypothesis(seen, fit, np.isin(turn, choice), limit)
        for choice in itertools.islice(choices, _MAX_HYPOTHESES)
    ] or [_hypothesis(seen, fit, turn >= 0, limit)]
    inliers, costs = (np.array(each) for each in zip(*hypotheses, strict=True))
    support = np.array([seen.sum_by_point(each) for each in inliers])
    costs[support < needed] = np.inf
    right = inliers[costs.argmin(axis=0)[seen.point], np.arange(len(turn))]
    right &= (support.max(axis=0) >= needed)[seen.point]
    kept = seen.sum_by_point(right)
    differs = np.array([seen.sum_by_point(each != right) > 0 for each in inliers])
    tied = (differs & (support >= kept)).any(axis=0) & (kept <= needed)
    return Outliers(~right, tied | (kept <= np.minimum(needed, seen.times_seen / 2)))


def _hypothesis(
    seen: Observations, fit: Triangulation, chosen: Bools, limit: float
) -> tuple[Bools, Floats]:
    """(O,) the keypoints that agree with the chosen ones, and (N,) each point's capped cost."""
    for _ in range(2):
        squares = squared_lengths(fit.refitted(seen, chosen.astype(float)).residuals)
        chosen = squares <= limit**2
    return chosen, seen.sum_by_point(np.minimum(squares, limit**2))
