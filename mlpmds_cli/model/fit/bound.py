"""The bound on a map's least scale: 0.6 at the rows it is learned on, and no fold elsewhere."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats, Ints
from mlpmds_cli.earth.coordinates import displaced
from mlpmds_cli.model.bases import AzimuthalBase
from mlpmds_cli.model.domain import distance_to_discs
from mlpmds_cli.model.fit.scale import Probes
from mlpmds_cli.model.network import Network
from mlpmds_cli.sampling.cells import Sample

# Each leaves room for a dip between the points that are checked: above 0.6, and above a fold.
LEAST_SCALE, _LEAST_ELSEWHERE = 0.605, 0.02
# The penalty sets in this far above a bound, so that the bound holds at a finite weight.
_CLEARANCE = 0.012
# A step is planned with the probes that are this near their bound, or the nearest so many.
_WATCHED, _MOST_WATCHED = 0.15, 2500


class Survey(NamedTuple):
    """Probes, the bound on each one's least scale, and which are in the domain."""

    probes: Probes
    bounds: Floats
    inside: Bools

    def joined(self, other: "Survey") -> "Survey":
        probes = Probes.joined(self.probes, other.probes)
        return Survey(
            probes, np.append(self.bounds, other.bounds), np.append(self.inside, other.inside)
        )

    def take(self, some: Ints) -> "Survey":
        return Survey(self.probes[some], self.bounds[some], self.inside[some])

    def margins(self, network: Network) -> Floats:
        return self.probes.least_scales(network) - self.bounds


class ScaleBound:
    """The penalty weight x the sum of max(0, bound - least scale)², for networks over one base.

    It is checked over the sample's cells, on a grid over the domain and its fade, and along
    sharp units.
    """

    def __init__(self, base: AzimuthalBase, sample: Sample) -> None:
        self._chart, self._domain = base.chart, base.domain
        self._base, self._sample, self._rim = base, sample, base.rim
        domain = self._domain.lattice(1.4, self._rim)
        fading = self._domain.lattice(2.4, self._rim, 0.99)
        fading = fading[:, self._domain.remoteness(fading) > 0]
        self._fixed = self._bounded(self._over_cells(), np.hstack([domain, fading]))
        self._survey = lru_cache(3)(self._surveyed)
        self.weight = 1.0

    def margins(self, network: Network) -> Floats:
        """How far the least scale is above its bound at each probe of the domain."""
        survey, margins = self._survey(network)
        return margins[survey.inside]

    def tightest_point(self, network: Network) -> Floats:
        """Where on the chart the least scale is furthest under its bound, or nearest to it."""
        survey, margins = self._survey(network)
        return survey.probes.corners[0][:, np.argmin(np.where(survey.inside, margins, np.inf))]

    def cost(self, network: Network) -> float:
        survey, margins = self._survey(network)
        return float(np.sum((self._roots(survey) * np.maximum(_CLEARANCE - margins, 0)) ** 2))

    def linearised(self, network: Network, overshot: Network | None) -> tuple[Floats, Floats]:
        watched = self._tightest(network, _WATCHED, _MOST_WATCHED)
        if overshot is not None:
            watched = watched.joined(self._tightest(overshot, 0, _MOST_WATCHED // 5))
        roots, jacobian = self._roots(watched), watched.probes.least_scale_jacobian(network)
        return -roots * jacobian, roots * (_CLEARANCE - watched.margins(network))

    def _tightest(self, network: Network, margin: float, most: int) -> Survey:
        """Probes within a margin of their bounds; of too many, ever fewer of the less tight."""
        survey, margins = self._survey(network)
        near = np.flatnonzero(margins < margin)
        if len(near) > most:
            ranks = np.arange(most) + (np.arange(most) / most) ** 4 * (len(near) - most)
            near = near[np.argsort(margins[near], kind="stable")[ranks.astype(int)]]
        return survey.take(near)

    def _surveyed(self, network: Network) -> tuple[Survey, Floats]:
        ridges = self._ridges(network)
        places = self._chart.inverse(ridges)
        places = places[:, distance_to_discs(places, self._sample) <= 0]
        survey = self._fixed.joined(self._bounded(places, ridges))
        return survey, survey.margins(network)

    def _roots(self, survey: Survey) -> Floats:
        """A fold outside the domain is unwelcome, but no fault."""
        return np.sqrt(self.weight) * np.where(survey.inside, 1, 0.03)

    def _bounded(self, places: Floats, plane: Floats) -> Survey:
        """Probes at the degrees of rows, and at other points of the chart."""
        base = self._base
        probes = Probes.joined(Probes.on_ground(base, places), Probes.on_chart(base, plane))
        bounds = np.repeat([LEAST_SCALE, _LEAST_ELSEWHERE], [places.shape[1], plane.shape[1]])
        return Survey(probes, bounds, self._domain.remoteness(probes.corners[0]) == 0)

    def _over_cells(self) -> Floats:
        """Each cell's point, and rings of points out to its radius: more for a wider cell."""
        centres, radii = self._sample.coordinates, self._sample.radii
        places = [centres]
        for least, reach, count in (0, 1, 3), (0.5, 1, 5), (1.5, 0.5, 7), (2.5, 0.95, 17):
            wide = np.flatnonzero(radii > least * self._domain.cell)
            turns = np.add.outer(wide, np.arange(count) * 2 * np.pi / count).ravel()
            cells = np.repeat(wide, count)
            steps = reach * radii[cells] * np.array([np.sin(turns), np.cos(turns)])
            places.append(displaced(centres[:, cells], steps))
        return np.hstack(places)

    def _ridges(self, network: Network) -> Floats:
        """Points of the domain on and beside the lines where narrow units turn, and where two meet.

        A dip in the scale there can be too thin for any grid.
        """
        domain, first = self._domain, network.layers[0]
        widths = network.scale / np.maximum(np.hypot(*first[:, :2].T), 1e-30)
        first, widths = first[widths < 2 * domain.cell], widths[widths < 2 * domain.cell]
        lines = np.vstack([first + np.array([0, 0, level]) for level in (-1.5, -0.6, 0, 0.6, 1.5)])
        normals, widths = lines[:, :2].T, np.tile(widths, 5)
        normals = normals * widths / network.scale
        feet = network.shift - normals * lines[:, 2] * widths
        along = np.array([-normals[1], normals[0]])
        middle = domain.corner + domain.cell * np.array(domain.values.shape)[::-1, None] / 2
        steps = np.arange(-0.75, 0.75, 0.7 / max(domain.values.shape)) * max(domain.values.shape)
        reach = np.sum((middle - feet) * along, axis=0)[:, None] + steps * domain.cell
        with np.errstate(divide="ignore", invalid="ignore"):
            meetings = (np.sum(feet * normals, axis=0) - feet.T @ normals) / (along.T @ normals)
        reach = np.hstack([reach, np.nan_to_num(meetings).clip(-1e9, 1e9)])
        points = (feet[:, :, None] + along[:, :, None] * reach).reshape(2, -1)
        points = points[:, np.hypot(*points) < self._rim]
        return points[:, domain.remoteness(points) == 0]
