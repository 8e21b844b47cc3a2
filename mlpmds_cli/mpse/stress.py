"""The masked stress of each view, and its gradient in the view's image.

A view either stores its distances, or works them out afresh from its keypoints on every pass.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.mpse.observations import Observations, homogeneous
from mlpmds_cli.threads import ordered_map

# Up to this many pairs, storing the distances (30 MB) is quicker than loading the compiler.
_MAX_STORED_PAIRS = 3_000_000
_FEWEST_SHIFTS = 64
_BLOCK_CELLS = 15_000
# One pass for the printed stress can afford more pairs than each pass of the fit.
_SCORED_PER_FITTED = 10
# Added to a distance that divides. Views have a radius of 1.
_TINY = 1e-9


class ViewStress(Protocol):
    """The visible pairs of B views of m points. `totals`: (B,) sums of their squared distances."""

    @property
    def totals(self) -> Floats: ...

    def __call__(self, image: Floats) -> tuple[Floats, Floats]:
        """(B,) sum (d - D)^2 of a (q, B m) image, and by x_i, sum_j (1 - D / d) (x_i - x_j)."""


class _Block(NamedTuple):
    """Some rows from the diagonal on. `mask` covers as many of the first columns as need it."""

    start: int
    distances: Floats
    mask: Floats


class MatrixStress:
    """The pairs of (B, m, m) matrices, but for those that are NaN."""

    def __init__(self, distances: Floats) -> None:
        self.blocks, self.totals = [], np.zeros(len(distances))
        start, count = 0, distances.shape[1]
        while start < count:
            height = max(8, _BLOCK_CELLS // (count - start))
            rows = distances[:, start : start + height, start:]
            shown = ~np.isnan(rows)
            mask = np.triu(shown[:, :, : height if shown.all() else count], 1).astype(float)
            rows = np.triu(np.where(shown, rows, 0), 1)
            self.blocks.append(_Block(start, rows, mask))
            self.totals += _sum_of_squares(rows)
            start += height

    def __call__(self, image: Floats) -> tuple[Floats, Floats]:
        values, lifted = np.zeros(len(self.totals)), self._by_view(homogeneous(image))
        sums = np.zeros(lifted.shape)
        for rows, errors, lengths in self._errors(lifted[:, :-1]):
            values += _sum_of_squares(errors)
            lengths += _TINY
            errors /= lengths
            sums[..., rows] += lifted[..., rows.start :] @ errors.mT
            sums[..., rows.start :] += lifted[..., rows] @ errors
        gradients = lifted[:, :-1] * sums[:, -1:] - sums[:, :-1]
        return values, gradients.swapaxes(0, 1).reshape(image.shape)

    def by_point(self, image: Floats) -> Floats:
        """(B m,) each point's sum of squared distance errors."""
        sums = np.zeros(self._by_view(image)[:, 0].shape)
        for rows, errors, _ in self._errors(self._by_view(image)):
            sums[:, rows] += np.square(errors).sum(axis=2)
            sums[:, rows.start :] += np.square(errors).sum(axis=1)
        return sums.ravel()

    def _by_view(self, image: Floats) -> Floats:
        views = len(self.totals)
        return image.reshape(len(image), views, image.shape[1] // views).swapaxes(0, 1)

    def _errors(self, images: Floats) -> Iterator[tuple[slice, Floats, Floats]]:
        for start, distances, mask in self.blocks:
            rows = slice(start, start + distances.shape[1])
            lengths = distance_table(images[..., rows], images[..., start:])
            errors = lengths - distances
            errors[..., : mask.shape[2]] *= mask
            yield rows, errors, lengths


class KeypointStress:
    """The pairs of (q, m) keypoints in a ring: each point with those a few `shifts` further on.

    Shifts from 1 to m / 2 give every pair. With fewer, the ring is shuffled, the shifts are
    random, and the sums are scaled up to estimate those of all pairs.
    """

    def __init__(self, keypoints: Floats, shifts: int, random: np.random.Generator) -> None:
        count = keypoints.shape[1]
        self.order, self.shifts, self.scale = np.arange(count), np.arange(1, count // 2 + 1), 1.0
        if shifts < (count - 1) // 2:
            self.order = random.permutation(count)
            self.shifts = np.sort(1 + random.choice((count - 1) // 2, shifts, replace=False))
            self.scale = (count - 1) / (2 * shifts)
        self.ring = np.tile(keypoints.take(self.order, axis=1), 2)
        self.totals = np.array([count**2 * keypoints.var(axis=1).sum() if count else 0.0])

    def __call__(self, image: Floats) -> tuple[Floats, Floats]:
        from mlpmds_cli.mpse.kernel import ring_stress

        ring, count = np.tile(image.take(self.order, axis=1), 2), image.shape[1]
        ahead, behind, gradient = np.zeros_like(ring), np.zeros_like(ring), np.empty_like(image)
        value = ring_stress(tuple(ring), tuple(self.ring), self.shifts, _TINY, ahead, behind)
        gradients = ahead[:, :count] + behind[:, :count] + behind[:, count:]
        gradient[:, self.order] = self.scale * gradients
        return np.array([self.scale * value]), gradient


class MaskedStress:
    """The paper's sum_k sum_i<j (D_kij - d_kij)^2 over the visible pairs, or a `share` of them."""

    def __init__(
        self,
        seen: Observations,
        parts: Sequence[ViewStress],
        jobs: int | None = 1,
        share: float = 1.0,
    ) -> None:
        self.seen, self.jobs, self.share = seen, jobs, share
        self.totals = np.concatenate([part.totals for part in parts])
        ends = seen.view_sizes.cumsum()[np.cumsum([len(part.totals) for part in parts]) - 1]
        self.parts = list(zip(parts, map(slice, [0, *ends], ends), strict=True))

    def __call__(self, image: Floats) -> tuple[Floats, Floats]:
        """(K,) sums of squared distance errors for a (q, O) image, and half their gradient."""
        results = ordered_map(lambda part: part[0](image[:, part[1]]), self.parts, self.jobs)
        sums, gradients = zip(*results, strict=True)
        return np.concatenate(sums), np.concatenate(gradients, axis=1)

    def by_view(self, sums: Floats) -> Floats:
        """(K,) each view's normalised stress; NaN for a view without a distance."""
        return np.sqrt(sums / np.where(self.totals > 0, self.totals, np.nan))

    def normalised(self, sums: Floats) -> float:
        """sqrt(sum (d - D)^2 / sum D^2)."""
        return math.sqrt(sums.sum() / max(self.totals.sum(), 1e-300))


def pair_count(seen: Observations) -> int:
    return int((seen.view_sizes * (seen.view_sizes - 1) // 2).sum())


def stress_of_keypoints(
    seen: Observations, max_pairs: float, random: np.random.Generator, jobs: int | None
) -> MaskedStress:
    """The stress of keypoints, on a sample of about `max_pairs` pairs if there are more."""
    images, pairs = [seen.image[:, span] for span in seen.spans], pair_count(seen)
    if pairs <= min(max_pairs, _MAX_STORED_PAIRS):
        return MaskedStress(seen, matrix_stresses(distance_table(each, each) for each in images))
    shifts = len(seen.view)
    if pairs > max_pairs:
        shifts = max(_FEWEST_SHIFTS, int(max_pairs) // len(seen.view))
    views = [KeypointStress(each, shifts, random) for each in images]
    visited = sum(math.comb(len(view.order), 2) / view.scale for view in views)
    return MaskedStress(seen, views, jobs, visited / pairs)


class Scores(NamedTuple):
    """The stress of all keypoints, of the inliers and of each view, on a share of the pairs."""

    stress: float
    kept_stress: float
    view_stress: Floats
    scored_share: float


def score_image(
    seen: Observations,
    wrong: Bools,
    image: Floats,
    max_pairs: int,
    random: np.random.Generator,
    jobs: int | None,
    kept: MaskedStress | None = None,
) -> Scores:
    """The stress of a (q, O) image. `kept` is that of the inliers, if it is at hand."""
    whole = kept
    if whole is None or whole.share < 1 or wrong.any():
        exact = pair_count(seen) <= _SCORED_PER_FITTED * max_pairs
        whole = stress_of_keypoints(seen, np.inf if exact else max_pairs, random, jobs)
    sums = whole(image)[0]
    stress = kept_stress = whole.normalised(sums)
    if wrong.any():
        kept = kept or stress_of_keypoints(seen.keep(~wrong), max_pairs, random, jobs)
        kept_stress = kept.normalised(kept(image[:, ~wrong])[0])
    return Scores(stress, kept_stress, whole.by_view(sums), whole.share)


def matrix_stresses(matrices: Iterable[Floats]) -> list[MatrixStress]:
    """The views' (m, m) matrices, small ones of one size together, which saves many calls."""
    parts = []
    for count, alike in itertools.groupby(matrices, len):
        while batch := list(itertools.islice(alike, 1 + _BLOCK_CELLS // (count**2 + 1))):
            parts.append(MatrixStress(np.stack(batch)))
    return parts


def distance_table(first: Floats, second: Floats) -> Floats:
    """(..., m, n) distances between (..., dim, m) and (..., dim, n) points."""
    gaps = first[..., None] - second[..., None, :]
    squares = np.einsum("...aij,...aij->...ij", gaps, gaps)
    return np.sqrt(squares, out=squares)


def _sum_of_squares(stack: Floats) -> Floats:
    flat = stack.reshape(len(stack), -1)
    return np.vecdot(flat, flat)
