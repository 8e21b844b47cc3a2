"""Where a model was trained, and how its correction fades beyond that.

Both kinds of domain give each point its remoteness: 0 inside, rising to 1 where the correction
has faded to nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, middle, row_blocks
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import MEAN_RADIUS, normals
from mlpmds_cli.sampling.cells import Sample, sample_cells

_MARGIN_SHARE = 0.1
_MARGIN_METRES = (50.0, 500e3)
_DISCS = 500
_GRID_CELLS = 128


def fade(remoteness: Floats) -> Floats:
    """How much of the correction applies: a smooth step from 1 to 0."""
    return 1 - remoteness * remoteness * (3 - 2 * remoteness)


@dataclass(frozen=True)
class Region:
    """A part of the Earth, as a grid over the azimuthal map.

    `values[row, column]` belongs to `corner + cell * (column, row)`: the ground distance past the
    domain's edge, in widths of the fade. It is interpolated between the nodes.
    """

    corner: Floats
    cell: float
    values: Floats
    margin: float

    @classmethod
    def around(cls, sample: Sample, chart: Azimuthal, least_fade: float) -> "Region":
        """The sample's cells and a margin, fading over at least `least_fade` metres."""
        discs = sample_cells(sample._replace(weights=np.ones(len(sample.radii))), _DISCS)
        margin = _margin(discs.coordinates)
        reach = discs.radii + margin + max(margin, least_fade)
        low, high = _bounds(chart, discs.coordinates, reach)
        cell = float(np.max(high - low)) / _GRID_CELLS
        # Interpolation can be most of a cell out, and must not cost a training point its place.
        margin = max(margin, 1.5 * cell)
        corner, shape = low - 4 * cell, np.ceil((high - low)[:, 0] / cell).astype(int) + 9
        nodes = corner + cell * np.indices(shape[::-1])[::-1].reshape(2, -1)
        beyond = distance_to_discs(chart.inverse(nodes), discs) - margin
        values = (beyond / max(margin, least_fade)).reshape(shape[::-1])
        values[[0, -1]] = values[:, [0, -1]] = np.maximum(values.max(), 1)
        return cls(corner, cell, values.astype(np.float32), margin)

    @cached_property
    def _wholly_inside(self) -> Bools:
        inside = np.zeros(self.values.shape, bool)
        nodes = self.values <= 0
        inside[:-1, :-1] = nodes[:-1, :-1] & nodes[1:, :-1] & nodes[:-1, 1:] & nodes[1:, 1:]
        return inside.ravel()

    def remoteness(self, plane: Floats) -> Floats:
        """Of (2, n) azimuthal positions."""
        height, width = self.values.shape
        columns, rows = ((plane - self.corner) * (1 / self.cell)).astype(np.int32)
        cells = np.clip(rows, 0, height - 1) * width + np.clip(columns, 0, width - 1)
        doubtful = np.flatnonzero(~self._wholly_inside.take(cells))
        remoteness = np.zeros(plane.shape[1])
        if len(doubtful):
            remoteness[doubtful] = self._interpolate(plane[:, doubtful])[0].clip(0, 1)
        return remoteness

    def fade_gradient(self, plane: Floats) -> Floats:
        """The derivative of the fade along each axis of the azimuthal map; (2, n)."""
        values, gradient = self._interpolate(plane)
        remoteness = values.clip(0, 1)
        return -6 * remoteness * (1 - remoteness) * gradient / self.cell

    def _interpolate(self, plane: Floats) -> tuple[Floats, Floats]:
        last = np.array(self.values.shape)[::-1, None] - 1
        steps = np.clip((plane - self.corner) / self.cell, 0, last)
        columns, rows = nodes = steps.astype(np.intp).clip(0, last - 1)
        across, up = steps - nodes
        low, high = self.values[rows, columns], self.values[rows + 1, columns]
        low_rise = self.values[rows, columns + 1] - low
        high_rise = self.values[rows + 1, columns + 1] - high
        bottom, top = low + across * low_rise, high + across * high_rise
        gradient = np.array([low_rise + up * (high_rise - low_rise), top - bottom])
        return bottom + up * (top - bottom), gradient

    def lattice(self, spacing: float, rim: float, within: float = 0.0) -> Floats:
        """Points every `spacing` cells, (2, n), no more remote than `within`.

        Those just past the azimuthal map's `rim`, where the Earth ends, are pulled onto it.
        """
        height, width = self.values.shape
        steps = np.meshgrid(np.arange(0, width, spacing), np.arange(0, height, spacing))
        plane = self.corner + self.cell * np.reshape(steps, (2, -1))
        distances = np.sqrt(plane[0] ** 2 + plane[1] ** 2)
        plane *= rim / np.maximum(distances, rim)
        plane = plane[:, distances <= rim + spacing * self.cell]
        return plane[:, self.remoteness(plane) <= within]


