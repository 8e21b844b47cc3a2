"""What a designed map is to keep: its scale, angles, areas or distances."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.design.criteria import Criterion, RmsDistance, WorstScale
from mlpmds_cli.design.minimax import fit_angles, fit_areas, fit_scale
from mlpmds_cli.design.projections import PolynomialProjection
from mlpmds_cli.design.region import Region
from mlpmds_cli.design.stress import fit_distances
from mlpmds_cli.design.survey import Figures
from mlpmds_cli.design.thinning import extremes
from mlpmds_cli.design.tuning import CONFORMAL, EQUAL_AREA, FAMILIES, Family

# How far a rival may be from conformal or equal-area: a shift of datum does nearly this much.
_KEPT = 1e-4


@dataclass(frozen=True)
class Goal:
    """The least worst scale error, among the maps whose two scales a and b have no `defect`.

    `kind` names those maps, and `families` are the standard ones among them.
    """

    fit: Callable[[Region], PolynomialProjection]
    families: tuple[Family, ...] = FAMILIES
    kind: str = ""
    defect: Callable[[Floats, Floats], Floats] = lambda a, b: 0 * a

    def admits(self, scales: Floats) -> bool:
        """Whether a map with these (2, n) largest and smallest scales may compete."""
        return bool((abs(self.defect(*abs(scales))) < _KEPT).all())

    def error(self, figures: Figures) -> float:
        return figures.scale_error

    def criterion(self, region: Region) -> Criterion:
        """A quick stand-in for `error`.

        A standard map is worst on the hull, at the ends in latitude, or in a wide trough.
        """
        points = region.fit_points
        plane = region.chart.forward(points)
        width, ends = np.ptp(plane, axis=1).max(), [points[0].argmin(), points[0].argmax()]
        rows = {*extremes(plane, 2 * width, 90), *extremes(plane, width / 10, 3), *ends}
        return WorstScale.at(points[:, sorted(rows)])


class Distances(Goal):
    """The least RMS error of the distances between the region's weighted places."""

    def error(self, figures: Figures) -> float:
        return figures.rmse_m

    def criterion(self, region: Region) -> Criterion:
        return RmsDistance.among(region.places, region.weights)


SCALE = Goal(fit_scale)
ANGLES = Goal(fit_angles, CONFORMAL, "conformal", lambda a, b: a / b - 1)
AREAS = Goal(fit_areas, EQUAL_AREA, "equal-area", lambda a, b: a * b - 1)
DISTANCES = Distances(fit_distances)
