"""The stages of a map of travel times, for the commands and the estimator: lay out, interpolate."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Bools, Floats
from mlpmds_cli.earth.azimuthal import Azimuthal
from mlpmds_cli.earth.coordinates import weighted_centre
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.embed import Embedding
from mlpmds_cli.mds.measured import figures_of
from mlpmds_cli.mds.orientation import fit_rigid, principal_frame
from mlpmds_cli.mds.pairs import Doubt, Pairs
from mlpmds_cli.mds.search import Search
from mlpmds_cli.model.bases import AzimuthalBase
from mlpmds_cli.model.domain import Region
from mlpmds_cli.model.gridded import Grid, Gridded
from mlpmds_cli.model.model import Model
from mlpmds_cli.pipeline import Pipeline, Training
from mlpmds_cli.progress import progress
from mlpmds_cli.quality.measured import Comparison, compare
from mlpmds_cli.results import optional
from mlpmds_cli.sampling.cells import Sample
from mlpmds_cli.settings import MdsSettings, TrainSettings
from mlpmds_cli.travel.layout import lay_out
from mlpmds_cli.travel.spline import Spline, spread_knots
from mlpmds_cli.travel.ties import groups_of, is_sparse

DEFAULT_OBJECTIVE, DEFAULT_HOLDOUT = "relative", 0.2
_FEWEST_TO_HOLD_OUT, _MOST_KNOTS = 10, 3000
_LINES_A_KNOT, _LINES = 7, (64, 384)
_TIES = (0.01, 0.1, 0.3, 3.0)
_APPLICABLE = {"objective", "dim", "max_passes", "holdout", "encoding"}


class HeldOut(NamedTuple):
    """The mean relative error between `places` that a trial fit never saw, on their `pairs`."""

    places: int
    pairs: int
    relative_error: float
    straight_relative_error: float


class Ties(NamedTuple):
    """The `weight` of straight lines for missing pairs, and the errors by which it was chosen.

    Those are on the `pairs` that have a held-out place at either end.
    """

    weight: float
    pairs: int = 0
    relative_error: float = np.nan
    straight_relative_error: float = np.nan


@dataclass(frozen=True)
class Checks:
    """How far to trust a map. No pair joins its `groups`, so all but the largest are guessed."""

    held_out: HeldOut | None
    groups: int
    undetermined: dict[str, int]
    ties: Ties | None = optional()


def check_applicable(*settings: Any) -> None:
    """Refuse the options that only a map learned from coordinates would use."""
    for each in settings:
        for field in fields(each):
            if field.name not in _APPLICABLE and getattr(each, field.name) != field.default:
                raise MlpmdsError(f"`{field.name}` does not apply to a map of `distances`")


class TravelPipeline(Pipeline):
    """For the space `Travel`. Places are (2, n) degrees, and each is in at least one pair."""

    def recorded(self, settings: Any) -> dict[str, Any]:
        return vars(settings) | {"objective": settings.objective or DEFAULT_OBJECTIVE}

    @progress("MDS")
    def measure(
        self, places: Floats, pairs: Pairs, settings: MdsSettings, holdout: float = 0.0
    ) -> tuple[Embedding, Checks]:
        """Lay out most of the places, score the others against that, and go on with them all."""
        search = Search(MdsSettings(**self.recorded(settings)), self.seed)
        plane, start, held_out = _chart(places).forward(places), None, None
        if not pairs.values.any():
            raise MlpmdsError("every distance is zero; there is no map to learn")
        order = np.random.default_rng(self.seed).permutation(pairs.count)
        held = order < round((holdout or DEFAULT_HOLDOUT) * pairs.count)
        shown = pairs.where(~held[pairs.first] & ~held[pairs.second])
        ties = _untried(pairs)
        if pairs.count >= _FEWEST_TO_HOLD_OUT and shown.values.any():
            start, ties = _trial(places, plane, pairs, held, search)
            held_out = _held_out(compare(pairs.among(held), start[:, held], places[:, held]))
        found = lay_out(places, plane, pairs, search, ties.weight, start)
        positions = _north_up(found.x, plane)
        figures = figures_of(pairs, positions, search.objective)
        sizes = np.bincount(groups_of(pairs))
        apart = (
            {Doubt.DISCONNECTED.label: pairs.count - int(sizes.max())} if sizes[1:].any() else {}
        )
        checks = Checks(held_out, len(sizes), apart, ties if is_sparse(pairs) else None)
        return Embedding(positions, *figures, found.passes, found.converged), checks

    @progress("Training")
    def train(
        self, sample: Sample, positions: Floats, mds: MdsSettings, settings: TrainSettings
    ) -> tuple[Model, Training]:
        """The model that interpolates (dim, n) positions. The sample's weights play no part."""
        check_applicable(settings)
        self.check(len(positions))
        # The order of the rows, and their layout in memory, must not decide the last bits.
        order = np.lexsort([*positions, *sample.coordinates])
        places, positions = (each.take(order, 1) for each in (sample.coordinates, positions))
        sample, chart = Sample(places, np.ones(len(order)), np.zeros(len(order))), _chart(places)
        plane = chart.forward(places)
        spline = _spline(plane, positions)
        linear = np.linalg.lstsq(_centred(plane).T, _centred(positions).T, rcond=1e-2)[0].T
        offset = np.mean(positions - linear @ plane, axis=1, keepdims=True)
        base = AzimuthalBase(linear, offset, chart, Region.around(sample, chart, 0), False)
        lines = int(np.clip(_LINES_A_KNOT * np.sqrt(len(order)), *_LINES))
        projection = Gridded(base, Grid.of(lambda at: spline(at) - base.place(at), plane, lines))
        recorded = {"mds": self.recorded(mds)}
        model = Model(projection, self.space, self.seed, recorded, projection.facts(sample))
        model, shift = self._aligned(model, sample)
        return model, Training(model.digest, len(order), [], None, shift)

    def learn_measured(
        self, places: Floats, pairs: Pairs, mds: MdsSettings, training: TrainSettings
    ) -> tuple[Model, Embedding, Checks, Training]:
        """Both stages."""
        embedding, checks = self.measure(places, pairs, mds, training.holdout)
        sample = Sample(places, np.ones(pairs.count), np.zeros(pairs.count))
        model, summary = self.train(sample, embedding.positions, mds, training)
        return model, embedding, checks, summary


