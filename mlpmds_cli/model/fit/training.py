"""From an embedded sample to a projection with a network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from operator import methodcaller

import numpy as np

from mlpmds_cli.arrays import Floats, Ints
from mlpmds_cli.earth.coordinates import weighted_centre
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.embed import embed_points
from mlpmds_cli.mds.orientation import frame_chart
from mlpmds_cli.mds.search import Search
from mlpmds_cli.model.bases import AzimuthalBase, Base
from mlpmds_cli.model.fit.adam import fit_adam
from mlpmds_cli.model.fit.growth import MOST_UNITS, MOST_WEIGHTS, WillDo, fit_layers, grow
from mlpmds_cli.model.fit.refinement import Candidate, Goal, Refinement, squeezed_share
from mlpmds_cli.model.fit.targets import TrainingSet
from mlpmds_cli.model.learned import Corrected, Direct
from mlpmds_cli.model.network import Network
from mlpmds_cli.model.spaces import Space
from mlpmds_cli.sampling.cells import Sample
from mlpmds_cli.settings import MdsSettings, TrainSettings

# Levenberg-Marquardt learns from at most this many of the sample, for each input of the network.
_POINTS_AN_INPUT, _MOST_POINTS = 500, 3000


@dataclass(frozen=True)
class Trainer:
    """Trains on a `sample`, of which the network sees only the `shown` points."""

    space: Space
    sample: Sample
    shown: Ints
    mds: MdsSettings
    settings: TrainSettings
    seed: int

    def train(self, positions: Floats) -> Direct:
        """The projection that takes the sample to the (dim, m) positions that MDS gave it."""
        base = next(bases := self._bases(positions))
        kind, taught = self.settings.inputs, self._taught
        if kind != "base" and not self.space.has_north:
            kind = "cartesian"
        plane = base.plane(taught.coordinates)
        inputs = base.network_inputs(kind, plane, taught.coordinates)
        if self._uses_adam(len(inputs), len(positions)):
            outputs = positions[:, self.shown] - base.place(plane) * (kind == "base")
            network = fit_adam(inputs, outputs, taught.weights, self.settings, self.seed)
        elif kind == "base" and len(positions) == 2 and self.space.metric.over_the_surface:
            return _upright(self._refined(positions, chain([base], bases)), taught)
        else:
            network = self._fitted(self._training_set(base, positions, kind, len(inputs)))
        return (Corrected if kind == "base" else Direct)(base, network, kind)

    @property
    def _taught(self) -> Sample:
        return Sample(*(array[..., self.shown] for array in self.sample))

    def _bases(self, positions: Floats) -> Iterator[Base]:
        return self.space.base.near(self.sample, positions, self.space.metric)

    def _training_set(self, base: Base, positions: Floats, kind: str, inputs: int) -> TrainingSet:
        (coordinates, weights, _), metric = self._taught, self.space.metric
        size = min(_POINTS_AN_INPUT * inputs, _MOST_POINTS)
        few, weights = metric.problem(coordinates, weights / weights.sum()).coreset(size)
        embedded = positions[:, self.shown[few]]
        return TrainingSet(
            base, coordinates[:, few], weights, embedded, metric, self.mds, kind, self.seed
        )

    def _fitted(self, points: TrainingSet, will_do: WillDo | None = None) -> Network:
        targets, random = points.targets, np.random.default_rng(self.seed)
        activation = self.settings.activation or "isru"
        empty = Network.empty(targets.inputs, points.weights, len(targets.outputs), activation)
        if self.settings.layers:
            return fit_layers(empty, targets, self.settings.layers, random)
        return grow(empty, targets, random, will_do)

    def _refined(self, positions: Floats, bases: Iterator[Base]) -> Corrected:
        """The best of the corrections of each base, for this layout and then for another.

        The lowest minimum may have clusters in an order that no map without a fold can give them.
        The other is the minimum nearest to the azimuthal map at the centre.
        """
        tried = list(self._refinements(positions, bases))
        goal = tried[0][2]
        if all(goal.far_from(candidate) for _, candidate, _ in tried):
            coordinates, weights, _ = self.sample
            start = methodcaller("on_chart", *weighted_centre(coordinates, weights))
            search = Search(self.mds, self.seed, start=start)
            positions = embed_points(coordinates, weights, self.space.metric, search).positions
            tried += self._refinements(positions, self._bases(positions))
        base, best, _ = min(tried, key=lambda attempt: goal.score(attempt[1]))
        return Corrected(base, best.network, "base")

    def _refinements(
        self, positions: Floats, bases: Iterator[Base]
    ) -> Iterator[tuple[Base, Candidate, Goal]]:
        for base in bases:
            assert isinstance(base, AzimuthalBase)
            points = self._training_set(base, positions, "base", 2)
            network = self._fitted(points, partial(_ready_to_refine, base, points))
            refinement = Refinement(base, points, self._taught, self.seed)
            # A classical layout is no minimum of the objective, which would pull the map from it.
            stay = self.mds.solver == "classical" and refinement.keeps_bound(network)
            best, goal = refinement.run(network, 0 if self.settings.layers else MOST_UNITS, stay)
            yield base, best, goal
            if stay or goal.met_by(best):
                return

    def _uses_adam(self, inputs: int, dim: int) -> bool:
        settings = self.settings
        sizes = [inputs, *(settings.layers or [16]), dim]
        weights = sum((before + 1) * after for before, after in pairwise(sizes))
        if settings.optimizer == "lm" and weights > MOST_WEIGHTS:
            raise MlpmdsError(
                f"`optimizer=lm` fits at most {MOST_WEIGHTS:,} weights, and these layers have "
                f"{weights:,}; use `optimizer=adam`"
            )
        if settings.optimizer != "auto":
            return settings.optimizer == "adam"
        # A layout of features is rough, and a close fit of it is no truer for new rows.
        return weights > MOST_WEIGHTS or (
            not self.space.has_north and settings.activation != "isru"
        )


def _ready_to_refine(
    base: AzimuthalBase, points: TrainingSet, network: Network, cost: float, before: float
) -> bool:
    """Whether more units would only chase a squeeze that must be undone, or the support points."""
    targets = points.targets
    if squeezed_share(base, network, points) > 0:
        return cost < 5 * targets.enough or cost > 0.6 * before
    of_sample = replace(targets, roots=targets.roots * (points.weights > 0))
    return cost > (0.7 if of_sample.cost(network) < targets.enough else 0.95) * before


def _upright(projection: Corrected, sample: Sample) -> Corrected:
    """A flat map of the Earth with its origin and its north exactly as `frame_chart` says."""
    positions, _ = projection.forward(sample.coordinates)
    chart, turn = frame_chart(sample.coordinates, sample.weights, positions)
    origin = np.array([[chart.latitude], [chart.longitude]])
    x, y = projection.jacobian(origin)[:, 1, 0]
    linear = turn @ np.array([[y, -x], [x, y]]) / np.hypot(x, y)
    return projection.moved(linear, -linear @ projection.forward(origin)[0])
