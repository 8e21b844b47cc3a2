"""The masked stress of each view, and its gradient in the view's image.

A view either stores its distances, or works them out afresh from its keypoints on every pass.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.mpse.observations import Observations
from mlpmds_cli.threads import ordered_map

# Up to this many pairs, storing the distances (40 MB) is quicker than loading the compiler.
_MAX_STORED_PAIRS = 5_000_000
_FEWEST_SHIFTS = 64
_BLOCK_CELLS = 24_000
# Added to a distance that divides. Views have a radius of 1.
_TINY = 1e-9


class Pairs(Protocol):
    """The visible pairs of one view. `total` is the sum of their squared distances."""

    total: float

    def __call__(self, image: Floats) -> tuple[float, Floats]:
        """The sum of squared distance errors of a (q, m) image, and half its gradient."""


class _Block(NamedTuple):
    """Some rows from the diagonal on. `mask` covers as many of the first columns as need it."""

    start: int
    distances: Floats
    mask: Floats


class StoredPairs:
    """The pairs of an (m, m) matrix, but for those that are NaN."""

    def __init__(self, distances: Floats) -> None:
        self.blocks, self.total, start = [], 0.0, 0
        count = len(distances)
        while start < count:
            height = max(8, _BLOCK_CELLS // (count - start))
            rows = distances[start : start + height, start:]
            hidden = np.isnan(rows)
            mask = np.triu(~hidden[:, : count if hidden.any() else height], 1).astype(float)
            rows = np.triu(np.where(hidden, 0, rows), 1)
            self.blocks.append(_Block(start, rows, mask))
            self.total += float(np.vdot(rows, rows))
            start += height

    def __call__(self, image: Floats) -> tuple[float, Floats]:
        value, lifted = 0.0, np.ones((len(image) + 1, image.shape[1]))
        lifted[:-1] = image
        sums = np.zeros_like(lifted)
        for start, errors, lengths in self._errors(image):
            value += float(np.vdot(errors, errors))
            lengths += _TINY
            errors /= lengths
            rows = slice(start, start + len(errors))
            sums[:, rows] += lifted[:, start:] @ errors.T
            sums[:, start:] += lifted[:, rows] @ errors
        return value, image * sums[-1] - sums[:-1]

    def by_point(self, image: Floats) -> Floats:
        """(m,) each point's sum of squared distance errors."""
        sums = np.zeros(image.shape[1])
        for start, errors, _ in self._errors(image):
            sums[start : start + len(errors)] += np.square(errors).sum(axis=1)
            sums[start:] += np.square(errors).sum(axis=0)
        return sums

    def _errors(self, image: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        for start, distances, mask in self.blocks:
            lengths = pair_distances(image[:, start : start + len(distances)], image[:, start:])
            errors = lengths - distances
            errors[:, : mask.shape[1]] *= mask
            yield start, errors, lengths


class StreamedPairs:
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
        self.total = count**2 * float(keypoints.var(axis=1).sum()) if count else 0.0

    def __call__(self, image: Floats) -> tuple[float, Floats]:
        from mlpmds_cli.mpse.kernel import ring_stress

        ring, count = np.tile(image.take(self.order, axis=1), 2), image.shape[1]
        pulls, gradient = np.zeros_like(ring), np.empty_like(image)
        value = ring_stress(ring, self.ring, self.shifts, _TINY, pulls)
        gradient[:, self.order] = self.scale * (pulls[:, :count] + pulls[:, count:])
        return self.scale * value, gradient


class Stress:
    """The paper's objective: the sum over the views' visible pairs."""

    def __init__(self, seen: Observations, views: Sequence[Pairs], jobs: int | None = 1) -> None:
        self.seen, self.views, self.jobs = seen, views, jobs
        self.totals = np.array([view.total for view in views])

    def __call__(self, image: Floats) -> tuple[Floats, Floats]:
        """(K,) sums of squared distance errors for a (q, O) image, and half their gradient."""
        parts = zip(self.views, self.seen.spans, strict=True)
        results = list(ordered_map(lambda part: part[0](image[:, part[1]]), parts, self.jobs))
        return np.array([value for value, _ in results]), np.hstack([pull for _, pull in results])

    def by_view(self, sums: Floats) -> Floats:
        """(K,) each view's normalised stress; NaN for a view without a distance."""
        return np.sqrt(sums / np.where(self.totals > 0, self.totals, np.nan))

    def normalised(self, sums: Floats) -> float:
        """The root of the squared errors over the squared distances."""
        return math.sqrt(sums.sum() / max(self.totals.sum(), 1e-300))


def keypoint_stress(
    seen: Observations, max_pairs: float, random: np.random.Generator, jobs: int | None
) -> tuple[Stress, float]:
    """The stress of keypoints on about `max_pairs` pairs at most, and the share that these are."""
    images, sizes = [seen.image[:, span] for span in seen.spans], seen.view_sizes
    pairs = (sizes * (sizes - 1) // 2).sum()
    if pairs <= min(max_pairs, _MAX_STORED_PAIRS):
        return Stress(seen, [StoredPairs(pair_distances(each, each)) for each in images]), 1.0
    shifts = sizes.max() if pairs <= max_pairs else max(_FEWEST_SHIFTS, max_pairs // sizes.sum())
    views = [StreamedPairs(each, int(shifts), random) for each in images]
    used = sum(size * (size - 1) // 2 / view.scale for size, view in zip(sizes, views, strict=True))
    return Stress(seen, views, jobs), float(used / pairs)


def pair_distances(first: Floats, second: Floats) -> Floats:
    """(m, n) distances between (dim, m) and (dim, n) points."""
    squares = None
    for rows, columns in zip(first, second, strict=True):
        gaps = rows[:, None] - columns
        gaps *= gaps
        squares = gaps if squares is None else np.add(squares, gaps, out=squares)
    assert squares is not None
    return np.sqrt(squares, out=squares)
