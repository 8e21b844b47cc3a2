"""What the network is taught: the sample, support points round it, and the price of each miss."""

from functools import cached_property

import numpy as np

from mlpmds_cli.arrays import Floats, Ints, squared_lengths
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.mds import pairs
from mlpmds_cli.mds.placement import Placer, Strain
from mlpmds_cli.mds.search import Problem
from mlpmds_cli.model.domain import Region
from mlpmds_cli.model.fit.loss import Objective
from mlpmds_cli.model.fit.marquardt import Targets
from mlpmds_cli.model.projection import Model
from mlpmds_cli.settings import OBJECTIVES, MdsSettings

_ANCHORS = 200
_SUPPORT = 300
# The share of the weight that is spread evenly over all points, support points too.
_EVEN_SHARE = 0.03
# A fit may stop once its misses add this share to the objective: half as much to the RMS error.
_ENOUGH = 7e-4
_FIRMEST = 1e5
# Nobody notices distances that are out by this share.
_NEGLIGIBLE = 1.5e-6


class Lessons:
    """An embedded sample, with support points that fill the rest of the domain.

    A network wanders where it saw no data. The support points are placed by the same objective as
    the sample, and weigh next to nothing. Each miss is priced by what it adds to that objective,
    so the fit is tight where the map's distances need it: along a thin track, say, not across it.
    """

    def __init__(
        self,
        base: Model,
        coordinates: Floats,
        weights: Floats,
        positions: Floats,
        mds: MdsSettings,
        seed: int,
    ) -> None:
        self.coordinates = coordinates
        support = _support(base, coordinates, np.random.default_rng(seed))
        if mds.solver == "classical":  # its layout is no minimum of the objective
            support = support[:, :0]
        coordinates = np.hstack([coordinates, support])
        self.shares = np.pad(weights / weights.sum(), (0, support.shape[1]))
        self._problem = Problem.of(coordinates, self.shares, base.metric, not base.features)
        known = self._problem.take(np.arange(len(weights)))
        self._objective, self._unit = OBJECTIVES.index(mds.objective), self._problem.space.unit
        if known.needs_exact(positions / self._unit, self._objective):
            self._problem = self._problem.exact()
        plane = base.chart.forward(coordinates)
        self._base = base.linear @ plane + base.offset
        positions, strain = self._with_support(positions)
        corrections = positions - self._base

        width = max(float(np.ptp(positions[:, : len(weights)], axis=1).max()), base.domain.margin)
        # Under a relative objective a site's points hold each other very firmly, but not the site.
        firmness = np.trace(strain.stiffness.T)
        strain.stiffness[:] *= np.minimum(_FIRMEST * firmness.min() / firmness, 1)[:, None, None]
        firmness = np.trace(strain.stiffness.T) / self._unit**2
        self.negligible = self._loss_of_scale_error(_NEGLIGIBLE, width)
        floor = float(strain.losses @ self.shares)
        loss, enough = (
            max(floor, self.negligible),
            max(_ENOUGH * floor, (self.negligible - floor) / 20),
        )
        # A point that no flat map places well must not bend the map for those that it does.
        slack = strain.losses + firmness * np.sum((corrections / 2) ** 2, axis=0)
        self._weights = self.shares + _EVEN_SHARE / len(self.shares) * loss / (loss + slack)
        roots = self._roots(strain)
        # Large output weights cancel at the points, and make waves between them.
        ridge = _ENOUGH * loss / (1.2 * width) ** 2 + 1e-12 * float(np.sum(roots**2))
        inputs = base.network_inputs(plane, coordinates)
        outputs = corrections if base.inputs == "base" else positions
        self.targets = Targets(inputs, outputs, roots, enough, ridge, float(base.inputs == "base"))
        self.support, self.embedded = support, positions[:, self.shares > 0]

    def objective(self) -> Objective:
        """The objective itself on the sample's points, for a network that corrects the base."""
        pulling = np.flatnonzero(self.shares)
        inputs, base = self.targets.inputs[:, pulling], self._base[:, pulling]
        return Objective(self._problem.take(pulling), self._objective, inputs, base)

    def _loss_of_scale_error(self, error: float, width: float) -> float:
        """The loss of the longest distance, when it is out by this share."""
        space, (anchors, _) = self._problem.space, self._anchors
        widest = space.distances(anchors, anchors, np.float64).max() or width / self._unit
        residual, _ = pairs.misfit(self._objective, widest * (1 + error), widest, 0.0)
        return float(residual**2)

    @cached_property
    def _anchors(self) -> tuple[Ints, Floats]:
        pulling = np.flatnonzero(self.shares)
        anchors, shares = self._problem.take(pulling).stand_ins(_ANCHORS)
        return pulling[anchors], shares

    def _with_support(self, positions: Floats) -> tuple[Floats, Strain]:
        """The positions of all points, and the strain on each."""
        problem, known, (anchors, shares) = self._problem, positions.shape[1], self._anchors
        anchored = positions[:, anchors] / self._unit
        placer = Placer(problem.space, np.arange(known), anchors, self._objective)
        strain = placer.strain(positions / self._unit, anchored, shares)
        if known == len(self.shares):
            return positions, strain
        support = np.arange(known, len(self.shares))
        # Each starts with the correction of the anchor that is nearest on the base, not on the
        # ground: the two differ across a tear, which a network cannot reach over.
        base = self._base / self._unit
        nearest = squared_lengths(base[:, support, None] - base[:, None, anchors]).argmin(axis=1)
        start = base[:, support] + (anchored - base[:, anchors])[:, nearest]
        placer = Placer(problem.space, support, anchors, self._objective)
        placed, more = placer.place(start, anchored, shares, steps=4)
        return np.hstack([positions, placed * self._unit]), Strain.joined([strain, more])

    def _roots(self, strain: Strain) -> Floats:
        firmness = np.trace(strain.stiffness.T)[:, None, None]
        stiffness = strain.stiffness + 1e-3 * firmness * np.eye(len(strain.pulls))
        return np.linalg.cholesky(stiffness).T * np.sqrt(2 * self._weights) / self._unit


def _support(base: Model, coordinates: Floats, random: np.random.Generator) -> Floats:
    """Coordinates between and round the sample's, out to where the correction has faded."""
    chart, domain, count = base.chart, base.domain, coordinates.shape[1]
    if not (isinstance(chart, Azimuthal) and isinstance(domain, Region)):
        blend = random.uniform(0, 0.5, count)
        return (1 - blend) * coordinates + blend * coordinates[:, random.permutation(count)]
    # Round the rim a whole circle of the chart is one place, and no target there is of any use.
    rim = 0.92 * np.pi * chart.radius
    spacing = np.sqrt(16 * domain.lattice(4, rim, 0.99).shape[1] / _SUPPORT)
    spread = domain.lattice(max(spacing, 1.0), rim, 0.99)
    near = chart.forward(coordinates[:, random.integers(count, size=_SUPPORT)])
    near += (
        random.normal(size=near.shape) * domain.margin * 10 ** random.uniform(-2, -0.3, _SUPPORT)
    )
    support = chart.inverse(np.hstack([spread, near]))
    return np.pad(support, ((0, len(coordinates) - 2), (0, 0)))