def _trial(
    places: Floats, plane: Floats, pairs: Pairs, held: Bools, search: Search
) -> tuple[Floats, Ties]:
    """Every place's position by a fit to those not `held`, under the ties that place these best."""
    hidden = held[pairs.first] | held[pairs.second]
    known = (shown := pairs.where(~hidden)).degrees > 0

    def fit(weight: float) -> Floats:
        found = lay_out(places[:, known], plane[:, known], shown.among(known), search, weight).x
        positions = _spline(plane[:, known], found)(plane)
        positions[:, known] = found
        return positions

    def scored(weight: float) -> tuple[Floats, Ties]:
        found = compare(pairs.where(hidden), positions := fit(weight), places)
        assert found is not None and found.straight is not None
        errors = found.mean(found.relative), found.mean(found.straight)
        return positions, Ties(weight, len(found.pairs), *errors)

    if not is_sparse(pairs) or np.count_nonzero(pairs.values[hidden]) < _FEWEST_TO_HOLD_OUT:
        ties = _untried(pairs)
        return fit(ties.weight), ties
    best = scored(_TIES[0])
    for other in map(scored, _TIES[1:]):
        if other[1].relative_error < best[1].relative_error:
            best = other
        elif best[1].relative_error < best[1].straight_relative_error:
            break
    return best


def _untried(pairs: Pairs) -> Ties:
    """A dense table has ties only between groups, which nothing else pulls at."""
    return Ties(_TIES[is_sparse(pairs)])


def _chart(places: Floats) -> Azimuthal:
    return Azimuthal(*weighted_centre(places, np.ones(places.shape[1])))


def _centred(points: Floats) -> Floats:
    return points - points.mean(axis=1, keepdims=True)


def _spline(plane: Floats, positions: Floats) -> Spline:
    knots = spread_knots(plane, np.ones(plane.shape[1]), _MOST_KNOTS)
    return Spline.through(plane[:, knots], positions[:, knots])


def _held_out(found: Comparison | None) -> HeldOut | None:
    if found is None or found.straight is None or len(found.pairs) < _FEWEST_TO_HOLD_OUT:
        return None
    errors = found.mean(found.relative), found.mean(found.straight)
    return HeldOut(found.pairs.count, len(found.pairs), *errors)


def _north_up(positions: Floats, plane: Floats) -> Floats:
    """Centred, with x as nearly east and y as nearly north as can be, and the rest by spread."""
    target = np.pad(plane, ((0, len(positions)), (0, 0)))[: len(positions)]
    positions = _centred(fit_rigid(positions, target, mirror=True)[0] @ positions)
    if len(positions) > 2:
        positions[2:] = principal_frame(np.ones(plane.shape[1]), positions[2:])[0] @ positions[2:]
    return positions
