"""How true any map is over a region."""

from dataclasses import dataclass

import numpy as np

from mlpmds_cli.arrays import Ints
from mlpmds_cli.design.criteria import lengths
from mlpmds_cli.design.region import Region
from mlpmds_cli.design.thinning import extremes, systematic_draw
from mlpmds_cli.earth.coordinates import geodesics
from mlpmds_cli.earth.crs import Forward
from mlpmds_cli.earth.tissot import differences, neighbours, scales, scales_of
from mlpmds_cli.errors import MlpmdsError

_PLACES, _PAIRS = 10_000, 40_000
# A greater scale is no map's own: the points that measured it lie on both sides of a cut.
_CUT_SCALE = 1000


@dataclass(frozen=True)
class Figures:
    """A map's errors over a region. They are shares of the truth, unless a unit is named.

    Attributes:
        scale_error: the largest departure of the scale from 1, at any point and in any direction.
            It bounds the error of every length along a path in the region.
        area_error: the same for the scale of areas.
        angle_error_degrees: the most by which an angle is changed.
        line_error: the worst of the straight lines between points spread over the region. They may
            cross a bay or a sea, where the bound does not hold.
        rmse_m: the RMS error of the distances between the region's places, in metres.
    """

    scale_error: float
    area_error: float
    angle_error_degrees: float
    line_error: float
    rmse_m: float


class UnfitError(MlpmdsError):
    """A map does not show a region whole. The message lacks its subject: 'cuts the region'."""


class Survey:
    """The points and true distances of a region, on which maps are measured."""

    def __init__(self, region: Region) -> None:
        self._near, self._hull = neighbours(region.check_points), region.hull
        rows, shares = systematic_draw(region.weights, _PLACES)
        self._places = region.places[:, rows]
        self._pairs = _some_pairs(len(rows))
        self._shares = shares[self._pairs].prod(axis=0)
        self._true = geodesics(*self._places[:, self._pairs].swapaxes(0, 1))
        plane = region.chart.forward(region.check_points)
        self._ends = region.check_points[:, extremes(plane, np.ptp(plane, axis=1).max() / 7, 4)]
        self._lines = _some_pairs(self._ends.shape[1])
        self._true_lines = geodesics(*self._ends[:, self._lines].swapaxes(0, 1))

    def measure(self, forward: Forward) -> Figures:
        """Raises `UnfitError` if the map lacks a part of the region, folds it or cuts it."""
        found = scales(differences(forward(self._near)))
        if np.isnan(found).any():
            raise UnfitError("cannot place all of the region")
        if (found[1] < 0).all():  # a mirror image, as when northing is the first axis
            found = np.array([found[0], -found[1]])
        if found.min() <= 0 or found.max() > _CUT_SCALE or self._is_cut(forward):
            raise UnfitError("cuts the region in two")
        largest, smallest = found
        misses = lengths(forward(self._places), *self._pairs) - self._true
        line_misses = lengths(forward(self._ends), *self._lines) - self._true_lines
        shear = ((largest - smallest) / (largest + smallest)).max()
        return Figures(
            scale_error=float(abs(found - 1).max()),
            area_error=float(abs(largest * smallest - 1).max()),
            angle_error_degrees=float(np.degrees(2 * np.arcsin(shear))),
            line_error=float((abs(line_misses) / np.maximum(self._true_lines, 1)).max()),
            rmse_m=float(np.sqrt(self._shares @ misses**2 / (self._shares.sum() or 1))),
        )

    def _is_cut(self, forward: Forward) -> bool:
        """Whether a step round the hull jumps, as on Mercator's map at the antimeridian."""
        largest = scales_of(forward, self._hull)[0]
        true = geodesics(self._hull[:, :-1], self._hull[:, 1:])
        longest = 1.1 * np.maximum(largest[:-1], largest[1:]) * true + 1
        return bool((np.hypot(*np.diff(forward(self._hull))) > longest).any())


def _some_pairs(count: int) -> Ints:
    """All pairs of different rows, (2, m), or of many rows a draw."""
    if count * count <= 2 * _PAIRS:
        return np.array(np.triu_indices(count, 1))
    first = np.arange(_PAIRS) % count
    return np.array([first, (first + np.random.default_rng(0).integers(1, count, _PAIRS)) % count])
