"""What MDS is asked to lay out, and the layouts that it may start from.

Stress has local minima, so a few starts are tried on a coarse problem.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, sum_by
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import spiral, weighted_centre
from mlpmds_cli.mds.charts import closest_azimuthal, is_wide
from mlpmds_cli.mds.classical import classical_mds
from mlpmds_cli.mds.distances import Distances
from mlpmds_cli.mds.loss import Loss
from mlpmds_cli.mds.objectives import Objective
from mlpmds_cli.mds.orientation import earth_frame, fit_rigid, principal_frame
from mlpmds_cli.sampling.cells import partition, representatives

_CENTRES_SCORED, _CENTRES_TRIED = 60, 5
_RANDOM_STARTS = 4
_PAIRS_TRIED, _MOST_STARTS = 60_000, 100


@dataclass(frozen=True)
class Problem:
    """Distinct items whose weights sum to one. Layouts are (dim, n), in the distances' unit."""

    distances: Distances
    weights: Floats

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, indices: Ints, weights: Floats | None = None) -> Self:
        weights = self.weights[indices] if weights is None else weights
        return replace(self, distances=self.distances.take(indices), weights=weights)

    def coreset(self, size: int) -> tuple[Ints, Floats]:
        """At most `size` of the items, and the weights with which they stand for all."""
        vectors = self.distances.vectors
        cells = partition(vectors, self.weights, size)
        return representatives(vectors, self.weights, cells), sum_by(cells, self.weights)

    def starts(self, dim: int, loss: Loss, seed: int) -> list[Floats]:
        """Classical MDS, and copies of it that are shaken ever harder."""
        matrix = self.distances.block(slice(None), slice(None), np.float64)
        classical, _ = classical_mds(matrix, dim, self.weights)
        random = np.random.default_rng(seed)
        return [
            self.unmirrored(
                classical + random.normal(0, shake * classical[0].std(), classical.shape)
            )
            for shake in np.linspace(0, 1, _RANDOM_STARTS + 1)
        ]

    def guide(self, anchors: Ints, anchored: Floats, weights: Floats) -> Floats:
        """A rough layout of all items, to say on which side of its nearest anchor each one is."""
        return np.zeros((len(anchored), len(self)))

    def unmirrored(self, positions: Floats) -> Floats:
        """A layout whose axes may point any way, turned to show places as seen from above."""
        return positions

    def frame(self, positions: Floats, mirror: bool) -> tuple[Floats, Floats]:
        """The rigid move that puts a layout, in the input's unit, in the standard frame."""
        return principal_frame(self.weights, positions)

    def needs_exact(self, positions: Floats, objective: Objective) -> bool:
        """Whether the error of the quick distances would show beside that of a layout."""
        return False

    def exact(self) -> "Problem":
        """The same items, with distances that are slow and exact."""
        return self


class MatrixProblem(Problem):
    """Measured distances may be far from Euclidean, and then have many local minima."""

    def starts(self, dim: int, loss: Loss, seed: int) -> list[Floats]:
        starts = super().starts(dim, loss, seed)
        return starts + list(shaken(starts[0], len(self) ** 2 // 2, seed))


def shaken(start: Floats, pairs: int, seed: int) -> Iterator[Floats]:
    """More starts, from nearly this one to random ones. The fewer the pairs, the more there are."""
    random = np.random.default_rng([seed, 1])
    # With more axes there are fewer local minima.
    count = min(_PAIRS_TRIED // max(pairs, 1), _MOST_STARTS) // max(len(start) - 2, 1)
    for shake in np.geomspace(0.2, 5, count):
        yield (start + random.normal(0, shake * start[0].std(), start.shape)) / np.hypot(1, shake)


@dataclass(frozen=True)
class PlaceProblem(Problem):
    """Items with (P, n) degrees, whose distances may run `over_the_surface` of the Earth."""

    places: Floats
    over_the_surface: bool

    def take(self, indices: Ints, weights: Floats | None = None) -> Self:
        return replace(super().take(indices, weights), places=self.places[:, indices])

    def on_chart(self, latitude: float, longitude: float) -> Floats:
        """The layout of the azimuthal map with this centre."""
        return Azimuthal(latitude, longitude).forward(self.places) / self.distances.unit

    def starts(self, dim: int, loss: Loss, seed: int) -> list[Floats]:
        """The azimuthal map at the centre, and for wide data the best few with other centres.

        A centre decides where the globe is torn open, which no later step can move far.
        """
        if dim != 2:
            return super().starts(dim, loss, seed)
        centre = weighted_centre(self.places, self.weights)
        starts = [self.on_chart(*centre)]
        if is_wide(self.places, centre):
            others = [self.on_chart(*other) for other in spiral(_CENTRES_SCORED).T]
            # Azimuthal distances are never too short, so a wide map is better a little smaller.
            starts += sorted(others, key=lambda start: loss(0.9 * start)[0])[:_CENTRES_TRIED]
        return starts if self.over_the_surface else starts + super().starts(dim, loss, seed)

    def guide(self, anchors: Ints, anchored: Floats, weights: Floats) -> Floats:
        metres = anchored * self.distances.unit
        chart = closest_azimuthal(self.places[:, anchors], weights, metres, steps=2)
        plane = self.on_chart(chart.latitude, chart.longitude)
        return fit_rigid(plane[:, anchors], anchored, weights)[0] @ plane

    def unmirrored(self, positions: Floats) -> Floats:
        return self.frame(positions, mirror=True)[0] @ positions

    def frame(self, positions: Floats, mirror: bool) -> tuple[Floats, Floats]:
        return earth_frame(self.places, self.weights, positions, mirror)
