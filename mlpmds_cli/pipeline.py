"""The one way to learn a model, for the commands and the estimators: sample, lay out, train."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mlpmds_cli.arrays import Floats
from mlpmds_cli.errors import MlpmdsError
from mlpmds_cli.mds.embed import Embedding, embed_points
from mlpmds_cli.mds.landmarks import fit_landmarks
from mlpmds_cli.mds.objectives import DEFAULT_OBJECTIVE
from mlpmds_cli.mds.orientation import fit_rigid
from mlpmds_cli.mds.search import Search
from mlpmds_cli.model.fit.training import Trainer
from mlpmds_cli.model.learned import Triangulated
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.spaces import Space
from mlpmds_cli.progress import progress
from mlpmds_cli.results import Length, optional
from mlpmds_cli.sampling.cells import Sample
from mlpmds_cli.sampling.maxmin import spread_out
from mlpmds_cli.sampling.samplers import Drawn, Sampler
from mlpmds_cli.settings import LandmarkSettings, MdsSettings, SampleSettings, TrainSettings
from mlpmds_cli.units import format_count

log = logging.getLogger(__name__)

Reduce = Callable[[Floats, Floats | None], Any]
# One pass over the rows: a function of each batch's (P, n) coordinates and any weights, in order.
Scan = Callable[[Reduce], Iterable[Any]]


class Holdout(NamedTuple):
    """RMSE-D and RMSE-DM against MDS, on the points that the network was not shown."""

    points: int
    rmse_d: Length
    rmse_dm: Length


class Shift(NamedTuple):
    """How far a refit moves the sample's points that the earlier model knew."""

    rms: Length
    largest: Length


@dataclass(frozen=True)
class Training:
    """The summary of a training."""

    model: str
    points: int
    layers: list[int]
    holdout: Holdout | None = optional()
    shift: Shift | None = optional()


