"""Find pinhole cameras from orthographic ones, and keep them where they fit clearly better."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mpse.cameras import orthonormal
from mlpmds_cli.mpse.diagnostics.outliers import cauchy_loss
from mlpmds_cli.mpse.observations import Observations
from mlpmds_cli.mpse.pinhole.bundle import PinholeFit, Prior, adjust_pinholes
from mlpmds_cli.mpse.pinhole.cameras import Pinholes
from mlpmds_cli.mpse.start import linking_part, search_part

# Tangents of half the field of view to start from: an ordinary lens and a wide one.
_FIELDS = (0.4, 1.0)
_NO_FIELD = 0.01
# Standard deviations of k, c and a, for an image that reaches from -1 to 1.
_DEVIATIONS = np.array([1, 0.15, 0.15, 0.1])
_OWN_FOCAL_SHARE = 0.3
_MOST_ZOOM = 20
_LEAST_GAIN, _LEAST_OWN_GAIN = 0.05, 0.5
_LEAST_REDUNDANCY = 5
_MOST_GROWN = 100
_ROUNDING = 1e-6


class Found(NamedTuple):
    """The best fit, its prior, and the other starts' fits to a sample that did about as well.

    Without `parallax`, so does a camera that turns on the spot.
    """

    fit: PinholeFit
    prior: Prior
    rivals: list[PinholeFit]
    parallax: bool


def find_pinholes(
    seen: Observations, zoomed: Floats, focal_length: float | None, random: np.random.Generator
) -> Found | None:
    """Pinhole cameras for keypoints that are centred as one image, unless they gain nothing."""
    core = linking_part(seen, random)
    few, reach = search_part(core, random), _reach(seen)
    known = 1 / focal_length if focal_length else 0.0
    deviations = _DEVIATIONS / [reach, 1 / reach, 1 / reach, reach**2] * [not known, 1, 1, 1]
    plain = _orthographic_fit(few, _as_pinholes(zoomed))
    if plain.redundancy < _LEAST_REDUNDANCY and not known:
        return None
    ends = _ends(plain, _as_pinholes(zoomed), known, reach, deviations)
    best, prior = ends[0], Prior(ends[0].cameras.shared * [1, 0, 0, 0], deviations)
    if not (known or _clearly_better(best, plain, 4) or best.misfit.spatial > 1):
        return None
    rivals = [end for end in ends[1:] if not _clearly_better(best, end, 0)]
    # One lens for views that have several can lead so far astray as to lose the perspective.
    astray = abs(float(prior.mean[0])) * reach < _NO_FIELD and not known
    starts = list(islice(_starts(few, _as_pinholes(zoomed), [_FIELDS[0] / reach]), 3 * astray))
    best, prior = _with_own_lenses(polished(best.refitted(core), prior), prior, starts)
    return Found(best, prior, rivals, _has_parallax(ends[0], deviations))


def shows_perspective(fit: PinholeFit, prior: Prior, zoomed: Floats) -> bool:
    """Whether a fit without outliers is clearly better than scaled orthographic cameras."""
    lenses = 1 if prior.own is None else fit.seen.view_count
    # The orthographic search may have missed a minimum that the pinholes have found.
    flattened = replace(
        fit.cameras, shared=fit.cameras.shared * [0, 1, 1, 0], own=0 * fit.cameras.own
    )
    others = (_orthographic_fit(fit.seen, each) for each in (_as_pinholes(zoomed), flattened))
    return all(_clearly_better(fit, other, 4 * lenses) for other in others)


def _orthographic_fit(seen: Observations, cameras: Pinholes) -> PinholeFit:
    return adjust_pinholes(PinholeFit(seen, cameras), Prior(*np.zeros((2, 4))), 10)


def _ends(
    plain: PinholeFit, orthographic: Pinholes, known: float, reach: float, deviations: Floats
) -> list[PinholeFit]:
    """Where the starts end, the best first. They stop when two agree on a fit that looks right."""
    seen, ends = plain.seen, list[PinholeFit]()
    for cameras in _starts(seen, orthographic, [known] if known else np.divide(_FIELDS, reach)):
        ends.append(_descend(PinholeFit(seen, cameras), deviations))
        noise = min(end.noise for end in ends)
        ends.sort(key=lambda end: cauchy_loss(end.residuals, noise) * (1 + end.share_behind))
        best = ends[0]
        clean = best.misfit.spatial < 2 and best.share_behind < 0.01
        if len(ends) == 2 and not (
            known or best.misfit.spatial > 1 or _clearly_better(best, plain, 0)
        ):
            break  # neither a cloud nor its mirror image gains by perspective
        if len(ends) > 2 and clean and not _clearly_better(best, ends[1], 0):
            break
    return ends


def _with_own_lenses(
    fit: PinholeFit, prior: Prior, starts: list[Pinholes]
) -> tuple[PinholeFit, Prior]:
    """The fit with intrinsics for each view, if a zoom lens or several cameras call for it."""
    extra = int(np.count_nonzero(prior.shared)) * (fit.seen.view_count - 1)
    if fit.redundancy <= 3 * extra * fit.misfit.serial + _LEAST_REDUNDANCY:
        return fit, prior
    best = fit, prior
    for start in [fit, *(PinholeFit(fit.seen, cameras) for cameras in starts)]:
        lens = start.cameras.shared * [1, 0, 0, 0]
        own = np.append(_OWN_FOCAL_SHARE * abs(lens[0]) * (prior.shared[0] > 0), prior.shared[1:])
        varied = polished(start, wider := Prior(lens, prior.shared, own))
        sizes = varied.cameras.intrinsics[:, 0] * np.sign(varied.cameras.shared[0])
        if sizes.min() > sizes.max() / _MOST_ZOOM and _clearly_better(
            varied, best[0], extra, _LEAST_OWN_GAIN
        ):
            best = varied, wider
    return best


def _has_parallax(fit: PinholeFit, deviations: Floats) -> bool:
    """Whether the fit beats a camera that only turns, whose images any plane would explain too."""
    turning = replace(fit.cameras, translations=0 * fit.cameras.translations)
    return _clearly_better(
        fit, _descend(PinholeFit(fit.seen, turning), deviations), fit.seen.point_count
    )


def polished(fit: PinholeFit, prior: Prior) -> PinholeFit:
    """Adjust everything. Correlated errors count for less against the prior."""
    for _ in range(3):
        inflation = fit.misfit.inflation
        fit = adjust_pinholes(fit, prior.tightened(inflation), 30, 1e-4)
        if fit.misfit.inflation > 0.7 * inflation:
            break
    return fit


def _reach(seen: Observations) -> float:
    """Half the image's width, as far as the keypoints show it."""
    sizes = np.sort(np.abs(seen.image).max(axis=0))
    return float(sizes[int(0.99 * len(sizes))]) or 1.0


