"""Each way to sample, as a step for every batch and a step that ends the pass."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.sampling.cells import Sample, sample_cells
from mlpmds_cli.sampling.reservoir import Rows, draw_uniform, sample_clusters
from mlpmds_cli.sampling.tally import Counter, Tally, as_sample
from mlpmds_cli.settings import SampleSettings

# A pass keeps this many times the sample's size, and at least `_LEAST_KEPT` points.
_KEPT_A_POINT, _LEAST_KEPT = 8, 16_000


class Drawn(NamedTuple):
    """The sample, and a larger one with true weights, on which to estimate a map's error.

    `paired` is the chance that two rows drawn by weight are not the same row.
    """

    sample: Sample
    evidence: Sample
    paired: float = 1.0


class Sampler(Protocol):
    """Each class is made from `SampleSettings` and a seed."""

    def reduce(self, coordinates: Floats, weights: Floats | None) -> Any:
        """What to keep of a batch of at least one row. It runs on any thread or worker."""

    def finish(self, reduced: Iterable[Any]) -> Drawn:
        """The sample, from what was kept of at least one batch, in the rows' order."""


def kept_points(size: int) -> int:
    """How many points a pass keeps for a sample of this size."""
    return max(_KEPT_A_POINT * size, _LEAST_KEPT)


def require_weight(weights: Floats) -> None:
    if not weights.any():
        raise MlpmdsError("every weight is zero; some rows must have a positive one")


class CellSampler:
    """Places, tallied in small cells that are then merged."""

    def __init__(self, settings: SampleSettings, seed: int) -> None:
        self._size, self._counter = settings.size, Counter(kept_points(settings.size))

    def reduce(self, coordinates: Floats, weights: Floats | None) -> Tally:
        return self._counter.count(coordinates, weights)

    def finish(self, reduced: Iterable[Tally]) -> Drawn:
        waiting: list[Tally] = []
        for tally in reduced:
            waiting.append(tally)
            if sum(len(each.keys) for each in waiting) > 8 * self._counter.limit:
                waiting = [self._counter.merge(waiting)]
        points = as_sample(self._counter.merge(waiting))
        require_weight(points.weights)
        return Drawn(sample_cells(points, self._size), points)


class UniformSampler:
    """Rows drawn with equal chances."""

    def __init__(self, settings: SampleSettings, seed: int) -> None:
        self._size, self._seed = settings.size, seed

    def reduce(self, coordinates: Floats, weights: Floats | None) -> Rows:
        return Rows(coordinates, np.ones(coordinates.shape[1]) if weights is None else weights)

    def finish(self, reduced: Iterable[Rows]) -> Drawn:
        drawn, extremes = draw_uniform(reduced, kept_points(self._size), self._seed)
        require_weight(drawn.weights)
        return Drawn(self._sample(drawn, extremes), drawn)

    def _sample(self, drawn: Sample, extremes: Floats) -> Sample:
        coordinates, weights, radii = (array[..., : self._size] for array in drawn)
        return Sample(coordinates, weights * (drawn.weights.sum() / weights.sum()), radii)


class ClusterSampler(UniformSampler):
    """Features, in k-means cells of a larger uniform draw."""

    def _sample(self, drawn: Sample, extremes: Floats) -> Sample:
        return sample_clusters(drawn, extremes, self._size)
