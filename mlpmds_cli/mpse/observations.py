"""Which view sees which point, and where. Everything here is linear in the observations.

Cameras are (K, q, d + 1): each view's projection, with its image offset as the last column.
A cloud is (d, N), and an image holds (q, O) coordinates, one column an observation.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints


@dataclass(frozen=True)
class Observations:
    """(O,) view and point numbers, sorted by view, and the (q, O) place of each in its view."""

    view: Ints
    point: Ints
    image: Floats
    view_count: int
    point_count: int

    @cached_property
    def view_sizes(self) -> Ints:
        """(K,) how many points each view sees."""
        return np.bincount(self.view, minlength=self.view_count)

    @cached_property
    def times_seen(self) -> Ints:
        """(N,) how many views see each point."""
        return np.bincount(self.point, minlength=self.point_count)

    @property
    def complete(self) -> bool:
        """Whether every view sees every point."""
        return len(self.view) == self.view_count * self.point_count

    @cached_property
    def spans(self) -> list[slice]:
        """Each view's run of observations."""
        return [slice(*ends) for ends in itertools.pairwise([0, *self.view_sizes.cumsum()])]

    def keep(self, chosen: Bools) -> "Observations":
        """The chosen observations, with the same numbers for views and points."""
        image = self.image.compress(chosen, axis=1)
        return replace(self, view=self.view[chosen], point=self.point[chosen], image=image)

    def of_points(self, chosen: Bools) -> "Observations":
        """The observations of the chosen points, which are numbered afresh."""
        kept = self.keep(chosen[self.point])
        return replace(kept, point=(chosen.cumsum() - 1)[kept.point], point_count=int(chosen.sum()))

    def of_views(self, chosen: Bools) -> "Observations":
        """The observations of the chosen views, which are numbered afresh."""
        kept = self.keep(chosen[self.view])
        return replace(kept, view=(chosen.cumsum() - 1)[kept.view], view_count=int(chosen.sum()))

    def links(self) -> tuple[Ints, Ints]:
        """A point links each view that sees it to the next: the points, and first * K + second."""
        order = np.argsort(self.point, kind="stable")
        point, view = self.point[order], self.view[order]
        same = point[1:] == point[:-1]
        return point[1:][same], (view[:-1] * self.view_count + view[1:])[same]

    def linking_points(self, per_link: int, random: np.random.Generator) -> Bools:
        """(N,) a sample that leaves each link `per_link` of its points, those seen most first."""
        point, link = self.links()
        rank = random.random(self.point_count) - self.times_seen
        order = np.argsort(link + (rank[point] + self.view_count) / (self.view_count + 1))
        chosen = np.zeros(self.point_count, bool)
        chosen[point[order][places_in_runs(link[order]) < per_link]] = True
        return chosen

    def spread(self, by_view: Floats) -> Floats:
        """(..., O) each observation's copy of its view's (K, ...) values."""
        last = by_view.transpose(*range(1, by_view.ndim), 0)
        return last.repeat(self.view_sizes, axis=-1)

    def project(self, cameras: Floats, cloud: Floats) -> Floats:
        """The image of the cloud."""
        return self.project_moves(cameras, cloud) + self.spread(cameras[:, :, -1])

    def project_moves(self, cameras: Floats, moves: Floats) -> Floats:
        """The image of (d, N) vectors: offsets add nothing, and the cameras need have none."""
        linear = self.spread(cameras[:, :, : len(moves)])
        return np.einsum("ijo,jo->io", linear, moves.take(self.point, axis=1))

    def cloud_gradient(self, cameras: Floats, by_image: Floats) -> Floats:
        """(d, N) gradient of a function whose gradient in the image is `by_image`."""
        rays = np.einsum("ijo,io->jo", self.spread(cameras[:, :, :-1]), by_image)
        return np.array([self.sum_by_point(axis) for axis in rays])

    def camera_gradient(self, cloud: Floats, by_image: Floats) -> Floats:
        """(K, q, d + 1) gradient of a function whose gradient in the image is `by_image`."""
        return self.view_sums(by_image[:, None] * homogeneous(cloud).take(self.point, axis=1))

    def view_sums(self, terms: Floats) -> Floats:
        """(K, ...) sums of (..., O) terms."""
        sums = np.zeros((self.view_count, *terms.shape[:-1]))
        used, starts = self._runs
        sums[used] = np.moveaxis(np.add.reduceat(terms, starts, axis=-1), -1, 0)
        return sums

    def point_sums(self, terms: Floats) -> Floats:
        """(..., N) sums of (..., O) terms."""
        sums = [self.sum_by_point(row) for row in terms.reshape(math.prod(terms.shape[:-1]), -1)]
        return np.reshape(sums, (*terms.shape[:-1], -1))

    @cached_property
    def _runs(self) -> tuple[Ints, Ints]:
        used = np.flatnonzero(self.view_sizes)
        return used, np.searchsorted(self.view, used)

    def sum_by_point(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.point, values, self.point_count).astype(float, copy=False)

    def sum_by_view(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.view, values, self.view_count).astype(float, copy=False)


def homogeneous(cloud: Floats) -> Floats:
    return np.concatenate([cloud, np.ones((1, cloud.shape[1]))])


def median(values: Floats) -> Floats:
    """The upper median along the last axis. NumPy's own loads modules, which is slow."""
    middle = values.shape[-1] // 2
    return np.partition(values, middle)[..., middle]


def places_in_runs(ordered: Ints) -> Ints:
    """For each of these sorted values, how many equal ones stand before it."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
