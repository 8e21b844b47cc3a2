"""Learn a map of some files and put them on it, in one process: by MLP-MDS, or by landmarks."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mlpmds_cli.io.artifacts.models import load_model, save_model
from mlpmds_cli.io.files.paths import PathLike
from mlpmds_cli.io.files.streams import all_or_none, check_outputs
from mlpmds_cli.io.formats.flat import ChangedCells
from mlpmds_cli.io.points.batches import RowCounts
from mlpmds_cli.io.points.source import PointSource, open_points
from mlpmds_cli.model.model import Model
from mlpmds_cli.model.spaces import space_of
from mlpmds_cli.pipeline import Pipeline, Training
from mlpmds_cli.quality.estimate import Estimate, estimate_error
from mlpmds_cli.results import inline
from mlpmds_cli.sampling.samplers import Drawn
from mlpmds_cli.settings import (
    Destination,
    LandmarkSettings,
    MdsSettings,
    ReadOptions,
    SampleSettings,
    TrainSettings,
    Workers,
)
from mlpmds_cli.stages.mds import LayoutFigures, warn_if_flat
from mlpmds_cli.stages.project.stage import MapSummary, check_map, project_source
from mlpmds_cli.stages.sample import SourceScan


@dataclass(frozen=True)
class NewMap:
    """The rows of a map that was just learned, and its error."""

    written: MapSummary = inline()
    estimate: Estimate = inline()


@dataclass(frozen=True)
class RunSummary:
    mds: LayoutFigures
    new: NewMap = inline()
    training: Training = inline()


@dataclass(frozen=True)
class LandmarkSummary:
    landmarks: int
    eigenvalues: list[float]
    new: NewMap = inline()


@dataclass(frozen=True)
class MapJob:
    """The points, and where their map and their model go, if they are wanted."""

    points: Sequence[PathLike]
    read: ReadOptions
    workers: Workers
    destination: Destination | None
    save_model: PathLike | None
    seed: int

    def run(
        self,
        sampling: SampleSettings,
        scaling: MdsSettings,
        training: TrainSettings,
        align_to: PathLike | None = None,
    ) -> RunSummary:
        pipeline, source = self._open(scaling.metric, scaling.dim, align_to)
        scan = SourceScan(source, self.workers)
        drawn = pipeline.draw(scan, sampling)
        model, embedding, trained = pipeline.learn(drawn, sampling, scaling, training)
        figures = LayoutFigures.of(embedding, scaling, model.space.has_north)
        return RunSummary(figures, self._finish(source, model, drawn, scan.counts), trained)

    def lmds(self, settings: LandmarkSettings) -> LandmarkSummary:
        pipeline, source = self._open(settings.metric, settings.dim, None)
        scan = SourceScan(source, self.workers)
        model, landmarks, eigenvalues, drawn = pipeline.triangulate(scan, settings)
        warn_if_flat(eigenvalues)
        new = self._finish(source, model, drawn, scan.counts)
        return LandmarkSummary(landmarks.shape[1], eigenvalues.tolist(), new)

    def open(self, dim: int, *other_inputs: PathLike | None) -> PointSource:
        """All that can be refused is, before any work."""
        output = self.destination.path if self.destination else None
        check_outputs([output, self.save_model], [*self.points, *other_inputs])
        source = open_points(self.points, self.read)
        if self.destination:
            check_map(source, self.destination, dim)
        return source

    def write(self, source: PointSource, model: Model, counts: RowCounts) -> MapSummary:
        """The model and the map, as far as they are wanted. Call it within `all_or_none`."""
        if self.save_model is not None:
            save_model(self.save_model, model)
        if self.destination:
            return project_source(source, model, self.destination, self.workers)
        return MapSummary(None, model.digest, counts, ChangedCells(), description=counts.describe())

    def _open(
        self, metric: str | None, dim: int, align_to: PathLike | None
    ) -> tuple[Pipeline, PointSource]:
        space = space_of(self.read.features, self.read.alt_column, metric)
        source = self.open(dim, align_to)
        earlier = None if align_to is None else load_model(align_to)
        pipeline = Pipeline(space, self.seed, self.workers.jobs, earlier)
        pipeline.check(dim)
        return pipeline, source

    def _finish(self, source: PointSource, model: Model, drawn: Drawn, counts: RowCounts) -> NewMap:
        model = model.weighted_by(self.read.weight_column)
        with all_or_none(), ThreadPoolExecutor(1) as aside:
            estimating = aside.submit(estimate_error, model, drawn)
            return NewMap(self.write(source, model, counts), estimating.result())
