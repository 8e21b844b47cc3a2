"""Wrong matches: keypoints that the other views of their point contradict."""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, squared_lengths
from mlpmds_cli.mpse.bundle import EXACT, Fit, adjust
from mlpmds_cli.mpse.cameras import Freedom
from mlpmds_cli.mpse.observations import Observations, median, places_in_runs

# A clear wrong match is this many times the noise away, and this share of a view's radius.
_NOISE_LIMIT = 6.0
_LEAST_LIMIT = 0.05
_CAUCHY_WIDTH = 2.5
_MAX_GUESSES = 21


class Matches(NamedTuple):
    """(O,) the wrong keypoints, and (N,) the points whose right ones cannot be told for sure."""

    wrong: Bools
    disputed: Bools


def noise_of(fit: Fit) -> float:
    """The keypoints' noise along one axis, from the median residual."""
    seen, dim = fit.seen, len(fit.cloud)
    view_dim = len(seen.image)
    spare = 1 - dim / (view_dim * seen.times_seen[seen.point])
    squares = squared_lengths(fit.residuals)[spare > 0] / spare[spare > 0]
    median_chi_square = view_dim * (1 - 2 / (9 * view_dim)) ** 3
    return float(np.sqrt(median(squares) / median_chi_square)) if len(squares) else 0.0


def resistant_fit(fit: Fit, freedom: Freedom) -> Fit:
    """The fit under Cauchy weights. Each view may zoom, so that no zoom is taken for a mistake."""
    if fit.cost < EXACT:
        return fit
    noise = np.inf
    for _ in range(30):
        last, noise = noise, max(noise_of(fit), _LEAST_LIMIT / _NOISE_LIMIT)
        for _ in range(2):
            weights = 1 / (1 + squared_lengths(fit.residuals) / (_CAUCHY_WIDTH * noise) ** 2)
            fit = Fit(fit.seen, fit.cameras, weights)
        fit = adjust(fit, replace(freedom, zoom=True), max_steps=1)
        if noise > 0.98 * last:
            break
    return fit


def find_wrong(seen: Observations, resistant: Fit, random: np.random.Generator) -> Matches:
    """Judge every keypoint by the cameras and the noise of a resistant fit."""
    limit = max(_NOISE_LIMIT * noise_of(resistant), _LEAST_LIMIT)
    far = squared_lengths(Fit(seen, resistant.cameras).residuals) > limit**2
    suspect = seen.sum_by_point(far) > 0
    wrong, disputed = np.zeros(len(far), bool), np.zeros(seen.point_count, bool)
    if suspect.any():
        votes = _vote(seen.of_points(suspect), resistant.cameras, limit, random)
        wrong[suspect[seen.point]], disputed[suspect] = votes
    return Matches(wrong, disputed)


def _vote(
    seen: Observations, cameras: Floats, limit: float, random: np.random.Generator
) -> Matches:
    """Place each point from the fewest keypoints that fix it, in several ways; keep the best."""
    needed = -(-(cameras.shape[2] - 1) // cameras.shape[1])
    order = np.argsort(seen.point + random.random(len(seen.point)) / 2)
    turn = np.empty_like(order)
    turn[order] = places_in_runs(seen.point[order])
    choices = itertools.combinations(range(min(seen.times_seen.max(), needed + 5)), needed)
    guesses = [
        _guess(seen, cameras, np.isin(turn, choice), limit)
        for choice in itertools.islice(choices, _MAX_GUESSES)
    ] or [_guess(seen, cameras, turn >= 0, limit)]
    agreeing, costs = (np.array(each) for each in zip(*guesses, strict=True))
    support = np.array([seen.sum_by_point(each) for each in agreeing])
    costs[support < needed] = np.inf
    right = agreeing[costs.argmin(axis=0)[seen.point], np.arange(len(turn))]
    right &= (support.max(axis=0) >= needed)[seen.point]
    kept = seen.sum_by_point(right)
    differs = np.array([seen.sum_by_point(each != right) > 0 for each in agreeing])
    rivalled = (differs & (support >= kept)).any(axis=0) & (kept <= needed)
    return Matches(~right, rivalled | (kept <= np.minimum(needed, seen.times_seen / 2)))


def _guess(
    seen: Observations, cameras: Floats, chosen: Bools, limit: float
) -> tuple[Bools, Floats]:
    """(O,) the keypoints that agree with the chosen ones, and (N,) each point's capped cost."""
    for _ in range(2):
        squares = squared_lengths(Fit(seen, cameras, chosen.astype(float)).residuals)
        chosen = squares <= limit**2
    return chosen, seen.sum_by_point(np.minimum(squares, limit**2))