@dataclass(frozen=True)
class Pipeline:
    """The stages, for rows of one space. A new model is aligned to any `earlier` one."""

    space: Space
    seed: int
    jobs: int | None = None
    earlier: Model | None = None

    def check(self, dim: int) -> None:
        """Refuse an earlier model whose map cannot be laid over a new one."""
        earlier = self.earlier
        if earlier is not None and (earlier.dim, earlier.space.noun) != (dim, self.space.noun):
            raise MlpmdsError(
                f"`align_to` needs a model of the same kind; that one maps {earlier.space.noun} "
                f"to {format_count(earlier.dim, 'dimension')}"
            )

    def draw(self, scan: Scan, settings: SampleSettings) -> Drawn:
        """The sample of some rows. Without `weights`, each point that has any counts once."""
        sampler, moments = self.space.sampler(settings, self.seed), np.zeros(2)

        def reduced() -> Iterator[Any]:
            for sums, kept in scan(partial(_reduce, sampler)):
                moments[:] += sums
                yield kept

        sample, evidence, _ = sampler.finish(reduced())
        if not moments[1]:
            raise MlpmdsError("every weight is too small to square; scale them up")
        log.debug("Sampled %d points", len(sample.weights))
        if not settings.weights:
            sample = sample._replace(weights=np.sign(sample.weights))
        return Drawn(sample, evidence, 1 - moments[1] / moments[0] ** 2 or 1.0)

    @progress("MDS")
    def lay_out(self, coordinates: Floats, weights: Floats, settings: MdsSettings) -> Embedding:
        search = Search(settings, self.seed, self.jobs)
        return embed_points(coordinates, weights, self.space.metric, search)

    @progress("Training")
    def train(
        self, sample: Sample, positions: Floats, mds: MdsSettings, settings: TrainSettings
    ) -> tuple[Model, Training]:
        """A model of a sample's (dim, m) positions."""
        self.check(len(positions))
        # The layout in memory decides the order of sums, and so the last bits of the model.
        sample, positions = (
            Sample(*map(np.ascontiguousarray, sample)),
            np.ascontiguousarray(positions),
        )
        if len(used := self.space.used(sample.coordinates)) < len(sample.coordinates):
            log.info("Only `metric=euclidean` uses altitude; this map is of the surface.")
        sample = sample._replace(coordinates=used)
        order = np.random.default_rng(self.seed).permutation(len(sample.weights))
        held_out, shown = map(np.sort, np.split(order, [round(settings.holdout * len(order))]))
        if not sample.weights[shown].any():
            raise MlpmdsError(f"`holdout={settings.holdout:g}` leaves no point to learn from")
        projection = Trainer(self.space, sample, shown, mds, settings, self.seed).train(positions)
        recorded = {"mds": self.recorded(mds), "train": asdict(settings)}
        model = Model(projection, self.space, self.seed, recorded, projection.facts(sample))
        holdout = self._holdout(model.project(used[:, held_out])[0], positions[:, held_out])
        model, shift = self._aligned(model, sample)
        return model, Training(model.digest, len(order), projection.network.widths, holdout, shift)

    def learn(
        self, drawn: Drawn, sampling: SampleSettings, mds: MdsSettings, training: TrainSettings
    ) -> tuple[Model, Embedding, Training]:
        """MLP-MDS of a draw."""
        embedding = self.lay_out(drawn.sample.coordinates, drawn.sample.weights, mds)
        model, summary = self.train(drawn.sample, embedding.positions, mds, training)
        return (
            replace(model, settings={"sample": asdict(sampling)} | model.settings),
            embedding,
            summary,
        )

    def triangulate(
        self, scan: Scan, settings: LandmarkSettings
    ) -> tuple[Model, Floats, Floats, Drawn]:
        """Landmark MDS: a model, its (P, k) landmarks, their eigenvalues, a draw to judge it."""
        space = self.space
        drawn = self.draw(scan, SampleSettings(size=max(settings.landmarks, SampleSettings.size)))
        chosen = self._landmarks(scan, drawn, settings)
        landmarks, eigenvalues = fit_landmarks(chosen, space.metric, settings.dim, self.jobs)
        sample = drawn.sample._replace(coordinates=space.used(drawn.sample.coordinates))
        positions = landmarks.place(sample.coordinates)
        problem = space.metric.problem(sample.coordinates, sample.weights)
        linear, offset = problem.frame(positions, mirror=True)
        base = next(space.base.near(sample, linear @ positions + offset, space.metric))
        projection = Triangulated(base, landmarks.moved(linear, offset))
        recorded = {"lmds": self.recorded(settings)}
        model = Model(projection, space, self.seed, recorded, projection.facts(sample))
        return model, chosen, eigenvalues, drawn

    def recorded(self, settings: MdsSettings | LandmarkSettings) -> dict[str, Any]:
        """Settings as an artifact keeps them, with their metric and objective spelled out."""
        if isinstance(settings, MdsSettings):
            settings = replace(settings, objective=settings.objective or DEFAULT_OBJECTIVE)
        return asdict(settings) | {"metric": self.space.metric.name}

    def _landmarks(self, scan: Scan, drawn: Drawn, settings: LandmarkSettings) -> Floats:
        """Distinct rows: the first of a shuffle, or spread out by max-min from a random one."""
        count, draws = settings.landmarks, [drawn.evidence]
        # The evidence of places is a row of each small cell, which then only makes up for repeats.
        if settings.choice == "random" or not self.space.has_north:
            draws.insert(0, self.draw(scan, SampleSettings(size=count, method="uniform")).evidence)
        rows = np.hstack([each.coordinates[:, each.weights > 0] for each in draws])
        rows = self.space.metric.canonical(self.space.used(rows))
        if settings.choice == "maxmin":
            first = int(np.random.default_rng(self.seed).integers(rows.shape[1]))
            return rows[:, spread_out(self.space.vectors(rows), count, [first])[0]]
        # Nearly always, a short head holds enough distinct points.
        for head in rows[:, : 2 * count], rows:
            firsts = np.sort(np.unique(head, axis=1, return_index=True)[1])
            if len(firsts) >= count:
                break
        return rows[:, firsts[:count]]

    def _holdout(self, placed: Floats, embedded: Floats) -> Holdout | None:
        if placed.shape[1] < 2:
            return None
        from mlpmds_cli.quality.reference import compare_maps
        from mlpmds_cli.quality.rows import RowBatch

        rows = RowBatch.plain(placed, placed)._replace(reference=embedded)
        found = compare_maps(lambda: [rows], None, self.seed)
        length = self.space.length
        return Holdout(found.rows, length(found.rmse_d_m), length(found.rmse_dm_m))

    def _aligned(self, model: Model, sample: Sample) -> tuple[Model, Shift | None]:
        """The model, moved rigidly to lie nearest the earlier one where that one was trained."""
        if self.earlier is None:
            return model, None
        new, _ = model.project(sample.coordinates)
        old, known = self.earlier.project(sample.coordinates)
        shared = sample.weights * known
        weights = shared if np.count_nonzero(shared) > model.dim else sample.weights
        linear, offset = fit_rigid(new, old, weights, not self.space.has_north or model.dim == 1)
        shifts = np.linalg.norm(linear @ new + offset - old, axis=0)
        sizes = np.sqrt(np.average(shifts**2, weights=weights)), shifts[weights > 0].max()
        facts = model.facts | {"aligned_to": self.earlier.digest}
        model = replace(model, projection=model.projection.moved(linear, offset), facts=facts)
        return model, Shift(*map(self.space.length, sizes))


def _reduce(sampler: Sampler, coordinates: Floats, weights: Floats | None) -> tuple[Any, Any]:
    """The sums of a batch's weights and of their squares, and what the sampler keeps of it."""
    count = coordinates.shape[1]
    sums = (count, count) if weights is None else (float(weights.sum()), float(weights @ weights))
    return sums, sampler.reduce(coordinates, weights)
