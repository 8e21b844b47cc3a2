"""What a network is first fitted to: the embedded sample, and support points round it.

The residual e_i of a point is the network's position for it less its target. It costs

    2 w_i e_i . H_i . e_i,

which is, to second order, what it adds to the MDS loss; H_i is the point's own Hessian. So the fit
is tight where the map's distances need it: along a thin track, say, and not across it.

A network wanders where it saw no data. Support points fill the rest of the domain. They are placed
by the same objective as the sample, and have next to no weight.
"""

import numpy as np

from mlpmds_cli.arrays import Floats, squared_lengths
from mlpmds_cli.mds.metrics import Metric
from mlpmds_cli.mds.objectives import objective_named
from mlpmds_cli.mds.placement import Derivatives, Placer
from mlpmds_cli.model.bases import Base
from mlpmds_cli.model.fit.loss import NetworkLoss
from mlpmds_cli.model.fit.marquardt import Targets
from mlpmds_cli.settings import MdsSettings

_ANCHORS = 200
# The share of the weight that is spread evenly over all points, support points too.
_EVEN_SHARE = 0.03
# A fit may stop once its residuals add this share to the loss: half as much to the RMS error.
_ENOUGH = 7e-4
# The largest ratio of two points' Hessians. Under a relative objective a site's points hold each
# other far more tightly than anything holds the site.
_CONDITION = 1e5
# Nobody notices distances that are out by this share.
NEGLIGIBLE = 1.5e-6


class TrainingSet:
    """(P, m) `coordinates` with their (dim, m) `embedded` positions, and the `support` points.

    `weights` are of both, and zero for the support.
    """

    def __init__(
        self,
        base: Base,
        coordinates: Floats,
        weights: Floats,
        embedded: Floats,
        metric: type[Metric],
        mds: MdsSettings,
        inputs: str,
        seed: int,
    ) -> None:
        support = base.support(coordinates, np.random.default_rng(seed))
        if mds.solver == "classical":  # its layout is no minimum of the objective
            support = support[:, :0]
        self.coordinates, self.embedded, self.support = coordinates, embedded, support
        self.weights = np.pad(weights / weights.sum(), (0, support.shape[1]))
        points, self._objective = np.hstack([coordinates, support]), objective_named(mds.objective)
        self._problem = metric.problem(points, self.weights)
        self._unit, known = self._problem.distances.unit, np.arange(len(weights))
        if self._problem.take(known).needs_exact(embedded / self._unit, self._objective):
            self._problem = self._problem.exact()
        self._weighty = np.flatnonzero(self.weights)
        anchors, self._anchor_weights = self._problem.take(self._weighty).coreset(_ANCHORS)
        self._anchors = self._weighty[anchors]
        plane = base.plane(points)
        self._on_base = base.place(plane)
        width = max(float(np.ptp(embedded, axis=1).max()), base.domain.margin)
        longest = self._problem.distances.block(self._anchors, self._anchors, np.float64).max()
        self._longest = longest * self._unit or width
        self.targets = self._targets(
            base.network_inputs(inputs, plane, points), inputs == "base", width
        )

    def loss(self) -> tuple[NetworkLoss, float]:
        """The MDS loss of the sample, for a correction of the base, and for the embedding."""
        some = self._weighty
        inputs, on_base = self.targets.inputs[:, some], self._on_base[:, some]
        loss = NetworkLoss(self._problem.take(some), self._objective, inputs, on_base)
        return loss, loss.of_positions(self.embedded[:, some])

    def loss_of_error(self, share: float) -> float:
        """The loss of the longest distance, when it is out by this share."""
        longest = self._longest / self._unit
        return float(self._objective.residual(longest * (1 + share), longest, 0.0)[0] ** 2)

    def _targets(self, inputs: Floats, corrects: bool, width: float) -> Targets:
        positions, (losses, _, hessians) = self._with_support()
        corrections, traces = positions - self._on_base, np.trace(hessians.T)
        hessians *= np.minimum(_CONDITION * traces.min() / traces, 1)[:, None, None]
        traces, floor = np.trace(hessians.T), float(losses @ self.weights)
        loss = max(floor, negligible := self.loss_of_error(NEGLIGIBLE))
        # A point that no flat map places well must not bend the map for those that it does. So its
        # even share falls as its own loss, or that of half its correction, rises above the mean.
        own = losses + traces / self._unit**2 * np.sum((corrections / 2) ** 2, axis=0)
        weights = self.weights + _EVEN_SHARE / len(self.weights) * loss / (loss + own)
        definite = hessians + 1e-3 * traces[:, None, None] * np.eye(len(positions))
        roots = np.linalg.cholesky(definite).T * np.sqrt(2 * weights) / self._unit
        # Large output weights cancel at the points, and make waves between them.
        ridge = _ENOUGH * loss / (1.2 * width) ** 2 + 1e-12 * float(np.sum(roots**2))
        enough = max(_ENOUGH * floor, (negligible - floor) / 20)
        outputs = corrections if corrects else positions
        return Targets(inputs, outputs, roots, enough, ridge, float(corrects))

    def _with_support(self) -> tuple[Floats, Derivatives]:
        """The positions of all points, and the derivatives of each one's loss."""
        distances, anchors, weights = self._problem.distances, self._anchors, self._anchor_weights
        known, support = np.split(np.arange(len(self.weights)), [self.embedded.shape[1]])
        anchored = self.embedded[:, anchors] / self._unit
        placer = Placer(distances, known, anchors, self._objective)
        first = placer.derivatives(self.embedded / self._unit, anchored, weights)
        # Each starts with the correction of the anchor that is nearest on the base, not on the
        # ground: the two differ across a tear, which a network cannot reach over.
        base = self._on_base / self._unit
        nearest = squared_lengths(base[:, support, None] - base[:, None, anchors]).argmin(axis=1)
        start = base[:, support] + (anchored - base[:, anchors])[:, nearest]
        placer = Placer(distances, support, anchors, self._objective)
        placed, more = placer.place(start, anchored, weights, steps=4)
        joined = (
            np.concatenate(pair, axis) for *pair, axis in zip(first, more, (0, 1, 0), strict=True)
        )
        return np.hstack([self.embedded, placed * self._unit]), Derivatives(*joined)