def _as_pinholes(zoomed: Floats) -> Pinholes:
    """(K, 2, 4) scaled orthographic cameras, as pinholes with k = 0."""
    linear = zoomed[:, :, :-1]
    scales = np.linalg.norm(linear, axis=(1, 2))[:, None] / math.sqrt(2) + 1e-6
    rows = orthonormal(linear)
    rotations = np.concatenate([rows, np.cross(rows[:, :1], rows[:, 1:])], axis=1)
    translations = np.column_stack([zoomed[:, :, -1], np.ones(len(rows))]) / scales
    return Pinholes(rotations, translations, np.zeros(4), np.zeros((len(rows), 4)))


def _starts(
    seen: Observations, orthographic: Pinholes, inverse_focals: Iterable[float]
) -> Iterator[Pinholes]:
    """Each lens with the orthographic cloud, with its mirror image, and with no such knowledge.

    Views that all look one way suit short baselines, where orthographic rotations mean little.
    """
    translations = orthographic.translations / orthographic.translations[:, 2:]
    unturned = np.broadcast_to(np.eye(3), orthographic.rotations.shape)
    for inverse_focal in inverse_focals:
        lens = np.array([inverse_focal, 0, 0, 0])
        parallel = Pinholes(unturned, translations, lens, orthographic.own)
        yield replace(orthographic, shared=lens)
        yield replace(orthographic, shared=-lens)
        yield parallel
        if 2 < seen.view_count <= _MOST_GROWN:
            yield _grown(seen, parallel)


def _grown(seen: Observations, cameras: Pinholes) -> Pinholes:
    """Adjust two close views, and add the nearest others in turn, each from a neighbour's pose.

    Orthographic cameras can leave a part of the views mirrored against the rest. This cannot.
    """
    visible = np.zeros((seen.view_count, seen.point_count))
    visible[seen.view, seen.point] = 1
    common = visible @ visible.T * (1 - np.eye(seen.view_count))
    placed = np.arange(seen.view_count) == common.max(axis=1).argmax()
    turns, shifts = cameras.rotations.copy(), cameras.translations.copy()
    while (support := np.where(placed, 0, (common * placed).max(axis=1))).any():
        fresh = np.argsort(-support)[
            : min(np.count_nonzero(support >= 0.7 * support.max()), (placed.sum() + 1) // 2)
        ]
        neighbours = (common * placed)[fresh].argmax(axis=1)
        turns[fresh], shifts[fresh] = turns[neighbours], shifts[neighbours]
        shifts[fresh, 0] += 0.1  # no baseline would give no points
        placed[fresh] = True
        part = seen.of_views(placed)
        start = Pinholes(turns[placed], shifts[placed], cameras.shared, cameras.own[placed])
        fit = PinholeFit(part.of_points(part.times_seen > 1), start)
        found = adjust_pinholes(fit, Prior(cameras.shared, np.zeros(4)), 10, 1e-2).cameras
        turns[placed], shifts[placed] = found.rotations, found.translations
    return replace(cameras, rotations=turns, translations=shifts)


def _descend(fit: PinholeFit, deviations: Floats) -> PinholeFit:
    """The poses first, for the intrinsics run astray while those are far off."""
    lens = fit.cameras.shared
    fit = adjust_pinholes(fit, Prior(lens, np.zeros(4)), 15, 1e-2)
    return adjust_pinholes(fit, Prior(lens, deviations).tightened(fit.misfit.serial), 30, 2e-3)


def _clearly_better(
    fit: PinholeFit, other: PinholeFit, extra: int, share: float = _LEAST_GAIN
) -> bool:
    """A likelihood-ratio test for `extra` more parameters, with a floor on the share gained."""
    loss, other_loss = (
        cauchy_loss(each.residuals, max(fit.noise, _ROUNDING)) for each in (fit, other)
    )
    needed = (25 + 2 * extra) * fit.misfit.serial
    return other_loss - loss > max(needed, share * fit.redundancy)