@dataclass(frozen=True)
class Box:
    """A range for each feature, as (P, 1) bounds that include the margin."""

    low: Floats
    high: Floats
    margin: float

    @classmethod
    def around(cls, sample: Sample) -> "Box":
        low = np.min(sample.coordinates - sample.radii, axis=1, keepdims=True)
        high = np.max(sample.coordinates + sample.radii, axis=1, keepdims=True)
        margin = _MARGIN_SHARE * float(np.linalg.norm(np.ptp(sample.coordinates, axis=1))) or 1.0
        return cls(low - margin, high + margin, margin)

    def remoteness(self, features: Floats) -> Floats:
        """Of (P, n) features."""
        beyond = np.maximum(self.low - features, features - self.high).max(axis=0)
        return np.clip(beyond / (3 * self.margin), 0, 1)


def _margin(coordinates: Floats) -> float:
    """A tenth of the data's width, within limits, or more where the points are far apart.

    Quantiles keep a few stray points from widening it.
    """
    vectors = normals(coordinates) * MEAN_RADIUS
    vectors -= middle(vectors)
    width = 2 * np.sort(np.linalg.norm(vectors, axis=0))[int(0.95 * len(vectors[0]))]
    margin = float(np.clip(_MARGIN_SHARE * width, *_MARGIN_METRES))
    if len(vectors[0]) == 1:
        return margin
    gaps = chords(vectors, vectors)
    np.fill_diagonal(gaps, np.inf)
    return max(margin, 1.5 * float(np.sort(gaps.min(axis=1))[int(0.9 * (len(gaps) - 1))]))


def _bounds(chart: Azimuthal, coordinates: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """The corners, each (2, 1), of a box on the azimuthal map that holds some discs."""
    plane, rim = chart.forward(coordinates), np.pi * chart.radius
    furthest = np.minimum((np.hypot(*plane) + reach) / rim, 1)
    reach = 1.02 * reach / np.maximum(np.sinc(furthest), 1e-9)
    low, high = np.min(plane - reach, axis=1), np.max(plane + reach, axis=1)
    return np.maximum(low, -rim)[:, None], np.minimum(high, rim)[:, None]


def distance_to_discs(coordinates: Floats, discs: Sample) -> Floats:
    """Metres over the ground from each point to the nearest disc; negative inside one."""
    centres = normals(discs.coordinates)
    points, centres = normals(coordinates) - middle(centres), centres - middle(centres)
    # The radii are chords, on an ellipsoid that is within 1% of this sphere.
    radii = 1.01 * discs.radii / MEAN_RADIUS
    beyond = np.empty(points.shape[1])
    for rows in row_blocks(len(beyond), len(radii)):
        beyond[rows] = np.min(chords(points[:, rows], centres) - radii, axis=1)
    return 2 * MEAN_RADIUS * np.arcsin(np.clip(beyond / 2, -1, 1))


def chords(first: Floats, second: Floats) -> Floats:
    """All (m, n) distances between (3, m) and (3, n) vectors, from one matrix product."""
    left = np.vstack([first, np.sum(first**2, axis=0), np.ones(first.shape[1])])
    right = np.vstack([-2 * second, np.ones(second.shape[1]), np.sum(second**2, axis=0)])
    return np.sqrt(np.abs(left.T @ right).astype(np.float32))
